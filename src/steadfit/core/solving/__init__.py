"""Weighted least squares, and the reweighting that every robust fit repeats it in."""
