"""A Ray task: it runs strategies against models and writes their rows."""
