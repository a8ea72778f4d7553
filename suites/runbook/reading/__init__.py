"""Reads a runbook file, and reports any mistake with its line."""
