"""The search on the sample. `steps.py` reads as the whole of it."""
