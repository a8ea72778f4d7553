"""Reads the logs of other tools: Inspect AI, lm-evaluation-harness and OpenAI's batches."""
