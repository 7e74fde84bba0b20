"""Regression that stays right when some rows are wrong."""

from steadfit import simulate
from steadfit.core.errors import SteadfitWarning
from steadfit.robust.estimator import RobustRegressor
from steadfit.shrinkage.classifier import ShrinkageClassifier, ShrinkageClassifierCV
from steadfit.shrinkage.regressor import ShrinkageRegressor, ShrinkageRegressorCV
from steadfit.shrinkage.transformer import Shrinker
from steadfit.sos.certificate import Certificate, certify
from steadfit.sos.classifier import RobustPolynomialClassifier
from steadfit.sos.estimator import SoSRegressor
from steadfit.sos.program import SolverError
from steadfit.sos.tails import Hypercontractivity, hypercontractivity

__all__ = [
    "Certificate",
    "Hypercontractivity",
    "RobustPolynomialClassifier",
    "RobustRegressor",
    "ShrinkageClassifier",
    "ShrinkageClassifierCV",
    "ShrinkageRegressor",
    "ShrinkageRegressorCV",
    "Shrinker",
    "SoSRegressor",
    "SolverError",
    "SteadfitWarning",
    "certify",
    "hypercontractivity",
    "simulate",
]
__version__ = "0.1.0"
