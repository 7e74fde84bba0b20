"""Regression that stays right when some rows are wrong."""

from typing import TYPE_CHECKING

from steadfit import simulate
from steadfit.core.errors import SolverError, SteadfitWarning
from steadfit.core.version import __version__ as __version__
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

if TYPE_CHECKING:
    from steadfit.analysis.result import Analysis, load
    from steadfit.analysis.steps import fit

__all__ = [
    "Analysis",
    "Certificate",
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
    "fit",
    "hypercontractivity",
    "load",
    "simulate",
    "stability",
]


def __getattr__(name: str) -> object:
    """The code for tables is half of the package, and an estimator has no need of it."""
    if name not in __all__:
        raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
    from steadfit.analysis import result, steps

    return getattr(steps if name == "fit" else result, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
