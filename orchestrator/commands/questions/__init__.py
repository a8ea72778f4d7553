"""The commands that ask a question of a model: horizon, probe and prescribe."""
