"""From a start to the slopes and effects of all rows, and a verdict on each row."""
