"""From a solution to a bound that is proved."""
