"""The ways of asking a model for an arithmetic item."""
