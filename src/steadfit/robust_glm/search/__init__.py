"""The search for a fit, on the sample."""
