"""Reads logs made elsewhere: tables, nested records, conversations, and the logs of other tools."""
