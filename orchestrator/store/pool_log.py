"""Keeps a record of each sweep's managed servers in the run."""

import uuid

import msgspec

from analysis.gpu_use import PoolRecord
from orchestrator.store.folder import Folder, StorageError

_POOL = "pool"


class PoolLog:
    """One sweep's own file."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._name = folder, f"{_POOL}/{uuid.uuid4().hex[:16]}.json"

    def record(self, pool: PoolRecord) -> None:
        self._folder.write(self._name, msgspec.json.encode(pool))


def pool_records(folder: Folder) -> list[PoolRecord]:
    """Reads every sweep's record, oldest first."""
    records = []
    for entry in folder.entries(_POOL, ".json"):
        try:
            records.append(msgspec.json.decode(folder.read(entry.name), type=PoolRecord))
        except msgspec.DecodeError:
            raise StorageError(
                f"{folder.address}/{entry.name} is damaged. Delete it, and its GPU time is no longer counted."
            ) from None
    return sorted(records, key=lambda record: record.began)
