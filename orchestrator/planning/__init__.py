"""Before anything is sent: the grid, what is left of it, estimates and checks."""
