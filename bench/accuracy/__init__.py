"""Benchmarks that count how often a method is right about models whose truth is known."""
