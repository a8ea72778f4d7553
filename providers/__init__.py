"""Clients for model servers, their retry policy, and a simulator that speaks the same protocols."""
