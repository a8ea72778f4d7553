"""How an agent's attempt ends."""

from typing import NamedTuple


class Finished(NamedTuple):
    message: str
    version: str | None = None  # as an endpoint states it


class Crashed(Exception):
    """The agent ended with no final message, or hung. The text says how."""
