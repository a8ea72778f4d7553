"""The files of a run's folder: how each is written, merged and found again."""
