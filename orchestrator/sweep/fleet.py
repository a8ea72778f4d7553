"""Managed servers: started where Ray finds GPUs, restarted if they die, stopped when their model is done."""

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import ray
from ray.exceptions import RayError, RayTaskError

from orchestrator.config.resolve import Model
from orchestrator.config.suite_loading import SUITE_VARIABLE, suite_tree
from orchestrator.store.folder import StorageError
from orchestrator.sweep.crew import finished, live_nodes
from orchestrator.sweep.plan import Plan
from orchestrator.sweep.ray_session import RaySession
from orchestrator.sweep.server_process import ServerProcess, Started

# A server that ran this long before it died is not in a crash loop.
_STEADY_S = 600
_STOP_S = 25
_Server = ray.remote(ServerProcess)


@dataclass
class Instance:
    actor: Any
    ref: Any
    phase: Literal["queued", "starting", "serving", "stopping"] = "queued"
    address: str | None = None
    since: float = 0.0


@dataclass
class Service:
    """The replicas of one command."""

    models: dict[int, Model]
    instances: list[Instance] = field(default_factory=list)
    restarts: int = 0
    unplaceable_since: float | None = None

    @property
    def lead(self) -> Model:
        return next(iter(self.models.values()))

    @property
    def addresses(self) -> list[str]:
        return [each.address for each in self.instances if each.address and each.phase == "serving"]


class Fleet:
    def __init__(
        self, plan: Plan, models: Mapping[int, Model], session: RaySession, say: Callable[[str], None]
    ) -> None:
        self.failures: dict[int, str] = {}
        self._plan, self._session, self._say = plan, session, say
        self._services = _services(models)
        passed_on = {name: os.environ[name] for name in ("HF_TOKEN", "OMP_NUM_THREADS") if name in os.environ}
        self._env = {SUITE_VARIABLE: json.dumps(suite_tree(plan.config.suite)), **passed_on}
        if session.home:
            self._env["HOME"] = session.home
        for service in self._services:
            service.instances = [self._launch(service) for _ in range(service.lead.config.serve.replicas)]

    def addresses(self) -> dict[int, list[str]]:
        return {model: service.addresses for service in self._services for model in service.models}

    def states(self) -> dict[int, str]:
        states: dict[int, str] = {}
        for service in self._services:
            if service.instances and not service.addresses:
                queued = all(each.phase == "queued" for each in service.instances)
                state = (
                    "waiting for GPUs" if queued and service.lead.config.serve.gpus else "starting its server"
                )
                states |= dict.fromkeys(service.models, state)
        return states

    def tend(self, done: Sequence[bool]) -> None:
        for service in self._services:
            if all(done[model] or model in self.failures for model in service.models):
                self._stop(service)
            else:
                self._check_placeable(service)
            ready = finished(each.ref for each in service.instances)
            for instance in [each for each in service.instances if each.ref in ready]:
                self._advance(service, instance)

    def close(self) -> None:
        for service in self._services:
            self._stop(service)
        for service in self._services:
            for instance in list(service.instances):
                with suppress(RayError):
                    ray.wait([instance.ref], timeout=_STOP_S)
                    self._retire(service, instance)

    def _launch(self, service: Service) -> Instance:
        config = service.lead.config
        placed = _Server.options(num_cpus=0, num_gpus=config.serve.gpus, max_concurrency=3)
        actor: Any = placed.remote(config, self._env, self._session.embedded)
        return Instance(actor, actor.__ray_ready__.remote())

    def _advance(self, service: Service, instance: Instance) -> None:
        if instance.phase == "stopping":
            self._retire(service, instance)
            return
        try:
            result = ray.get(instance.ref)
        except RayTaskError as error:
            self._lose(
                service, instance, f"its server did not start: {error.cause}", again=bool(service.restarts)
            )
            return
        except RayError:
            self._lose(service, instance, "its server's node or process was lost", again=True)
            return
        if instance.phase == "queued":
            instance.phase, instance.ref = "starting", instance.actor.start.remote(str(Path.cwd()))
        elif instance.phase == "starting":
            instance.phase, instance.ref = "serving", instance.actor.wait.remote()
            instance.address, instance.since = result.address, time.monotonic()
            self._record(service, result)
        else:
            service.restarts *= time.monotonic() - instance.since < _STEADY_S
            self._lose(service, instance, f"its server died: {result}", again=True)

    def _lose(self, service: Service, instance: Instance, cause: str, again: bool) -> None:
        instance.phase, instance.ref = "stopping", instance.actor.stop.remote()
        if again and service.restarts < service.lead.config.serve.restarts:
            service.restarts += 1
            self._say(f"{service.lead.label}: {cause}. Starting it again.")
            service.instances.append(self._launch(service))
        elif all(each.phase == "stopping" for each in service.instances):
            self.failures |= dict.fromkeys(service.models, f"{cause} (see {_log_name(service)} in the run)")
        else:
            self._say(f"{service.lead.label}: {cause}. Its other replicas carry on.")

    def _stop(self, service: Service) -> None:
        for instance in list(service.instances):
            if instance.phase == "queued":
                ray.kill(instance.actor)
                service.instances.remove(instance)
            elif instance.phase != "stopping":
                instance.phase, instance.ref = "stopping", instance.actor.stop.remote()

    def _retire(self, service: Service, instance: Instance) -> None:
        """Only now are its GPUs given back, so that the next server finds their memory free."""
        with suppress(RayError, StorageError):
            log = self._plan.config.scrub(ray.get(instance.ref, timeout=0))
            self._plan.folder.write(_log_name(service), f"{log}\n".encode())
        ray.kill(instance.actor)
        service.instances.remove(instance)

    def _check_placeable(self, service: Service) -> None:
        model = service.lead
        needed = model.config.serve.gpus
        if not needed or any(each.phase in ("starting", "serving") for each in service.instances):
            return
        most = max((int(node["Resources"].get("GPU", 0)) for node in live_nodes().values()), default=0)
        if most >= needed:
            service.unplaceable_since = None
            return
        service.unplaceable_since = service.unplaceable_since or time.monotonic()
        if time.monotonic() - service.unplaceable_since >= self._plan.config.run.ray.gpu_wait:
            have = f"the largest node has {most}" if most else "there is none"
            fix = f"Set {model.key('base_url')} to a server that you run"
            self.failures |= dict.fromkeys(service.models, f"it needs {needed} GPU(s), and {have}. {fix}")

    def _record(self, service: Service, started: Started) -> None:
        manifest = self._plan.run.manifest
        for index, model in service.models.items():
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


def _services(models: Mapping[int, Model]) -> list[Service]:
    services: dict[object, Service] = {}
    for index, model in models.items():
        serve = repr(model.config.serve)
        # A command that names no model and holds no GPU can serve them all, as the simulator does.
        shared = not model.config.serve.gpus and "{model}" not in serve
        services.setdefault(serve if shared else index, Service({})).models[index] = model
    return list(services.values())


def _log_name(service: Service) -> str:
    return f"logs/{service.lead.name}.log"
