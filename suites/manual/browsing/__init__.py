"""How a model looks through a manual: its tools, their search, and what they have shown it."""
