"""Standard errors, tests and intervals of the default estimator."""
