"""From a file to a fitted table."""
