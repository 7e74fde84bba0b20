"""The start: the default estimator's search, on rows that are free of the effects."""
