"""The saved model: one JSON file that holds no code."""
