"""Tables that are read and written in partitions."""
