"""Managed servers: started where there are GPUs, restarted if they die, and stopped when not wanted."""

import time
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.config.resolve import Model
from orchestrator.config.schema import ModelConfig
from orchestrator.config.served_weights import uses_launcher
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.placement.interface import Actor, Lost, Placement
from orchestrator.placement.policy import Demand
from orchestrator.planning.plan import Plan
from orchestrator.servers.exit_cause import may_pass
from orchestrator.servers.gpus import GpuPool, why_unplaceable
from orchestrator.servers.group import ServerGroup, groups_of
from orchestrator.servers.llamacpp.converter import CONVERSION
from orchestrator.servers.process import ServerProcess, Started, server_environment
from orchestrator.servers.recording import PoolRecorder
from orchestrator.servers.replica import ManagedReplica
from orchestrator.store.folder import StorageError
from suites.base import Suite

_STOP_S = 25
# A server that has failed every request for this long is started again, whatever its health route says.
_DOWN_S = 60
# One that has had no process for this long has lost its GPUs to another job, and is placed afresh.
_QUEUED_S = 600
# Ray lists a node as alive for up to this long after its servers have gone down with it.
_NODE_DEATH_S = 60


class ServerManager:
    """Models are named by their index in the plan."""

    def __init__(
        self,
        plan: Plan,
        models: Mapping[int, Model],
        placement: Placement,
        say: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.failures: dict[int, str] = {}
        self._plan, self._placement, self._say, self._clock = plan, placement, say, clock
        self._groups = groups_of(models)
        self._pool = GpuPool(placement, self._groups, plan.config.run.ray.gpus, clock)
        self._recorder = PoolRecorder(plan.folder)
        self._wanted: list[ServerGroup] = []
        if self._groups:
            self._pool.look_for_nodes()
            self._recorder.update(self._pool.nodes, self._pool.usable)

    def addresses(self) -> dict[int, list[str]]:
        return {model: [each.address for each in group.serving] for model, group in self._by_model()}

    def waiting_their_turn(self) -> set[int]:
        return {model for group in self._wanted if self._awaited(group) for model in group.models}

    def states(self) -> dict[int, str]:
        """Says in words why a model has no server yet."""
        return {
            model: f"waiting for {awaited}" if (awaited := self._awaited(group)) else "starting its server"
            for group in self._wanted
            if not group.serving
            for model in group.models
        }

    def replicas(self) -> dict[int, int]:
        """Counts each model's replicas, including those that are starting or stopping."""
        return {model: len(group.replicas) for model, group in self._by_model()}

    def gpus(self) -> tuple[int, int]:
        """Counts the GPUs that replicas hold, and all that the sweep may use."""
        return self._pool.held().total(), self._pool.usable if any(each.gpus for each in self._groups) else 0

    def idle_nodes(self) -> set[str]:
        """Names the nodes that have GPUs and none of our replicas."""
        held = self._pool.held()
        return {name for name, node in self._pool.nodes.items() if node.gpus and not held[name]}

    def poll(self, wanted: Container[int], progress: Sequence[ModelProgress]) -> None:
        """Brings the servers into line with the work. `progress` must be newer than the last `addresses`."""
        if not self._groups:
            return
        self._pool.look_for_nodes()
        for group in self._groups:
            for replica in [each for each in group.replicas if each.phase_end.done()]:
                self._advance(group, replica)
            self._review(group, [progress[model] for model in group.models])
        self._wanted = [
            group
            for group in self._groups
            if any(model in wanted and model not in self.failures for model in group.models)
        ]
        for group in self._groups:
            if group in self._wanted:
                self._check_placeable(group)
            else:
                self._stop(group)
        self._resize(progress)

    def record(self, progress: Sequence[ModelProgress], tokens_per_s: Sequence[float]) -> None:
        for model, group in self._by_model():
            self._recorder.pool.tokens_per_s[group.models[model].label] = tokens_per_s[model]
            for replica in group.replicas:
                if state := progress[model].replicas.get(replica.address):
                    replica.count(model, state.work)
        self._recorder.update(self._pool.nodes, self._pool.usable)

    def close(self) -> None:
        if any(group.gpus for group in self._groups):
            self._placement.ask_for_gpus((), ())
        for group in self._groups:
            self._stop(group)
        for group in self._groups:
            for replica in list(group.replicas):
                self._release(group, replica)
        self._recorder.update(self._pool.nodes, self._pool.usable, last=True)

    def _by_model(self) -> list[tuple[int, ServerGroup]]:
        return [(model, group) for group in self._groups for model in group.models]

    def _awaited(self, group: ServerGroup) -> str | None:
        """What it needs that other models hold. The CPU serves one model at a time, in the config's order."""
        if group.live or not (group.gpus or group.fills_the_cpu):
            return None
        if group.gpus:
            return "GPUs"
        in_order = [each for each in self._wanted if each.fills_the_cpu and not each.barred]
        ahead = {*in_order[: in_order.index(group)]} if group in in_order else set()
        holding = {each for each in self._groups if each.fills_the_cpu and each.replicas} - {group}
        return "the CPU" if len(ahead | holding) >= max(1, len(self._pool.nodes)) else None

    def _resize(self, progress: Sequence[ModelProgress]) -> None:
        def demand_of(group: ServerGroup) -> Demand:
            return group.demand(progress[next(iter(group.models))])

        for group in self._wanted:
            while not (group.gpus or group.barred or self._awaited(group)) and demand_of(group).wants_more:
                self._launch(group, "")
        on_gpus = [group for group in self._wanted if group.gpus]
        for index, node in self._pool.share_out([demand_of(group) for group in on_gpus]):
            self._launch(on_gpus[index], node)
        unmet = [demand_of(group) for group in on_gpus]
        self._pool.ask_for_more(unmet)
        # A model may get more work in the next round, so it keeps its replicas while nobody needs their GPUs.
        if not self._plan.has_rounds or any(demand.wants_more for demand in unmet):
            for group in on_gpus:
                self._shrink(group, progress[next(iter(group.models))])

    def _shrink(self, group: ServerGroup, progress: ModelProgress) -> None:
        """Once nothing is unsent, gives up each replica that has no request, but for the last."""
        if progress.unsent or group.config.serve.fixed_replicas or not group.serving:
            return
        for replica in group.live:
            state = progress.replicas.get(replica.address)
            if replica.phase != "serving":
                self._cancel(group, replica)
            elif len(group.serving) > 1 and not (state and state.in_flight):
                replica.phase = "draining"

    def _review(self, group: ServerGroup, progress: Sequence[ModelProgress]) -> None:
        group.forgive_old_deaths(self._clock())
        for replica in list(group.replicas):
            states = [state for each in progress if (state := each.replicas.get(replica.address))]
            if replica.phase == "draining" and not any(state.in_flight for state in states):
                replica.stop()
            elif replica.phase == "serving" and states and all(state.down_s > _DOWN_S for state in states):
                self._on_failure(group, replica, f"its server has failed every request for {_DOWN_S} s")
            elif replica.phase == "queued" and self._clock() - replica.launched > _QUEUED_S:
                self._cancel(group, replica)

    def _launch(self, group: ServerGroup, node: str) -> None:
        actor = launch(group.config, self._plan.config.suite, self._placement, node or None)
        log, now = group.next_log_name(), self._clock()
        group.replicas.append(ManagedReplica(actor, node, log, now, group.deaths[node], actor.call("placed")))

    def _advance(self, group: ServerGroup, replica: ManagedReplica) -> None:
        error = replica.phase_end.exception()
        if replica.phase == "stopping":
            self._release(group, replica)
        elif replica.phase == "draining":
            replica.stop()
        elif isinstance(error, Lost):
            self._on_loss(group, replica)
        elif error:
            group.cannot_start |= not (group.has_served or group.deaths.total() or may_pass(str(error)))
            self._on_failure(group, replica, f"its server did not start: {error}")
        elif replica.phase == "queued":
            node = self._pool.nodes.get(replica.node)
            card = node.card if node else None
            devices, waited_s = replica.phase_end.result(), self._clock() - replica.launched
            replica.record = self._recorder.placed(group, replica.node, devices, card, waited_s)
            replica.phase, replica.phase_end = "starting", replica.actor.call("start", str(Path.cwd()))
        elif replica.phase == "starting":
            self._on_start(group, replica, replica.phase_end.result())
        else:
            self._on_failure(group, replica, f"its server died: {replica.phase_end.result()}")

    def _on_start(self, group: ServerGroup, replica: ManagedReplica, started: Started) -> None:
        replica.phase, replica.phase_end = "serving", replica.actor.call("wait")
        replica.address, replica.ready = started.address, self._clock()
        if replica.record:
            replica.record.ready = time.time()
        group.started(replica, started)
        found = {
            "server": started.version,
            "revision": started.revision,
            "files": started.files,
            "defaults": started.defaults,
            "conversion": CONVERSION if uses_launcher(group.first_model.config) else None,
        }
        for index, model in group.models.items():
            if difference := self._plan.record_server(model, found):
                self.failures[index] = difference

    def _on_loss(self, group: ServerGroup, replica: ManagedReplica) -> None:
        self._pool.look_for_nodes(at_once=True)
        if replica.node and replica.node not in self._pool.nodes:
            replica.stop()
            self._say(f"{group.first_model.label}: a server's node was lost. Its work is sent again.")
        else:
            self._on_failure(group, replica, "its server's node or process was lost")

    def _on_failure(self, group: ServerGroup, replica: ManagedReplica, cause: str) -> None:
        replica.stop()
        group.died(replica, self._clock())
        group.last_failure = f"{cause} (see {replica.log_name} in the run)"
        if not self._is_hopeless(group):
            self._say(f"{group.first_model.label}: {cause}. Starting it again.")
        elif group.live:
            self._say(f"{group.first_model.label}: {cause}. Its other replicas carry on.")

    def _is_hopeless(self, group: ServerGroup) -> bool:
        """Whether it has failed on every node that it could be started on."""
        large = {name for name, node in self._pool.nodes.items() if node.gpus >= group.gpus}
        nodes = large if group.gpus else {""}
        return group.cannot_start or (bool(nodes) and nodes <= group.barred)

    def _check_placeable(self, group: ServerGroup) -> None:
        ray = self._plan.config.run.ray
        if not group.live and self._is_hopeless(group):
            may_be_its_node = self._placement.is_cluster and group.gpus and group.has_served
            if not may_be_its_node or self._clock() - group.died_at > _NODE_DEATH_S:
                self.failures |= dict.fromkeys(group.models, group.last_failure)
        elif group.live or not (lack := why_unplaceable(group.first_model, self._pool.nodes, ray.gpus)):
            group.unplaceable_since = None
        else:
            group.unplaceable_since = group.unplaceable_since or self._clock()
            is_capped = ray.gpus is not None and ray.gpus < group.gpus
            node_may_come = group.has_been_placed or (self._placement.autoscales and not is_capped)
            patience = max(ray.gpu_wait, group.config.limits.outage_timeout if node_may_come else 0)
            if self._clock() - group.unplaceable_since >= patience:
                self.failures |= dict.fromkeys(group.models, lack)

    def _stop(self, group: ServerGroup) -> None:
        for replica in [each for each in group.replicas if each.phase != "stopping"]:
            self._cancel(group, replica)

    def _cancel(self, group: ServerGroup, replica: ManagedReplica) -> None:
        if replica.phase == "queued":
            replica.actor.kill()
            group.replicas.remove(replica)
        else:
            replica.stop()

    def _release(self, group: ServerGroup, replica: ManagedReplica) -> None:
        """Waits for it to stop before its GPUs are given back, so that the next finds their memory free."""
        with suppress(Lost, TimeoutError, StorageError):
            log = self._plan.config.scrub(replica.phase_end.result(_STOP_S))
            self._plan.folder.write(replica.log_name, f"{log}\n".encode())
        replica.actor.kill()
        group.replicas.remove(replica)
        if replica.record:
            self._recorder.ended(replica.record)


def launch(config: ModelConfig, suite: Suite[Any], placement: Placement, node: str | None = None) -> Actor:
    """Places a ServerProcess, once the node, or any node, has its GPUs free."""
    env, on_loopback = server_environment(suite, placement.home), not placement.is_cluster
    return placement.server(ServerProcess, config, env, on_loopback, gpus=config.serve.gpus, node=node)
