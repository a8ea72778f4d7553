"""Runs one managed server for as long as a block lasts, outside any sweep."""

from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from orchestrator.config.resolve import Config, Model
from orchestrator.placement.choice import placed
from orchestrator.placement.interface import Lost
from orchestrator.placement.ray_session import names_cluster
from orchestrator.servers.gpus import why_unplaceable
from orchestrator.servers.manager import launch
from orchestrator.servers.process import ServerFailed, Started

_PLACEMENT_S = 60


class ServerStarter:
    """Ray is started, once, only for a server that needs GPUs or a cluster."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        self._config = config
        self._placement = cache(lambda on_ray: stack.enter_context(placed(config, on_ray)))

    @contextmanager
    def running(self, model: Model) -> Iterator[Started]:
        """Serves the model, or raises ServerFailed."""
        ray = self._config.run.ray
        placement = self._placement(on_ray=model.config.serve.gpus > 0 or names_cluster(ray))
        if (lack := why_unplaceable(model, placement.nodes(), ray.gpus)) and not ray.gpu_wait:
            raise ServerFailed(lack)
        server = launch(model.config, self._config.suite, placement)
        with ExitStack() as undo:
            undo.callback(server.kill)
            if wait([server.call("placed")], ray.gpu_wait + _PLACEMENT_S).not_done:
                raise ServerFailed(
                    why_unplaceable(model, placement.nodes(), ray.gpus)
                    or "no GPU came free. Raise ray.gpu_wait"
                )
            # Its GPUs are given back only once it has stopped, so that the next finds their memory free.
            undo.callback(lambda: wait([server.call("stop")]))
            try:
                started = server.call("start", str(Path.cwd())).result()
            except Lost as error:
                raise ServerFailed(error) from None
            yield started
