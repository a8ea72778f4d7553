"""The dispatcher hands out jobs and permits, and so holds the limits and the budget."""
