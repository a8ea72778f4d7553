"""Small questions to a running Ray. Importing this imports Ray."""

from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


def live_nodes() -> dict[str, dict[str, Any]]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def on_node(node: str, soft: bool = False) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node, soft=soft)


def finished(refs: Iterable[Any]) -> list[Any]:
    refs = list(refs)
    return list(ray.wait(refs, num_returns=len(refs), timeout=0)[0]) if refs else []
