"""Decides whether a sweep is small enough to run in the user's process."""

import resource
from collections.abc import Sequence

from orchestrator.config.served_weights import fills_the_cpu
from orchestrator.placement.ray_session import names_cluster
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.worker.task import sockets_for_each_model

# One core sends, stores and grades this many in about the time that Ray takes to start.
_SMALL_GENERATIONS = 2000
# One core keeps up with this many requests in flight, unless replies come within a fraction of a second.
_SMALL_CONCURRENCY = 256


def needs_ray(plan: Plan, model_plans: Sequence[ModelPlan]) -> bool:
    """`model_plans` are those that can run."""
    ray = plan.config.run.ray
    busy = [each for each in model_plans if len(each.queue)]
    models = [each.model.config for each in busy]
    if names_cluster(ray) or ray.workers or any(each.managed and each.serve.gpus for each in models):
        return True
    if sum(len(each.queue) for each in busy) > _SMALL_GENERATIONS:
        return True
    # Only a study's first round is known, so it is also judged by how fast it could ever go.
    in_turn = [each for each in models if fills_the_cpu(each)]
    at_once = [each for each in models if each not in in_turn[1:]]
    if plan.has_rounds and sum(each.usual_concurrency for each in at_once) > _SMALL_CONCURRENCY:
        return True
    # Ray's workers raise their own limit on open files. The user's process keeps the one that it has.
    wanted = max(map(most_in_flight, busy), default=0)
    configs = [each.config for each in plan.config.models]
    here, on_ray = (
        sockets_for_each_model(configs, limit) or wanted
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    return here < min(wanted, on_ray)


def most_in_flight(model_plan: ModelPlan) -> int:
    return min(model_plan.model.config.usual_concurrency, len(model_plan.queue))
