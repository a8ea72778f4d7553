"""The server's side of each wire protocol. It shares no code with the clients that it tests."""
