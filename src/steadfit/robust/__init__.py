"""The default estimator. `fit.py` reads as the whole algorithm."""
