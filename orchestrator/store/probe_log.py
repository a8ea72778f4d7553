"""What each probe of tools or schemas found and cost. Probes belong to no generation."""

import time
import uuid
from contextlib import suppress

import msgspec

from orchestrator.store.folder import Folder

_PROBES = "probes"


class ProbeRecord(msgspec.Struct):
    model: str
    feature: str
    works: bool | None
    detail: str
    calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


def record_probe(folder: Folder, record: ProbeRecord) -> None:
    folder.write(f"{_PROBES}/{time.time_ns()}-{uuid.uuid4().hex[:8]}.json", msgspec.json.encode(record))


def probes_so_far(folder: Folder) -> list[ProbeRecord]:
    """Oldest first."""
    records = []
    for name in sorted(entry.name for entry in folder.entries(_PROBES, ".json")):
        # Their cost is in spend/ too, so a damaged record loses nothing that is needed.
        with suppress(msgspec.MsgspecError):
            records.append(msgspec.json.decode(folder.read(name), type=ProbeRecord))
    return records
