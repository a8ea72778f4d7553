"""Reads what went wrong out of a server's errors and a connection's."""
