"""The user's own process: it places the sweep, keeps workers running, and shows progress."""
