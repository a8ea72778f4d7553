"""The replicas of one command, and what has been learned from them."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.config.resolve import Model
from orchestrator.config.schema import USUAL_CONCURRENCY
from orchestrator.config.served_weights import fills_the_cpu
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.placement.policy import MOST_REPLICAS, Demand
from orchestrator.planning.model_cache import cached_revision
from orchestrator.servers.process import Started
from orchestrator.servers.replica import ManagedReplica

# A server that has run this long since the last death is not in a crash loop.
_STEADY_S = 600
# Replicas that use less of their windows than this are held back by a limit, and more would not help.
_FULL_ENOUGH = 0.5


class ServerGroup:
    def __init__(self, models: dict[int, Model]) -> None:
        """Models are named by their index in the plan."""
        self.models, self.first_model = models, next(iter(models.values()))
        self.config, self.gpus = self.first_model.config, self.first_model.config.serve.gpus
        self.fills_the_cpu = fills_the_cpu(self.config)
        self.replicas: list[ManagedReplica] = []
        self.deaths: Counter[str] = Counter()  # in a row, by node
        self.last_failure = ""
        self.cannot_start = False
        self.unplaceable_since: float | None = None
        self.died_at = 0.0
        self._launches = 0
        self._startup_s: float | None = None
        commit = cached_revision(self.config, {**os.environ, **self.config.serve.env})
        # Unlike Path.exists, this does not raise for a name that is too long to be a file's.
        self._had_weights = bool(commit) or os.path.exists(self.config.model)  # noqa: PTH110
        self._pin(commit)

    @property
    def has_served(self) -> bool:
        return self._startup_s is not None

    @property
    def has_been_placed(self) -> bool:
        return self._launches > 0

    @property
    def serving(self) -> list[ManagedReplica]:
        return [each for each in self.replicas if each.phase == "serving"]

    @property
    def live(self) -> list[ManagedReplica]:
        return [each for each in self.replicas if each.phase in ("queued", "starting", "serving")]

    @property
    def barred(self) -> set[str]:
        """The nodes on which it has used up its restarts."""
        return {node for node, deaths in self.deaths.items() if deaths > self.config.serve.restarts}

    def next_log_name(self) -> str:
        self._launches += 1
        name = re.sub(r"[^\w.-]+", "_", self.first_model.name)
        return f"logs/{name}.log" if self._launches == 1 else f"logs/{name}.{self._launches}.log"

    def demand(self, progress: ModelProgress) -> Demand:
        fixed, most = self.config.serve.fixed_replicas, self._most_replicas(progress)
        demand = Demand(self.gpus, progress.unsent, replicas=len(self.live), most=most, barred=self.barred)
        if fixed:
            # A fixed number is kept up for as long as the model has work.
            return replace(demand, unsent=max(1, progress.unsent), least=fixed)
        if self._startup_s is None:
            return demand
        return replace(demand, seconds_each=progress.seconds_each or 0.0, startup_s=self._startup_s)

    def started(self, replica: ManagedReplica, started: Started) -> None:
        took = replica.ready - replica.launched
        if not self.has_served and not self._had_weights:
            took = min(took, Demand.startup_s)  # It may have spent the rest on a download.
        self._startup_s, self.cannot_start = took, False
        self._pin(started.revision)

    def died(self, replica: ManagedReplica, now: float) -> None:
        # Replicas that go down together count as one death.
        self.deaths[replica.node] = max(self.deaths[replica.node], replica.deaths_before + 1)
        self.died_at = now

    def forgive_old_deaths(self, now: float) -> None:
        if any(now - max(each.ready, self.died_at) >= _STEADY_S for each in self.serving):
            self.deaths.clear()
            for replica in self.replicas:
                replica.deaths_before = 0

    def _pin(self, commit: str | None) -> None:
        """Starts every later replica from one commit, since a branch may move while the sweep runs."""
        self.config = replace(self.config, revision=commit or self.config.revision)

    def _most_replicas(self, progress: ModelProgress) -> int:
        serve, limits = self.config.serve, self.config.limits
        if self.cannot_start:
            return 0
        may_download = not self.has_served and not self._had_weights
        if serve.fixed_replicas:
            return 1 if may_download and serve.download_gb else serve.fixed_replicas
        if may_download or (not self.has_served and (limits.rpm or limits.tpm)):
            return 1
        windows = [state.window for each in self.serving if (state := progress.replicas.get(each.address))]
        if progress.in_flight < _FULL_ENOUGH * sum(windows):
            return len(self.live)
        typical = sum(windows) / len(windows) if windows else USUAL_CONCURRENCY
        return math.ceil(limits.concurrency / typical) if limits.concurrency else MOST_REPLICAS


def groups_of(models: Mapping[int, Model]) -> list[ServerGroup]:
    members: dict[object, dict[int, Model]] = {}
    for index, model in models.items():
        serve = repr(model.config.serve)
        # A command that names no model and holds no GPU can serve them all, as the simulator does.
        shared = not model.config.serve.gpus and "{model}" not in serve
        members.setdefault(serve if shared else index, {})[index] = model
    return [ServerGroup(each) for each in members.values()]
