"""Model servers that a sweep starts and stops itself."""
