"""Lets one worker probe each feature of each model, and hands its finding to the others."""

from orchestrator.fairness.probes import Finding

Probe = tuple[int, str]  # a model and a feature


class ProbeBoard:
    def __init__(self) -> None:
        self._probing: dict[Probe, str] = {}  # the worker that is at it
        self._findings: dict[Probe, Finding] = {}

    def state(self, worker: str, probe: Probe, finding: Finding | None) -> Finding | bool:
        """The finding once there is one. Until then, whether this worker is the one to probe."""
        if finding:
            self._findings.setdefault(probe, finding)
        return self._findings.get(probe) or self._probing.setdefault(probe, worker) == worker

    def worker_died(self, worker: str) -> None:
        self._probing = {probe: owner for probe, owner in self._probing.items() if owner != worker}
