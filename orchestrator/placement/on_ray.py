"""Runs everything as Ray's tasks and actors. Import it only inside `ray_session`."""

import gc
import os
import resource
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import NodeDiedError, RayError, RayTaskError, TaskUnschedulableError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.placement.autoscaler import Autoscaler
from orchestrator.placement.interface import Actor, Lost, Node, NodeLost, Placement, started_future

# A server is waited for, and stopped, at the same time.
_CALLS_TO_A_SERVER = 3
_actor_class = cache(ray.remote)


class OnRay(Placement):
    def __init__(self, embedded: bool) -> None:
        self.is_cluster, self.home = not embedded, str(Path.home()) if embedded else None
        # KubeRay and Ray's own cluster launcher set it on every node.
        self.autoscales = self.is_cluster and "RAY_CLOUD_INSTANCE_ID" in os.environ
        self._autoscaler = Autoscaler()

    def nodes(self) -> dict[str, Node]:
        with _losing():
            alive = [node for node in ray.nodes() if node["Alive"]]
        return {node["NodeID"]: _node(node["NodeManagerAddress"], node["Resources"]) for node in alive}

    def free_gpus(self) -> dict[str, int]:
        with _losing():
            return {node: int(free.get("GPU", 0)) for node, free in available_resources_per_node().items()}

    def ask_for_gpus(self, held: Sequence[int], more: Sequence[int]) -> None:
        if self.is_cluster:
            # The sweep can go on with the nodes that it has, and a head that is gone is noticed elsewhere.
            with suppress(RayError):
                self._autoscaler.ask(held, more)

    def task(self, node: str | None, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if node is None:
            options: dict[str, Any] = {"num_cpus": 1}
        else:
            # These mostly wait. The driver sends again what is missing, so Ray must not run them again.
            on_node = NodeAffinitySchedulingStrategy(node, soft=False)
            options = {"num_cpus": 0, "max_retries": 0, "scheduling_strategy": on_node}
        task = _run.options(name=function.__name__, **options)
        with _losing():
            return _future_of(task.remote(self.home, function, *arguments))

    def actor(self, kind: type, *arguments: Any) -> Actor:
        beside_us = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        return _RayActor(kind, arguments, scheduling_strategy=beside_us)

    def server(self, kind: type, *arguments: Any, gpus: int, node: str | None = None) -> Actor:
        where = NodeAffinitySchedulingStrategy(node, soft=False) if node else "DEFAULT"
        options = {"num_gpus": gpus, "max_concurrency": _CALLS_TO_A_SERVER, "scheduling_strategy": where}
        return _RayActor(kind, arguments, **options)

    def share(self, value: Any) -> Any:
        with _losing():
            return ray.put(value)


class _RayActor(Actor):
    def __init__(self, kind: type, arguments: tuple[Any, ...], **options: Any) -> None:
        with _losing():
            self._handle: Any = _actor_class(kind).options(num_cpus=0, **options).remote(*arguments)

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        return _future_of(getattr(self._handle, method).remote(*arguments))

    def kill(self) -> None:
        with suppress(RayError):
            ray.kill(self._handle)


@ray.remote
def _run(home: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
    _set_up_process(home)
    return function(*arguments)


@cache
def _set_up_process(home: str | None) -> None:
    """Tunes one of Ray's processes, which is ours to change."""
    if home:
        os.environ["HOME"] = home
    # Each request in flight is a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # Requests make many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(20_000)


def _node(address: str, resources: dict[str, float]) -> Node:
    cores = max(1, int(resources["CPU"])) if resources.get("CPU") else 0
    cards = (name.partition(":")[2] for name in resources if name.startswith("accelerator_type:"))
    return Node(address, cores, int(resources.get("GPU", 0)), next(cards, None))


def _future_of(ref: Any) -> Future[Any]:
    """Gives the result as a future that raises none of Ray's own errors."""
    ours = started_future()
    ref.future().add_done_callback(partial(_pass_on, ours))
    return ours


def _pass_on(ours: Future[Any], rays: Future[Any]) -> None:
    if error := rays.exception():
        ours.set_exception(_translated(error))
    else:
        ours.set_result(rays.result())


def _translated(error: BaseException) -> BaseException:
    if isinstance(error, RayTaskError):
        return error.cause
    kind = NodeLost if isinstance(error, NodeDiedError | TaskUnschedulableError) else Lost
    return kind(f"{type(error).__name__}: {error}")


@contextmanager
def _losing() -> Iterator[None]:
    try:
        yield
    except RayError as error:
        raise _translated(error) from None
