"""Managed servers: started where there are GPUs, restarted if they die, and stopped when not wanted."""

import time
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from orchestrator.config.resolve import Model
from orchestrator.config.schema import ModelConfig
from orchestrator.placement.interface import Actor, Lost, Placement
from orchestrator.planning.plan import Plan
from orchestrator.servers.exit_cause import may_pass
from orchestrator.servers.process import ServerProcess, Started, server_environment
from orchestrator.store.folder import StorageError
from suites.base import Suite

# A server that ran this long before it died is not in a crash loop.
_STEADY_S = 600
_STOP_S = 25
Phase = Literal["queued", "starting", "serving", "stopping"]


@dataclass
class ServerInstance:
    actor: Actor
    phase: Phase
    phase_end: Future[Any]
    address: str | None = None
    since: float = 0.0

    def stop(self) -> None:
        self.phase, self.phase_end = "stopping", self.actor.call("stop")


@dataclass
class ServerGroup:
    """The replicas of one command."""

    models: dict[int, Model]
    instances: list[ServerInstance] = field(default_factory=list)
    restarts: int = 0
    unplaceable_since: float | None = None

    @property
    def first_model(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def addresses(self) -> list[str]:
        return [each.address for each in self.instances if each.address and each.phase == "serving"]

    @property
    def live(self) -> list[ServerInstance]:
        return [each for each in self.instances if each.phase != "stopping"]

    @property
    def waits_for_gpus(self) -> bool:
        needs_gpus = self.first_model.config.serve.gpus > 0
        return needs_gpus and {each.phase for each in self.instances} == {"queued"}


class ServerManager:
    """Models are named by their index in the plan."""

    def __init__(
        self, plan: Plan, models: Mapping[int, Model], placement: Placement, say: Callable[[str], None]
    ) -> None:
        self.failures: dict[int, str] = {}
        self._plan, self._placement, self._say = plan, placement, say
        self._groups = _groups(models)

    def addresses(self) -> dict[int, list[str]]:
        return {model: group.addresses for group in self._groups for model in group.models}

    def waiting_for_gpus(self) -> set[int]:
        return {model for group in self._groups if group.waits_for_gpus for model in group.models}

    def states(self) -> dict[int, str]:
        """Says in words why a model has no server yet."""
        return {
            model: "waiting for GPUs" if group.waits_for_gpus else "starting its server"
            for group in self._groups
            if group.instances and not group.addresses
            for model in group.models
        }

    def poll(self, wanted: Container[int]) -> None:
        """Starts the servers of the models that are wanted, and stops the others."""
        for group in self._groups:
            if any(model in wanted and model not in self.failures for model in group.models):
                if not group.live:
                    self._launch(group, group.first_model.config.serve.replicas)
                self._check_placeable(group)
            else:
                self._stop(group)
            for instance in [each for each in group.instances if each.phase_end.done()]:
                self._advance(group, instance)

    def close(self) -> None:
        for group in self._groups:
            self._stop(group)
        for group in self._groups:
            for instance in list(group.instances):
                self._release(group, instance)

    def _launch(self, group: ServerGroup, count: int) -> None:
        for _ in range(count):
            actor = launch(group.first_model.config, self._plan.config.suite, self._placement)
            group.instances.append(ServerInstance(actor, "queued", actor.call("placed")))

    def _advance(self, group: ServerGroup, instance: ServerInstance) -> None:
        if instance.phase == "stopping":
            self._release(group, instance)
        elif isinstance(error := instance.phase_end.exception(), Lost):
            self._on_failure(group, instance, "its server's node or process was lost", again=True)
        elif error:
            again = bool(group.restarts) or may_pass(str(error))
            self._on_failure(group, instance, f"its server did not start: {error}", again)
        elif instance.phase == "queued":
            instance.phase, instance.phase_end = "starting", instance.actor.call("start", str(Path.cwd()))
        elif instance.phase == "starting":
            started = instance.phase_end.result()
            instance.phase, instance.phase_end = "serving", instance.actor.call("wait")
            instance.address, instance.since = started.address, time.monotonic()
            self._record(group, started)
        else:
            if time.monotonic() - instance.since >= _STEADY_S:
                group.restarts = 0
            self._on_failure(group, instance, f"its server died: {instance.phase_end.result()}", again=True)

    def _on_failure(self, group: ServerGroup, instance: ServerInstance, cause: str, again: bool) -> None:
        instance.stop()
        if again and group.restarts < group.first_model.config.serve.restarts:
            group.restarts += 1
            self._say(f"{group.first_model.label}: {cause}. Starting it again.")
            self._launch(group, 1)
        elif group.live:
            self._say(f"{group.first_model.label}: {cause}. Its other replicas carry on.")
        else:
            self.failures |= dict.fromkeys(group.models, f"{cause} (see {_log_name(group)} in the run)")

    def _stop(self, group: ServerGroup) -> None:
        for instance in group.live:
            if instance.phase == "queued":
                instance.actor.kill()
                group.instances.remove(instance)
            else:
                instance.stop()

    def _release(self, group: ServerGroup, instance: ServerInstance) -> None:
        """Waits for it to stop before its GPUs are given back, so that the next finds their memory free."""
        with suppress(Lost, TimeoutError, StorageError):
            log = self._plan.config.scrub(instance.phase_end.result(_STOP_S))
            self._plan.folder.write(_log_name(group), f"{log}\n".encode())
        instance.actor.kill()
        group.instances.remove(instance)

    def _check_placeable(self, group: ServerGroup) -> None:
        if any(each.phase in ("starting", "serving") for each in group.instances):
            return
        if not (lack := why_unplaceable(group.first_model, self._placement)):
            group.unplaceable_since = None
            return
        group.unplaceable_since = group.unplaceable_since or time.monotonic()
        if time.monotonic() - group.unplaceable_since >= self._plan.config.run.ray.gpu_wait:
            self.failures |= dict.fromkeys(group.models, lack)

    def _record(self, group: ServerGroup, started: Started) -> None:
        found = {
            "server": started.version,
            "revision": started.revision,
            "files": started.files,
            "defaults": started.defaults,
        }
        for index, model in group.models.items():
            if difference := self._plan.record_server(model, found):
                self.failures[index] = difference


def launch(config: ModelConfig, suite: Suite[Any], placement: Placement) -> Actor:
    """Places a ServerProcess, once a node has its GPUs free."""
    env, on_loopback = server_environment(suite, placement.home), not placement.is_cluster
    return placement.server(ServerProcess, config, env, on_loopback, gpus=config.serve.gpus)


def why_unplaceable(model: Model, placement: Placement) -> str | None:
    if not (needed := model.config.serve.gpus):
        return None
    most = max((node.gpus for node in placement.nodes().values()), default=0)
    if most >= needed:
        return None
    have = f"the largest node has {most}" if most else "there is none"
    return f"it needs {needed} GPU(s), and {have}. Set {model.key('base_url')} to a server that you run"


def _groups(models: Mapping[int, Model]) -> list[ServerGroup]:
    groups: dict[object, ServerGroup] = {}
    for index, model in models.items():
        serve = repr(model.config.serve)
        # A command that names no model and holds no GPU can serve them all, as the simulator does.
        shared = not model.config.serve.gpus and "{model}" not in serve
        groups.setdefault(serve if shared else index, ServerGroup({})).models[index] = model
    return list(groups.values())


def _log_name(group: ServerGroup) -> str:
    return f"logs/{group.first_model.name}.log"
