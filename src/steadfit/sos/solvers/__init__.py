"""Solvers of the conic programs."""
