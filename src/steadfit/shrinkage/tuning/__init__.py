"""Choosing thresholds and penalties by cross-validation."""
