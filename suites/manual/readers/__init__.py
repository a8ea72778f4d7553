"""Reads a manual: one reader for each format makes a tree of drafts, which are then linked."""
