"""Families, losses, penalties, and the solver of a penalised generalised linear model."""
