"""Trimmed regression, and its relaxations as conic programs."""
