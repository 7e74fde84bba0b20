"""Delimited text: how it was saved, and its cells."""
