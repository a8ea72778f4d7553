"""A simulated agent, whose faults can be planted."""
