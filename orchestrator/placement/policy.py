"""Decides which model gets free GPUs. A sweep follows it, and `plan` plays it through on a clock."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

MOST_REPLICAS = 1000
_START_UPS_TO_PAY_BACK = 2


@dataclass(frozen=True)
class Demand:
    """What one model has left to do. The defaults are guesses, for a model that has not been measured."""

    gpus: int  # for each replica
    unsent: float  # generations
    seconds_each: float = 1.0  # of one busy replica's time
    startup_s: float = 300.0
    replicas: int = 0  # starting or serving
    least: int = 1  # these are started whether or not they pay
    most: int = MOST_REPLICAS
    barred: Collection[str] = ()  # nodes

    @property
    def seconds_left(self) -> float:
        """For each of its replicas."""
        return self.unsent * self.seconds_each / max(1, self.replicas)

    @property
    def wants_more(self) -> bool:
        pays = self.seconds_left > _START_UPS_TO_PAY_BACK * self.startup_s
        return self.unsent > 0 and self.replicas < self.most and (self.replicas < self.least or pays)


def place(demands: Sequence[Demand], free: Mapping[str, int], cap: float = math.inf) -> list[tuple[int, str]]:
    """Gives the replicas to start, each as an index into `demands` and a node.

    `free` has each node's free GPUs, of which at most `cap` are taken. No replica is ever asked to stop.
    """
    free, placed = dict(free), []
    waiting = {index: demand for index, demand in enumerate(demands) if demand.wants_more}
    while waiting:
        index = max(waiting, key=lambda index: _urgency(waiting[index]))
        demand = waiting.pop(index)
        fitting = [node for node, gpus in free.items() if gpus >= demand.gpus and node not in demand.barred]
        if not fitting or demand.gpus > cap:
            continue
        # The fullest node, so that the others stay whole for wide replicas, or can be given back.
        node = min(fitting, key=free.__getitem__)
        free[node] -= demand.gpus
        cap -= demand.gpus
        placed.append((index, node))
        if (grown := replace(demand, replicas=demand.replicas + 1)).wants_more:
            waiting[index] = grown
    return placed


def _urgency(demand: Demand) -> tuple[bool, int, float]:
    """First replicas come first and then those of a fixed number, the widest of each before the rest."""
    return not demand.replicas, demand.gpus if demand.replicas < demand.least else 0, demand.seconds_left


@dataclass(frozen=True)
class Prediction:
    seconds: float  # infinite if some model fits on no node
    gpu_seconds: float  # that servers hold


def predict(demands: Sequence[Demand], nodes: Sequence[int]) -> Prediction:
    """Plays `place` through on nodes of these sizes, with each model's work flowing evenly to its end."""
    free = {str(node): gpus for node, gpus in enumerate(nodes)}
    left = [each.unsent * each.seconds_each for each in demands]
    replicas: list[list[tuple[str, float]]] = [[] for _ in demands]  # a node, and when it is ready
    now = held = 0.0
    while any(left):
        state = [
            replace(demand, unsent=seconds, seconds_each=1.0, replicas=len(own))
            for demand, seconds, own in zip(demands, left, replicas, strict=True)
        ]
        for index, node in place(state, free):
            free[node] -= demands[index].gpus
            replicas[index].append((node, now + demands[index].startup_s))
        serving = [sum(ready <= now for _, ready in own) for own in replicas]
        ends = [
            now + seconds / count if count else math.inf for seconds, count in zip(left, serving, strict=True)
        ]
        then = min(ends + [ready for own in replicas for _, ready in own if ready > now])
        if then == math.inf:
            return Prediction(math.inf, held)
        held += (then - now) * (sum(nodes) - sum(free.values()))
        for index, demand in enumerate(demands):
            left[index] = 0.0 if ends[index] <= then else left[index] - serving[index] * (then - now)
            while not left[index] and replicas[index]:
                free[replicas[index].pop()[0]] += demand.gpus
        now = then
    return Prediction(now, held)
