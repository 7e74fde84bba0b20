"""Regression that stays right when some rows are wrong."""

from steadfit import simulate
from steadfit.core.errors import SteadfitWarning
from steadfit.robust.estimator import RobustRegressor
from steadfit.tables.analysis import Analysis, fit, load

__all__ = ["Analysis", "RobustRegressor", "SteadfitWarning", "fit", "load", "simulate"]
__version__ = "0.1.0"
