"""Keeps a server's faults from being scored against its model."""
