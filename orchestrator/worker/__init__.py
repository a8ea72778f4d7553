"""A worker runs strategies against models and writes their rows."""
