"""When a request may be sent. Nothing here reads a clock or knows Ray."""
