"""Zhu and Zhou's shrinkage: generalised linear models on shrunk features and clipped responses."""
