"""The GPUs that a sweep may use: which are free, and which more to ask for."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from orchestrator.config.resolve import Model
from orchestrator.placement.interface import Node, Placement
from orchestrator.placement.policy import MOST_REPLICAS, Demand, place
from orchestrator.servers.group import ServerGroup
from orchestrator.servers.replica import ManagedReplica

_LOOK_FOR_NODES_S, _ASK_EVERY_S = 1.0, 5.0
# Ray's count of free GPUs shows a new replica within this time.
_COUNT_LAG_S = 2.0


class GpuPool:
    def __init__(
        self, placement: Placement, groups: Sequence[ServerGroup], cap: int | None, clock: Callable[[], float]
    ) -> None:
        self._placement, self._groups, self._cap, self._clock = placement, groups, cap, clock
        self.nodes: dict[str, Node] = {}
        self._looked = self._asked = -math.inf

    @property
    def usable(self) -> int:
        total = sum(node.gpus for node in self.nodes.values())
        return total if self._cap is None else min(total, self._cap)

    def look_for_nodes(self, at_once: bool = False) -> None:
        if at_once or self._clock() - self._looked >= _LOOK_FOR_NODES_S:
            self._looked, self.nodes = self._clock(), self._placement.nodes()

    def held(self) -> Counter[str]:
        """Counts our replicas' GPUs by node."""
        return self._count(lambda _: True)

    def share_out(self, demands: Sequence[Demand]) -> list[tuple[int, str]]:
        """Gives the replicas to launch now, each as an index into `demands` and a node."""
        if not any(demand.wants_more for demand in demands):
            return []
        held, unheld, now = self.held(), self._placement.free_gpus(), self._clock()
        new = self._count(lambda each: each.phase == "queued" and now - each.launched < _COUNT_LAG_S)
        free = {
            name: max(0, min(node.gpus - held[name], unheld.get(name, 0) - new[name]))
            for name, node in self.nodes.items()
        }
        # GPUs that are about to come free are planned with, or a wide replica would lose each as it came.
        soon = self._count(lambda each: each.phase in ("draining", "stopping"))
        room, launches = self._room(), []
        for index, node in place(
            demands, {name: free[name] + soon[name] for name in free}, room + soon.total()
        ):
            free[node] -= demands[index].gpus
            room -= demands[index].gpus
            if free[node] >= 0 and room >= 0:
                launches.append((index, node))
        return launches

    def ask_for_more(self, demands: Sequence[Demand]) -> None:
        """Asks the cluster for room for the replicas that would pay, and that fit on no node."""
        if self._clock() - self._asked >= _ASK_EVERY_S:
            self._asked = self._clock()
            widest = max((demand.gpus for demand in demands), default=0)
            more = place(demands, {"any": widest * MOST_REPLICAS}, self._room())
            held = [group.gpus for group in self._groups if group.gpus for _ in group.live]
            self._placement.ask_for_gpus(held, [demands[index].gpus for index, _ in more])

    def _room(self) -> float:
        return math.inf if self._cap is None else self._cap - self.held().total()

    def _count(self, is_counted: Callable[[ManagedReplica], bool]) -> Counter[str]:
        gpus: Counter[str] = Counter()
        for group in self._groups:
            for replica in filter(is_counted, group.replicas):
                gpus[replica.node] += group.gpus
        return gpus


def why_unplaceable(model: Model, nodes: Mapping[str, Node], cap: int | None) -> str | None:
    needed, most = model.config.serve.gpus, max((node.gpus for node in nodes.values()), default=0)
    if most < needed:
        have = f"the largest node has {most}" if most else "there is none"
        return f"it needs {needed} GPU(s), and {have}. Set {model.key('base_url')} to a server that you run"
    if cap is not None and cap < needed:
        return f"it needs {needed} GPU(s), and ray.gpus={cap}"
    return None
