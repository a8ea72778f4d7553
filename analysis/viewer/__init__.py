"""A local site for reading a run's generations."""
