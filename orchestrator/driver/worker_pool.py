"""Keeps enough workers running, on nodes that are known to reach the run's folder."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray
from ray.exceptions import NodeDiedError, RayError, RayTaskError, TaskUnschedulableError, WorkerCrashedError

from orchestrator import __version__
from orchestrator.cluster.nodes import finished, live_nodes, on_node
from orchestrator.cluster.session import RaySession
from orchestrator.store.folder import StorageError
from orchestrator.store.lease import HeldLease
from orchestrator.store.scores import score_rows
from orchestrator.store.scoring import in_window
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.task import check_node, work
from suites.errors import InputError

_CHECK_S = 90
_LOOK_FOR_NODES_S = 1.0
_DEATHS_WITHOUT_PROGRESS = 3  # for each worker
# Request tasks mostly wait. We resubmit what is missing ourselves, so Ray must not run them again.
_work = ray.remote(num_cpus=0, max_retries=0)(work)
_check_node = ray.remote(num_cpus=0, max_retries=0)(check_node)
_score_rows = ray.remote(num_cpus=1)(score_rows)


class WorkersFailed(Exception):
    pass


@dataclass(frozen=True)
class WorkerHandle:
    name: str
    node: str


def grade_on_cluster(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
    width = 2 * int(ray.cluster_resources().get("CPU", 1))
    return in_window((_score_rows.remote(*task).future() for task in tasks), width)


class WorkerPool:
    def __init__(
        self, worker_config: WorkerConfig, lease: HeldLease, session: RaySession, say: Callable[[str], None]
    ) -> None:
        self._folder, self._lease, self._session, self._say = worker_config.folder, lease, session, say
        self._worker_config = ray.put(worker_config)
        self._workers: dict[Any, WorkerHandle] = {}
        self._cores: dict[str, int] = {}  # of the nodes that passed their check
        self._seen: set[str] = set()
        self._checks: dict[Any, dict[str, Any]] = {}
        self._looked = 0.0
        self._deaths = 0

    def __len__(self) -> int:
        return len(self._workers)

    def check_nodes(self) -> None:
        """Before any request. Nodes that join later are checked as they come, and left out if they fail."""
        self._look_for_nodes()
        ray.wait(list(self._checks), num_returns=len(self._checks), timeout=_CHECK_S)
        if problems := self._collect_checks():
            raise InputError(problems[0])
        if not self._cores:
            raise InputError(f"No Ray node with a CPU answered within {_CHECK_S} s.")

    def poll(self, dispatcher: Any, asked: int | None, useful: int) -> None:
        """`asked` is the user's number of workers; otherwise there is one for each core, up to `useful`."""
        self._collect(dispatcher)
        if time.monotonic() - self._looked > _LOOK_FOR_NODES_S:
            self._look_for_nodes()
        for problem in self._collect_checks():
            self._say(f"{problem} It gets no work.")
        wanted = asked or min(useful, sum(self._cores.values()))
        if self._deaths > _DEATHS_WITHOUT_PROGRESS * max(wanted, 1):
            raise WorkersFailed("Workers keep dying before they store anything.")
        while self._cores and len(self._workers) < wanted:
            busy = Counter(worker.node for worker in self._workers.values())
            worker = WorkerHandle(
                uuid.uuid4().hex[:8], min(self._cores, key=lambda node: busy[node] / self._cores[node])
            )
            task = _work.options(scheduling_strategy=on_node(worker.node))
            self._workers[task.remote(worker.name, self._worker_config, dispatcher, self._session.home)] = (
                worker
            )

    def reconfigure(self, worker_config: WorkerConfig) -> None:
        """For the workers that start from now on."""
        self._worker_config = ray.put(worker_config)

    def made_progress(self) -> None:
        self._deaths = 0

    def wait(self, timeout: float) -> bool:
        """Whether every worker has ended. A failed write is raised here."""
        if self._workers:
            ray.wait(list(self._workers), num_returns=len(self._workers), timeout=timeout)
        self._collect(None)
        return not self._workers

    def _collect(self, dispatcher: Any) -> None:
        for ref in finished(self._workers):
            worker = self._workers.pop(ref)
            try:
                ray.get(ref)
            except RayError as error:
                cause = error.cause if isinstance(error, RayTaskError) else error
                if isinstance(cause, StorageError):
                    raise cause from None
                self._deaths += 1
                if dispatcher is not None:
                    self._say(f"A worker died ({_first_line(cause)}). Its unfinished work is sent again.")
                    if isinstance(error, NodeDiedError | TaskUnschedulableError):
                        # Ray may list the node as alive for a while yet. If it is, it passes its check again.
                        self._cores.pop(worker.node, None)
                        self._seen.discard(worker.node)
                    dispatcher.worker_died.remote(worker.name)

    def _look_for_nodes(self) -> None:
        self._looked, nodes = time.monotonic(), live_nodes()
        self._cores = {node: cores for node, cores in self._cores.items() if node in nodes}
        for name, node in nodes.items():
            if name not in self._seen and node["Resources"].get("CPU"):
                self._seen.add(name)
                if self._session.embedded:
                    self._cores[name] = _cores(node)
                else:
                    check = _check_node.options(scheduling_strategy=on_node(name))
                    self._checks[check.remote(self._folder, self._lease.token, __version__)] = node

    def _collect_checks(self) -> list[str]:
        problems = []
        for ref in finished(self._checks):
            node = self._checks.pop(ref)
            with suppress(NodeDiedError, TaskUnschedulableError):
                try:
                    problem = ray.get(ref)
                except (RayTaskError, WorkerCrashedError) as error:
                    problem = f"cannot run stepsweep: {str(error).strip().splitlines()[-1]}"
                if problem:
                    problems.append(f"The node {node['NodeManagerAddress']} {problem}")
                else:
                    self._cores[node["NodeID"]] = _cores(node)
        return problems


def _cores(node: dict[str, Any]) -> int:
    return max(1, int(node["Resources"]["CPU"]))


def _first_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0].partition('. ')[0]}"
