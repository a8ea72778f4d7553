"""The benchmarks: items, prompts, strategies and grading."""
