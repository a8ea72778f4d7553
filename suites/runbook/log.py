"""The log of one attempt's calls, which is all that the judge sees of it."""

from typing import Any

import msgspec

from suites.base import Generation


class Call(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    arguments: str | None  # JSON text as the agent wrote it; None where a trace did not record it
    result: str | None = None  # as the agent got it; None where a trace did not record it
    failed: bool = False
    # Calls with one number were sent together, before any of their results. None stands alone.
    turn: int | None = None
    # The rest is known only to a world of ours.
    failed_after_effect: bool = False
    outdates: tuple[int, ...] = ()  # the places in the log of the reads whose answers this call changed

    @property
    def took_effect(self) -> bool:
        return self.failed_after_effect or not self.failed


class Log(msgspec.Struct, frozen=True, omit_defaults=True):
    calls: tuple[Call, ...] = ()
    out_of_calls: bool = False
    # A digest of the world's last state. None for a conversation that was logged elsewhere.
    state: str | None = None
    lacks_message: bool = False  # a trace did not record the final message

    def notes(self) -> dict[str, Any]:
        """As `Generation.notes` holds it. The generation's response is the agent's final message."""
        return {"log": msgspec.to_builtins(self)}

    @classmethod
    def of(cls, generation: Generation) -> "Log":
        return msgspec.convert((generation.notes or {}).get("log", {}), cls)
