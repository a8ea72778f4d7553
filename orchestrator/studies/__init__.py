"""The rounds of `horizon`, `probe` and `prescribe`, and what each found."""
