"""From a path or a data frame to columns, and safe writing."""
