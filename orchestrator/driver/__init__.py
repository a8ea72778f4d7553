"""The user's own process: it starts Ray, keeps workers running, and shows progress."""
