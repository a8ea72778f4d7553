"""What the suites' simulated models share."""
