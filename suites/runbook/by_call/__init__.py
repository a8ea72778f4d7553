"""Takes a runbook one call at a time, for `stepwise`, `prescribe` and `probe`."""
