"""Finds inputs that take each branch of a procedure, and that lie on either side of each threshold."""
