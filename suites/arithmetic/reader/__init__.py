"""Reads the value that a reply gives each step, and judges it."""
