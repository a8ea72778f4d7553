"""Divides a sweep between batches and live requests, and waits for the batches."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from orchestrator.batch.replay import generation_ids
from orchestrator.batch.runner import BatchRunner
from orchestrator.config.resolve import Model
from orchestrator.driver.engine import Engine
from orchestrator.driver.progress import ModelStatus
from orchestrator.driver.worker_config import worker_config
from orchestrator.planning.jobs import JobQueue
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.store.batches import BatchRecord, waiting_batches

_TICK_S = 0.25


def batch_obstacle(model: Model, plan: Plan, has_waiting: bool) -> str | None:
    """Why this model cannot send or collect batches."""
    if plan.has_rounds and model.config.batch:
        return (
            f"this command chooses each request from earlier replies, so {model.key('batch')} must be false"
        )
    if model.config.managed and has_waiting:
        return f"it has batches waiting, and {model.key('base_url')} is not set"
    if model.config.managed and model.config.batch:
        return f"{model.key('batch')} needs the base_url of a hosted service, and this server is managed"
    return None


def run_with_batches(model_plans: Sequence[ModelPlan], engine: Engine) -> None:
    """Runs the batches, and the live requests beside them."""
    context = engine.context
    plan, stopped, progress, halted = context.plan, context.stopped, context.progress, context.halted
    live, batched = _split(plan, model_plans, waiting_batches(plan.folder))
    batched = [each for each in batched if each.model.label not in stopped]
    live_jobs = sum(len(each.queue) for each in live if each.model.label not in stopped)
    runner = BatchRunner(plan, batched, worker_config(plan), progress.say, halted)

    def statuses() -> list[ModelStatus]:
        found = ((each, runner.progress.get(each.model.label)) for each in batched)
        return [ModelStatus(each, now, now.state, False) for each, now in found if now]

    with runner.running(live_jobs):
        if not runner.wait(0) and waiting_batches(plan.folder):
            progress.say("You may stop this with Ctrl-C. The batches go on, and a resume collects them.")
        if live_jobs and not halted():
            in_batches = {each.model.label for each in batched if each.model.config.batch}
            with progress.overriding(lambda: [each for each in statuses() if each.label in in_batches]):
                engine.run(live, lambda: _live_plans(plan))
        runner.live_jobs = 0
        with progress.showing():
            while not runner.wait(_TICK_S):
                progress.update(statuses(), runner.spent)
            progress.update(statuses(), runner.spent, last=True)
    # These were short of the money that batches held, or had generations that waited for one.
    again = set(context.out_of_budget)
    again |= {each.model.label for each in batched if not each.model.config.batch} - stopped.keys()
    for label in again:
        stopped.pop(label, None)
    for label, model in runner.progress.items():
        if model.stopped:
            context.record_stop(label, model.stopped)
    again -= stopped.keys()
    plan.record_stopped(stopped)
    live = _live_plans(plan, again) if again and not halted() else []
    if any(len(each.queue) for each in live):
        engine.run(live, lambda: _live_plans(plan, again))


def _live_plans(plan: Plan, only: Collection[str] | None = None) -> list[ModelPlan]:
    # In this order, a batch that is collected meanwhile is seen in one place or the other.
    waiting = waiting_batches(plan.folder)
    live, _ = _split(plan, plan.model_plans(), waiting)
    return [each if only is None or each.model.label in only else _with_jobs(each, []) for each in live]


def _split(
    plan: Plan, model_plans: Sequence[ModelPlan], waiting: Sequence[BatchRecord]
) -> tuple[list[ModelPlan], list[ModelPlan]]:
    """The live part of every model, and the part in batches of each model that has one."""
    live, batched = [], []
    for model_plan in model_plans:
        model = model_plan.model
        sent = {
            line.call.generation_id for each in waiting if each.model == model.label for line in each.lines
        }
        if not sent and not (model.config.batch and len(model_plan.queue)):
            live.append(model_plan)
        elif model.config.batch or plan.config.run.savers.precision:
            # Early stopping takes a model's results in order, so its queue cannot be divided.
            live.append(_with_jobs(model_plan, []))
            batched.append(model_plan)
        else:
            jobs = model_plan.queue.take(len(model_plan.queue))
            generations = generation_ids(worker_config(plan), model.label, jobs)
            is_sent = {job: each in sent for job, each in zip(jobs, generations, strict=True)}
            live.append(_with_jobs(model_plan, [job for job in jobs if not is_sent[job]]))
            batched.append(_with_jobs(model_plan, [job for job in jobs if is_sent[job]]))
    return live, batched


def _with_jobs(model_plan: ModelPlan, jobs: Sequence[int]) -> ModelPlan:
    return replace(model_plan, queue=JobQueue(np.array(jobs, np.int64)))
