"""What `stepsweep check` asks of each model, and what it makes of the replies."""
