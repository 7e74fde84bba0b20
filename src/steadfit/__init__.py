"""Regression that stays right when some rows are wrong."""

from importlib import import_module
from typing import TYPE_CHECKING

from steadfit.core.errors import SolverError, SteadfitWarning
from steadfit.core.version import __version__ as __version__

if TYPE_CHECKING:
    from steadfit import simulate
    from steadfit.analysis.comparing import compare
    from steadfit.analysis.groups import Fits, fit_each
    from steadfit.analysis.result import Analysis, load
    from steadfit.analysis.steps import fit
    from steadfit.display.comparison import Comparison
    from steadfit.lasso.estimator import RobustLassoCV
    from steadfit.removal.ranges import stability
    from steadfit.removal.result import Stability
    from steadfit.robust.estimator import RobustRegressor
    from steadfit.robust_glm.estimator import RobustGLM, RobustLogisticRegression
    from steadfit.shrinkage.classifier import ShrinkageClassifier, ShrinkageClassifierCV
    from steadfit.shrinkage.regressor import ShrinkageRegressor, ShrinkageRegressorCV
    from steadfit.shrinkage.transformer import Shrinker
    from steadfit.sos.certificate import Certificate, certify
    from steadfit.sos.classifier import RobustPolynomialClassifier
    from steadfit.sos.estimator import SoSRegressor
    from steadfit.sos.tails import Hypercontractivity, hypercontractivity

__all__ = [
    "Analysis",
    "Certificate",
    "Comparison",
    "Fits",
    "Hypercontractivity",
    "RobustGLM",
    "RobustLassoCV",
    "RobustLogisticRegression",
    "RobustPolynomialClassifier",
    "RobustRegressor",
    "ShrinkageClassifier",
    "ShrinkageClassifierCV",
    "ShrinkageRegressor",
    "ShrinkageRegressorCV",
    "Shrinker",
    "SoSRegressor",
    "SolverError",
    "Stability",
    "SteadfitWarning",
    "certify",
    "compare",
    "fit",
    "fit_each",
    "hypercontractivity",
    "load",
    "simulate",
    "stability",
]

_MODULES = {
    "analysis.comparing": ("compare",),
    "analysis.groups": ("Fits", "fit_each"),
    "analysis.result": ("Analysis", "load"),
    "analysis.steps": ("fit",),
    "display.comparison": ("Comparison",),
    "lasso.estimator": ("RobustLassoCV",),
    "removal.ranges": ("stability",),
    "removal.result": ("Stability",),
    "robust.estimator": ("RobustRegressor",),
    "robust_glm.estimator": ("RobustGLM", "RobustLogisticRegression"),
    "shrinkage.classifier": ("ShrinkageClassifier", "ShrinkageClassifierCV"),
    "shrinkage.regressor": ("ShrinkageRegressor", "ShrinkageRegressorCV"),
    "shrinkage.transformer": ("Shrinker",),
    "sos.certificate": ("Certificate", "certify"),
    "sos.classifier": ("RobustPolynomialClassifier",),
    "sos.estimator": ("SoSRegressor",),
    "sos.tails": ("Hypercontractivity", "hypercontractivity"),
}


def __getattr__(name: str) -> object:
    """Each name is loaded when it is first used, so that a program waits for no other's imports."""
    if name == "simulate":
        return import_module("steadfit.simulate")
    for module, names in _MODULES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"steadfit.{module}"), name))
    raise AttributeError(f"module 'steadfit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
