"""The analysis of a table that is read one partition at a time."""
