"""An HTTP server that speaks the real wire protocols for simulated models."""
