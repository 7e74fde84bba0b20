"""From a column's cells to numbers, categories or dates."""
