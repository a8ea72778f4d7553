"""Ways of asking a model that serve more than one suite."""
