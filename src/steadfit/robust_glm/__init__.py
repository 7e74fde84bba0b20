"""Generalised linear models that resist corrupted rows. docs/glm.md explains the method."""
