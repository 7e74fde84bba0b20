"""The passes over all rows that finish a fit."""
