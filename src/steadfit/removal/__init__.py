"""Proved ranges for least-squares coefficients when any rows are removed."""
