"""The answers of `horizon`, `probe` and `prescribe`: worked out from rows, and put into words."""
