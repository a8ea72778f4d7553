"""Benchmarks of time and memory, each as a ratio within one run."""
