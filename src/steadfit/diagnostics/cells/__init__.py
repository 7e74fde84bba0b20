"""Single wrong cells among the features: codes for missing values, and slips."""
