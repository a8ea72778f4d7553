"""Arithmetic procedures, after "When LLMs Stop Following Steps" (arXiv 2605.00817)."""
