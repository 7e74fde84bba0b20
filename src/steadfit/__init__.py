"""Regression that stays right when some rows are wrong."""

from steadfit import simulate
from steadfit.core.errors import SteadfitWarning
from steadfit.robust.estimator import RobustRegressor

__all__ = ["RobustRegressor", "SteadfitWarning", "simulate"]
__version__ = "0.1.0"
