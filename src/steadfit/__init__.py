"""Regression that stays right when some rows are wrong."""

from steadfit import simulate
from steadfit.core.errors import SteadfitWarning
from steadfit.robust.estimator import RobustRegressor
from steadfit.shrinkage.classifier import ShrinkageClassifier, ShrinkageClassifierCV
from steadfit.shrinkage.regressor import ShrinkageRegressor, ShrinkageRegressorCV
from steadfit.shrinkage.transformer import Shrinker
from steadfit.tables.analysis import Analysis, fit, load

__all__ = [
    "Analysis",
    "RobustRegressor",
    "ShrinkageClassifier",
    "ShrinkageClassifierCV",
    "ShrinkageRegressor",
    "ShrinkageRegressorCV",
    "Shrinker",
    "SteadfitWarning",
    "fit",
    "load",
    "simulate",
]
__version__ = "0.1.0"
