"""Collecting generations on Ray."""
