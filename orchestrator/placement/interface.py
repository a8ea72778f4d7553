"""What the driver needs of the place where a sweep runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any


class Lost(Exception):
    """The process that was to answer is gone."""


class NodeLost(Lost):
    """So is its whole machine."""


@dataclass(frozen=True)
class Node:
    address: str
    cores: int
    gpus: int = 0
    card: str | None = None


class Actor(ABC):
    """An object that was placed somewhere. It can be handed to a task."""

    @abstractmethod
    def call(self, method: str, *arguments: Any) -> Future[Any]:
        """Calls one of its methods. The call is made even if nobody waits for the result."""

    def kill(self) -> None:  # noqa: B027
        """Gives back its process and its GPUs, if it has any."""


class Placement(ABC):
    """A future that it gives raises what the placed code raised, or else `Lost`."""

    is_cluster = False  # whether it may reach other machines
    autoscales = False  # whether nodes may be added on request, and taken away when idle
    home: str | None = None  # the user's own, where the placed processes were given another

    @abstractmethod
    def nodes(self) -> dict[str, Node]:
        """Lists the machines that are alive, by their ids."""

    def free_gpus(self) -> dict[str, int]:
        """Counts each node's GPUs that no job holds. The count may be a moment old."""
        return {}

    def ask_for_gpus(self, held: Sequence[int], more: Sequence[int]) -> None:  # noqa: B027
        """Asks for nodes with room for more servers of these widths, the most needed first."""

    @abstractmethod
    def task(self, node: str | None, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Runs a function once, on that node or else wherever a core is free."""

    @abstractmethod
    def actor(self, kind: type, *arguments: Any) -> Actor:
        """Makes an object beside the driver. Its methods are quick, and run one at a time."""

    @abstractmethod
    def server(self, kind: type, *arguments: Any, gpus: int, node: str | None = None) -> Actor:
        """Makes an object on that node, or on any with the GPUs. Its methods may block and run together."""

    @abstractmethod
    def share(self, value: Any) -> Any:
        """Gives what stands for a large value among the arguments of many tasks."""


def started_future() -> Future[Any]:
    """Makes a future that cannot be cancelled, since nothing would stop the call behind it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
