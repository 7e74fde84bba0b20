"""What the features and residuals of a sample say about a model, whichever estimator fitted it."""
