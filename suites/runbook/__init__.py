"""Runbooks that an agent carries out by calling tools."""
