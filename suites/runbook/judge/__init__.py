"""Judges a log of calls against a runbook, from the logged results alone."""
