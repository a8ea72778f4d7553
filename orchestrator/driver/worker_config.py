"""Puts together what is needed to run a plan's strategies, in a worker or in batches."""

import json
import os
from functools import partial

from orchestrator.agents.attempts import Launch
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.planning.plan import Plan
from orchestrator.worker.config import ModelTarget, WorkerConfig
from providers.client import Client
from suites.base import digest


def worker_config(plan: Plan) -> WorkerConfig:
    config = plan.config
    return WorkerConfig(
        folder=plan.folder,
        suite=config.suite,
        items=plan.items.combine_chunks(),
        strategies=list(plan.strategies.items()),
        targets=[
            ModelTarget(
                each.label,
                each.config,
                partial(Client, endpoint_of(each)),
                plan.served_models.get(each.label),
                _reply_settings(each, config),
                _launch(each),
            )
            for each in config.models
        ],
        scrub=config.scrub,
        score=config.run.score,
        stop_loops=config.run.savers.stop_loops,
    )


def _launch(model: Model) -> Launch | None:
    if model.agent is None:
        return None
    return Launch(model.agent, endpoint_of(model), model.config.limits.timeout, dict(os.environ))


def _reply_settings(model: Model, config: Config) -> str:
    """The window is left out, since it shapes a reply only through the cap, which is in each call's key."""
    identity = {key: value for key, value in model.identity().items() if key != "context"}
    return digest(json.dumps([identity, config.run.savers.stop_loops], sort_keys=True))
