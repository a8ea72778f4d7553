"""One managed server as the driver sees it, from its launch until its GPUs are given back."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from analysis.gpu_use import ReplicaRecord
from orchestrator.dispatcher.messages import ReplicaWork
from orchestrator.placement.interface import Actor

# One that is draining gets no more requests, and is stopped once those that it has are answered.
Phase = Literal["queued", "starting", "serving", "draining", "stopping"]


@dataclass(eq=False)
class ManagedReplica:
    actor: Actor
    node: str  # empty if it needs no GPU, and so may be anywhere
    log_name: str
    launched: float
    deaths_before: int  # of its model on its node, when it was launched
    phase_end: Future[Any]
    phase: Phase = "queued"
    address: str = ""
    ready: float = 0.0
    record: ReplicaRecord | None = None
    _counted: dict[int, ReplicaWork] = field(default_factory=dict)  # by model

    def stop(self) -> None:
        self.phase, self.phase_end = "stopping", self.actor.call("stop")

    def count(self, model: int, work: ReplicaWork) -> None:
        """Adds to its record what it has done for that model since the last count."""
        before, self._counted[model] = self._counted.get(model, ReplicaWork()), work
        if work.replies < before.replies or work.saturated_s < before.saturated_s:
            before = ReplicaWork()  # A new dispatcher counts from nothing.
        if record := self.record:
            record.replies += work.replies - before.replies
            record.output_tokens += work.output_tokens - before.output_tokens
            record.saturated_s += work.saturated_s - before.saturated_s
            record.saturated_tokens += work.saturated_tokens - before.saturated_tokens
