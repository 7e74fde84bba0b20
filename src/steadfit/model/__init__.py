"""A fitted model as it is saved: all that predicts and judges new rows."""
