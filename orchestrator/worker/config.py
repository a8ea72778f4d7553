"""Everything that a worker needs. A cluster has none of the driver's environment, so keys travel here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from orchestrator.agents.attempts import Launch
from orchestrator.config.schema import ModelConfig
from orchestrator.planning.jobs import JobCodec
from orchestrator.reply_validation.fair_try import Evidence
from orchestrator.reply_validation.guard import ReplyGuard
from orchestrator.store.folder import Folder
from providers.scrubbing import Scrubber
from providers.transport import Transport
from suites.base import Strategy, Suite


@dataclass(frozen=True)
class ModelTarget:
    label: str
    config: ModelConfig
    make_transport: Callable[[], Transport]  # called in the worker, inside its event loop
    served_model: str | None = None  # the name that its server gave in the results already stored
    settings: str = ""  # a digest of what shapes its replies
    agent: Launch | None = None

    def new_guard(self) -> ReplyGuard:
        return ReplyGuard(Evidence(self.served_model, self.config.aliases, self.config.context))


@dataclass(frozen=True)
class WorkerConfig:
    folder: Folder
    suite: Suite[Any]
    items: pa.Table
    strategies: Sequence[tuple[str, Strategy]]
    targets: Sequence[ModelTarget]
    scrub: Scrubber
    score: bool
    stop_loops: bool

    @property
    def codec(self) -> JobCodec:
        return JobCodec(self.items.num_rows, len(self.strategies))
