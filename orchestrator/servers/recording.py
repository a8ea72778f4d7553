"""Keeps the run's record of which replica held which GPUs, and of what it did."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from analysis.gpu_use import NodeRecord, PoolRecord, ReplicaRecord
from orchestrator.placement.interface import Node
from orchestrator.servers.group import ServerGroup
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.pool_log import POOL

_WRITE_EVERY_S = 5.0


class PoolRecorder:
    def __init__(self, folder: Folder) -> None:
        self._save, self._written = folder.new_record(POOL), 0.0
        now = time.time()
        self.pool = PoolRecord(now, now)

    def placed(
        self, group: ServerGroup, node: str, devices: Sequence[str], card: str | None, waited_s: float
    ) -> ReplicaRecord:
        """Begins a replica's record from its launch, `waited_s` ago, or from when its GPUs came free."""
        labels = [model.label for model in group.models.values()]
        now, records = time.time(), self.pool.replicas
        freed = (each.until for each in records if each.node == node and set(each.devices) & set(devices))
        began = max([now - waited_s, *freed])
        records.append(ReplicaRecord(labels, group.gpus, node, list(devices), card, began, now))
        return records[-1]

    def ended(self, record: ReplicaRecord) -> None:
        record.until, record.live = time.time(), False

    def update(self, nodes: Mapping[str, Node], usable_gpus: int, last: bool = False) -> None:
        pool, now = self.pool, time.time()
        pool.allocated_gpu_seconds += pool.gpus * (now - pool.until)
        pool.until, pool.gpus = now, usable_gpus
        for name, node in nodes.items():
            if node.gpus:
                pool.nodes.setdefault(name, NodeRecord(node.address, node.gpus, now, now)).until = now
        for replica in pool.replicas:
            if replica.live:
                replica.until = now
        if pool.replicas and (last or now - self._written >= _WRITE_EVERY_S):
            self._written = now
            # The workers stop the sweep if the disk stays away.
            with suppress(StorageError):
                self._save(pool)
