"""Starting or joining Ray, and what its nodes offer."""
