"""Lets one worker check each feature of each model, and hands its finding to the others."""

from orchestrator.reply_validation.feature_checks import Finding

Check = tuple[int, str]  # a model and a feature


class CheckBoard:
    def __init__(self) -> None:
        self._checking: dict[Check, str] = {}  # the worker that is at it
        self._findings: dict[Check, Finding] = {}

    def state(self, worker: str, check: Check, finding: Finding | None) -> Finding | bool:
        """The finding once there is one. Until then, whether this worker is the one to check."""
        if finding:
            self._findings.setdefault(check, finding)
        return self._findings.get(check) or self._checking.setdefault(check, worker) == worker

    def worker_died(self, worker: str) -> None:
        self._checking = {check: owner for check, owner in self._checking.items() if owner != worker}
