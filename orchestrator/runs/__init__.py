"""What is read out of a run, and done to it, above the files of the store."""
