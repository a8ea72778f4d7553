"""Sends a model's calls through its vendor's batch API, from the user's own process."""
