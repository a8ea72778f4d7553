"""What each check of tools or schemas found and cost. Checks belong to no generation."""

import time
import uuid
from contextlib import suppress

import msgspec

from orchestrator.store.folder import Folder

_CHECKS = "checks"


class CheckRecord(msgspec.Struct):
    model: str
    feature: str
    works: bool | None
    detail: str
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


def record_check(folder: Folder, record: CheckRecord) -> None:
    folder.write(f"{_CHECKS}/{time.time_ns()}-{uuid.uuid4().hex[:8]}.json", msgspec.json.encode(record))


def checks_so_far(folder: Folder) -> list[CheckRecord]:
    """Oldest first."""
    records = []
    for name in sorted(entry.name for entry in folder.entries(_CHECKS, ".json")):
        # Their cost is in spend/ too, so a damaged record loses nothing that is needed.
        with suppress(msgspec.MsgspecError):
            records.append(msgspec.json.decode(folder.read(name), type=CheckRecord))
    return records
