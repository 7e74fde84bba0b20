"""The proved bounds: on the trimmed loss, on the clean error, and on a sample's moments."""
