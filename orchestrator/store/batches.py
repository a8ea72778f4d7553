"""One file for each batch. It is written before the batch is created, and says in the end what it cost."""

from typing import NamedTuple

import msgspec

from orchestrator.store.folder import Folder
from providers.messages import Reply

_BATCHES = "batches"


class CallId(NamedTuple):
    generation_id: str
    key: str


class BatchLine(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    call: CallId
    attempt: int  # from 1
    most_usd: float
    max_tokens: int = 0  # the output cap, or 0 where it was not recorded
    unfinished: Reply | None = None  # the reply that this line asks to go on


class BatchRecord(msgspec.Struct):
    token: str  # our name for it; a line's id is the token and its position
    model: str
    sent_at: float  # when the create call began or, if it failed, when it did
    since: float  # the vendor created it no earlier than this, by its own clock
    lines: list[BatchLine]  # emptied once its results are stored
    strategies: set[str] = set()
    id: str | None = None  # the vendor's; None while it is not known whether the batch exists
    confirmed_usd: float = 0.0
    unconfirmed_usd: float = 0.0  # while it waits, the most that it can cost

    @property
    def file(self) -> str:
        return f"{_BATCHES}/{self.token}.json"

    def line_id(self, position: int) -> str:
        return f"{self.token}-{position}"

    def save(self, folder: Folder) -> None:
        folder.save(self.file, self)


def batch_records(folder: Folder) -> list[BatchRecord]:
    loss = (
        "its batch is given up: its spend is no longer counted, "
        "and what it has not delivered is paid for again"
    )
    return sorted(folder.records(_BATCHES, BatchRecord, loss).values(), key=lambda record: record.sent_at)


def waiting_batches(folder: Folder) -> list[BatchRecord]:
    return [record for record in batch_records(folder) if record.lines]
