"""A sparse fit that survives corrupted rows: a pilot fit finds them, and a lasso fits the rest."""
