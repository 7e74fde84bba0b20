"""From a table and a formula to the rows that are fitted."""
