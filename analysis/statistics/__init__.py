"""Rates, intervals, horizons and paired differences: frames in, frames out."""
