"""Training data, in the columns that TRL reads."""
