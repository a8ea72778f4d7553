"""Keeps enough workers running, on nodes that are known to reach the run's folder."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from dataclasses import dataclass

from orchestrator import __version__
from orchestrator.placement.interface import Actor, Lost, Node, NodeLost, Placement
from orchestrator.store.folder import Folder, StorageError
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.task import check_node, work
from suites.errors import InputError

_CHECK_S = 90
_LOOK_FOR_NODES_S = 1.0
_DEATHS_WITHOUT_PROGRESS = 3  # for each worker


class WorkersFailed(Exception):
    pass


@dataclass
class WorkerHandle:
    name: str
    node: str
    dismissed: bool = False


class WorkerPool:
    def __init__(
        self,
        placement: Placement,
        folder: Folder,
        lease_token: str,
        say: Callable[[str], None],
        wake: Callable[..., None],
    ) -> None:
        """`wake` is called, on any thread, when a worker ends."""
        self._placement, self._say, self._wake = placement, say, wake
        self._folder, self._lease_token = folder, lease_token
        self._worker_config: object = None
        self._workers: dict[Future[None], WorkerHandle] = {}
        self._cores: dict[str, int] = {}  # of the nodes that passed their check
        self._seen: set[str] = set()
        self._checks: dict[Future[str | None], tuple[str, Node]] = {}
        self._looked = 0.0
        self._deaths = 0
        self._round_is_over = False

    def __len__(self) -> int:
        return len(self._working)

    @property
    def _working(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers.values() if not worker.dismissed]

    def check_nodes(self) -> None:
        """Checks every node before any request. One that joins later is left out if it fails its check."""
        self._look_for_nodes()
        wait(self._checks, timeout=_CHECK_S)
        if problems := self._collect_checks():
            raise InputError(problems[0])
        if not self._cores:
            raise InputError(f"No Ray node with a CPU answered within {_CHECK_S} s.")

    def begin_round(self, worker_config: WorkerConfig) -> None:
        self._worker_config, self._round_is_over = self._placement.share(worker_config), False

    def poll(self, dispatcher: Actor, asked: int | None, useful: int, to_vacate: Collection[str]) -> None:
        """Starts workers until there are as many as the user `asked`, or else one a core, up to `useful`.

        Those on the nodes `to_vacate` finish their jobs and leave, unless there is no other node.
        """
        self._collect(dispatcher)
        if time.monotonic() - self._looked > _LOOK_FOR_NODES_S:
            self._look_for_nodes()
        for problem in self._collect_checks():
            self._say(f"{problem} It gets no work.")
        cores = {node: count for node, count in self._cores.items() if node not in to_vacate} or self._cores
        for worker in self._working:
            if worker.node in to_vacate and worker.node not in cores:
                worker.dismissed = True
                dispatcher.call("dismiss", worker.name)
        wanted = asked or min(useful, sum(cores.values()))
        if self._deaths > _DEATHS_WITHOUT_PROGRESS * max(wanted, 1):
            raise WorkersFailed("Workers keep dying before they store anything.")
        while cores and len(self) < wanted and not self._round_is_over:
            busy = Counter(worker.node for worker in self._workers.values())
            node = min(cores, key=lambda node: busy[node] / cores[node])
            name = uuid.uuid4().hex[:8]
            working = self._placement.task(node, work, name, self._worker_config, dispatcher)
            self._workers[working] = WorkerHandle(name, node)
            working.add_done_callback(self._wake)

    def made_progress(self) -> None:
        self._deaths = 0

    def wait(self, timeout: float) -> bool:
        """Waits, and says whether every worker has ended. A failed write is raised here."""
        wait(self._workers, timeout)
        self._collect(None)
        return not self._workers

    def _collect(self, dispatcher: Actor | None) -> None:
        for ended in [each for each in self._workers if each.done()]:
            worker, error = self._workers.pop(ended), ended.exception()
            if error is None:
                self._round_is_over |= not worker.dismissed
                continue
            if isinstance(error, StorageError):
                raise error
            self._deaths += 1
            if dispatcher is not None:
                cause = _described(error).splitlines()[0].partition(". ")[0]
                self._say(f"A worker died ({cause}). Its unfinished work is sent again.")
                if isinstance(error, NodeLost):
                    # Ray may list the node as alive for a while yet. If it is, it passes its check again.
                    self._cores.pop(worker.node, None)
                    self._seen.discard(worker.node)
                dispatcher.call("worker_died", worker.name)

    def _look_for_nodes(self) -> None:
        self._looked, nodes = time.monotonic(), self._placement.nodes()
        self._cores = {name: cores for name, cores in self._cores.items() if name in nodes}
        for name, node in nodes.items():
            if name in self._seen or not node.cores:
                continue
            self._seen.add(name)
            if self._placement.is_cluster:
                check = self._placement.task(name, check_node, self._folder, self._lease_token, __version__)
                self._checks[check] = name, node
            else:
                self._cores[name] = node.cores

    def _collect_checks(self) -> list[str]:
        problems = []
        for check in [each for each in self._checks if each.done()]:
            (name, node), error = self._checks.pop(check), check.exception()
            if isinstance(error, NodeLost):
                continue
            if problem := f"cannot run stepsweep: {last_line(error)}" if error else check.result():
                problems.append(f"The node {node.address} {problem}")
            else:
                self._cores[name] = node.cores
        return problems


def last_line(error: BaseException) -> str:
    return _described(error).splitlines()[-1]


def _described(error: BaseException) -> str:
    return (str(error) if isinstance(error, Lost) else f"{type(error).__name__}: {error}").strip()
