"""Managed servers: started where Ray finds GPUs, restarted if they die, stopped when their model is done."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import ray
from ray.exceptions import RayError, RayTaskError

from orchestrator.cluster.nodes import finished, live_nodes
from orchestrator.cluster.session import RaySession
from orchestrator.config.resolve import Model
from orchestrator.config.schema import ModelConfig
from orchestrator.planning.plan import Plan
from orchestrator.servers.exit_cause import may_pass
from orchestrator.servers.process import ServerProcess, Started, server_environment
from orchestrator.store.folder import StorageError

WAITING_FOR_GPUS = "waiting for GPUs"
# A server that ran this long before it died is not in a crash loop.
_STEADY_S = 600
_STOP_S = 25
_Server = ray.remote(ServerProcess)


@dataclass
class ServerInstance:
    actor: Any
    ref: Any
    phase: Literal["queued", "starting", "serving", "stopping"] = "queued"
    address: str | None = None
    since: float = 0.0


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


class ServerManager:
    def __init__(
        self, plan: Plan, models: Mapping[int, Model], session: RaySession, say: Callable[[str], None]
    ) -> None:
        self.failures: dict[int, str] = {}
        self._plan, self._session, self._say = plan, session, say
        self._groups = _groups(models)
        self._env = server_environment(plan.config.suite, session.home)
        for group in self._groups:
            group.instances = [self._launch(group) for _ in range(group.first_model.config.serve.replicas)]

    def addresses(self) -> dict[int, list[str]]:
        return {model: group.addresses for group in self._groups for model in group.models}

    def states(self) -> dict[int, str]:
        states: dict[int, str] = {}
        for group in self._groups:
            if group.instances and not group.addresses:
                queued = all(each.phase == "queued" for each in group.instances)
                state = (
                    WAITING_FOR_GPUS
                    if queued and group.first_model.config.serve.gpus
                    else "starting its server"
                )
                states |= dict.fromkeys(group.models, state)
        return states

    def poll(self, done: Sequence[bool]) -> None:
        for group in self._groups:
            if all(done[model] or model in self.failures for model in group.models):
                self._stop(group)
            else:
                self._check_placeable(group)
            ready = finished(each.ref for each in group.instances)
            for instance in [each for each in group.instances if each.ref in ready]:
                self._advance(group, instance)

    def close(self) -> None:
        for group in self._groups:
            self._stop(group)
        for group in self._groups:
            for instance in list(group.instances):
                with suppress(RayError):
                    ray.wait([instance.ref], timeout=_STOP_S)
                    self._release(group, instance)

    def _launch(self, group: ServerGroup) -> ServerInstance:
        actor = launch(group.first_model.config, self._env, self._session)
        return ServerInstance(actor, actor.placed.remote())

    def _advance(self, group: ServerGroup, instance: ServerInstance) -> None:
        if instance.phase == "stopping":
            self._release(group, instance)
            return
        try:
            result = ray.get(instance.ref)
        except RayTaskError as error:
            again = bool(group.restarts) or may_pass(str(error.cause))
            self._on_failure(group, instance, f"its server did not start: {error.cause}", again)
            return
        except RayError:
            self._on_failure(group, instance, "its server's node or process was lost", again=True)
            return
        if instance.phase == "queued":
            instance.phase, instance.ref = "starting", instance.actor.start.remote(str(Path.cwd()))
        elif instance.phase == "starting":
            instance.phase, instance.ref = "serving", instance.actor.wait.remote()
            instance.address, instance.since = result.address, time.monotonic()
            self._record(group, result)
        else:
            group.restarts *= time.monotonic() - instance.since < _STEADY_S
            self._on_failure(group, instance, f"its server died: {result}", again=True)

    def _on_failure(self, group: ServerGroup, instance: ServerInstance, cause: str, again: bool) -> None:
        instance.phase, instance.ref = "stopping", instance.actor.stop.remote()
        if again and group.restarts < group.first_model.config.serve.restarts:
            group.restarts += 1
            self._say(f"{group.first_model.label}: {cause}. Starting it again.")
            group.instances.append(self._launch(group))
        elif all(each.phase == "stopping" for each in group.instances):
            self.failures |= dict.fromkeys(group.models, f"{cause} (see {_log_name(group)} in the run)")
        else:
            self._say(f"{group.first_model.label}: {cause}. Its other replicas carry on.")

    def _stop(self, group: ServerGroup) -> None:
        for instance in list(group.instances):
            if instance.phase == "queued":
                ray.kill(instance.actor)
                group.instances.remove(instance)
            elif instance.phase != "stopping":
                instance.phase, instance.ref = "stopping", instance.actor.stop.remote()

    def _release(self, group: ServerGroup, instance: ServerInstance) -> None:
        """Only now are its GPUs given back, so that the next server finds their memory free."""
        with suppress(RayError, StorageError):
            log = self._plan.config.scrub(ray.get(instance.ref, timeout=0))
            self._plan.folder.write(_log_name(group), f"{log}\n".encode())
        ray.kill(instance.actor)
        group.instances.remove(instance)

    def _check_placeable(self, group: ServerGroup) -> None:
        if any(each.phase in ("starting", "serving") for each in group.instances):
            return
        if not (lack := why_unplaceable(group.first_model)):
            group.unplaceable_since = None
            return
        group.unplaceable_since = group.unplaceable_since or time.monotonic()
        if time.monotonic() - group.unplaceable_since >= self._plan.config.run.ray.gpu_wait:
            self.failures |= dict.fromkeys(group.models, lack)

    def _record(self, group: ServerGroup, started: Started) -> None:
        manifest = self._plan.run.manifest
        for index, model in group.models.items():
            before = manifest.servers.get(model.label, {}).get("revision")
            if self._plan.has_results(model) and before and started.revision not in (None, before):
                self.failures[index] = (
                    f"its weights are at revision {started.revision}, and this run's generations were made "
                    f"with {before}. Set {model.key('revision')}={before}"
                )
            else:
                manifest.servers[model.label] = {
                    "server": started.version,
                    "revision": started.revision or before,
                }
        manifest.save(self._plan.folder)


def launch(config: ModelConfig, env: Mapping[str, str], session: RaySession) -> Any:
    """A ServerProcess as an actor, which Ray places once a node has its GPUs free."""
    placed = _Server.options(num_cpus=0, num_gpus=config.serve.gpus, max_concurrency=3)
    return placed.remote(config, env, session.embedded)


def why_unplaceable(model: Model) -> str | None:
    if not (needed := model.config.serve.gpus):
        return None
    most = max((int(node["Resources"].get("GPU", 0)) for node in live_nodes().values()), default=0)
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
