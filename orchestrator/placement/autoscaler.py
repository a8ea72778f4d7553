"""Asks Ray's autoscaler for GPUs. Import it only inside `ray_session`."""

import sys
from collections.abc import Sequence

from ray.autoscaler.sdk import request_resources
from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply  # type: ignore[attr-defined]
from ray.experimental.internal_kv import internal_kv_get_gcs_client

_ANSWER_S = 5


class Autoscaler:
    """It adds no node at all for a request that passes the cluster's limit, which it does not tell us.

    So a request that it refuses is halved, until it gives what it can.
    """

    def __init__(self) -> None:
        self._asked: list[int] = []
        self._held, self._most = 0, sys.maxsize

    def ask(self, held: Sequence[int], more: Sequence[int]) -> None:
        if sum(held) != self._held:
            self._held, self._most = sum(held), sys.maxsize
        elif more and self._asked and len(self._asked) in _refused_sizes():
            self._most = max(1, (len(self._asked) - len(held)) // 2)
        # A request states the whole cluster's size, and not what is to be added.
        wanted = sorted([*held, *more[: self._most]]) if more else []
        if wanted != self._asked:
            request_resources(bundles=[{"GPU": gpus} for gpus in wanted])
            self._asked = wanted


def _refused_sizes() -> list[int]:
    """Counts the bundles in each request that the autoscaler last found it could not meet."""
    status = GetClusterStatusReply.FromString(internal_kv_get_gcs_client().get_cluster_status(_ANSWER_S))
    refused = status.autoscaling_state.infeasible_cluster_resource_constraints
    return [sum(each.count for each in request.resource_requests) for request in refused]
