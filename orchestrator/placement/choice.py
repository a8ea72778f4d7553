"""Opens one placement or the other."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from orchestrator.config.resolve import Config
from orchestrator.placement.in_process import InProcess
from orchestrator.placement.interface import Placement
from orchestrator.placement.ray_session import ray_session


@contextmanager
def placed(config: Config, on_ray: bool) -> Iterator[Placement]:
    if not on_ray:
        with closing(InProcess()) as placement:
            yield placement
        return
    with ray_session(config.run.ray, config.suite.module) as embedded:
        from orchestrator.placement.on_ray import OnRay

        yield OnRay(embedded)
