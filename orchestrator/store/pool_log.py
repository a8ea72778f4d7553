"""Keeps a record of each sweep's managed servers in the run."""

from analysis.gpu_use import PoolRecord
from orchestrator.store.folder import Folder

POOL = "pool"


def pool_records(folder: Folder) -> list[PoolRecord]:
    """Reads every sweep's record, oldest first."""
    records = folder.records(POOL, PoolRecord, "its GPU time is no longer counted")
    return sorted(records.values(), key=lambda record: record.began)
