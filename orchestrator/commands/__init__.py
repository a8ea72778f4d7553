"""What each command does. Each imports only what it needs, so that `status` starts fast."""
