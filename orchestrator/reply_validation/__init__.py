"""Tells a server's fault from its model's failure, however a reply came."""
