"""Runs one managed server for as long as a block lasts, outside any sweep."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from orchestrator.cluster.session import RaySession, ray_session
from orchestrator.config.resolve import Config, Model
from orchestrator.servers.process import ServerFailed, ServerProcess, Started, server_environment

_PLACEMENT_S = 60


class ServerStarter:
    """Ray is started, once, only for a server that needs GPUs or a cluster."""

    def __init__(self, config: Config, stack: ExitStack) -> None:
        self._config, self._stack = config, stack
        self._session: RaySession | None = None

    @contextmanager
    def running(self, model: Model) -> Iterator[Started]:
        """Raises ServerFailed."""
        if model.config.serve.gpus or self._config.run.ray.address:
            with self._on_ray(model) as started:
                yield started
            return
        server = ServerProcess(model.config, server_environment(self._config.suite, None), loopback=True)
        try:
            yield server.start(str(Path.cwd()))
        finally:
            server.stop()

    @contextmanager
    def _on_ray(self, model: Model) -> Iterator[Started]:
        config = self._config
        if self._session is None:
            self._session = self._stack.enter_context(ray_session(config.run.ray, config.suite.module))
        import ray
        from ray.exceptions import RayError, RayTaskError

        from orchestrator.servers.manager import launch, why_unplaceable

        if (lack := why_unplaceable(model)) and not config.run.ray.gpu_wait:
            raise ServerFailed(lack)
        actor = launch(model.config, server_environment(config.suite, self._session.home), self._session)
        try:
            if not ray.wait([actor.placed.remote()], timeout=config.run.ray.gpu_wait + _PLACEMENT_S)[0]:
                raise ServerFailed(why_unplaceable(model) or "no GPU came free. Raise ray.gpu_wait")
            try:
                try:
                    started = ray.get(actor.start.remote(str(Path.cwd())))
                except RayError as error:
                    raise ServerFailed(error.cause if isinstance(error, RayTaskError) else error) from None
                yield started
            finally:
                # Its GPUs are given back only once it has stopped, so that the next finds their memory free.
                with suppress(RayError):
                    ray.get(actor.stop.remote())
        finally:
            ray.kill(actor)
