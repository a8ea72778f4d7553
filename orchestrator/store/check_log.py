"""What each check of a server found and cost. Checks belong to no generation."""

import time
import uuid
from pathlib import PurePosixPath

import msgspec

from orchestrator.store.folder import Folder
from providers.messages import Reply

_CHECKS = "checks"


class CheckRecord(msgspec.Struct):
    """One worker's checks of one feature, with the latest finding."""

    model: str
    feature: str
    works: bool | None = None
    detail: str = ""
    calls: int | None = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    name: str = msgspec.field(default_factory=lambda: f"{time.time_ns()}-{uuid.uuid4().hex[:8]}")

    @property
    def file(self) -> str:
        return f"{_CHECKS}/{self.name}.json"

    def count(self, reply: Reply, cost_usd: float | None) -> None:
        self.calls = (self.calls or 0) + 1
        self.input_tokens = (self.input_tokens or 0) + (reply.input_tokens or 0)
        self.output_tokens = (self.output_tokens or 0) + (reply.output_tokens or 0)
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd


def checks_so_far(folder: Folder) -> list[CheckRecord]:
    """Reads the checks, oldest first. Their cost is in spend/ too, so a damaged record loses nothing."""
    records = folder.records(_CHECKS, CheckRecord)
    return [msgspec.structs.replace(each, name=PurePosixPath(file).stem) for file, each in records.items()]
