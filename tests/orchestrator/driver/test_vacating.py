"""Workers leave a node that the autoscaler could take back."""

import asyncio
from unittest.mock import patch

from orchestrator.placement.in_process import InProcess
from orchestrator.placement.interface import Node
from orchestrator.servers.manager import ServerManager
from tests.orchestrator.harness import scripted
from tests.orchestrator.sweeping import sweep


def test_a_worker_finishes_its_jobs_and_leaves_a_node_whose_gpus_are_idle(tmp_path):
    placed, left_after = [], {}

    class TwoNodes(InProcess):
        autoscales = True

        def nodes(self):
            return {"head": Node("a", 1), "gpus": Node("b", 1, 8)}

        def task(self, node, *call):
            placed.append(node)
            future = super().task(node, *call)
            future.add_done_callback(lambda _: left_after.setdefault(node, len(server.bodies)))
            return future

    with (
        # Replies are slow until the worker has left, so that the others are there to compete for its slots.
        scripted(lambda *_: asyncio.sleep(0 if "gpus" in left_after else 0.5)) as server,
        patch("orchestrator.placement.choice.InProcess", TwoNodes),
        patch.object(ServerManager, "idle_nodes", lambda _: {"gpus"} if server.bodies else set()),
    ):
        done = sweep(tmp_path, server, "model_defaults.limits.concurrency=4", samples=200, workers=2)
    assert placed == ["head", "gpus", "head"]
    assert left_after["gpus"] < 200 == len(done.ok) == len(server.bodies)
