"""Parts that every estimator shares."""
