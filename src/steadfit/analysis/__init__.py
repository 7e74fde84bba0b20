"""A whole analysis of a table: its steps, and the result that they return."""
