"""What the suites' graders share."""
