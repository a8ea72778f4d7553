"""The driver's loop while Ray is up: workers, servers, merging and progress."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from orchestrator.cluster.nodes import on_node
from orchestrator.cluster.session import RaySession
from orchestrator.dispatcher.actor import Dispatcher, ModelWork
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.driver.progress import ModelStatus, Progress
from orchestrator.driver.worker_pool import WorkerPool, WorkersFailed
from orchestrator.planning.endpoints import endpoint_of, pool_name
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.servers.manager import ServerManager
from orchestrator.store import shards
from orchestrator.store.folder import StorageError
from orchestrator.store.lease import Lease
from orchestrator.store.merge import merge_small_files
from orchestrator.store.scores import ScoreCache
from orchestrator.store.spend import Spend, SpendLog, spent_so_far
from orchestrator.worker.config import ModelTarget, WorkerConfig
from providers.client import Client

_TICK_S = 0.25
_MERGE_EVERY_S = 5.0
_LAST_FLUSH_S = 20.0
_DISPATCHER_DEATHS = 3  # in a row, with nothing stored between
_REQUESTS_PER_WORKER, _MOST_WORKERS = 64, 32
_Dispatcher = ray.remote(num_cpus=0)(Dispatcher)


@dataclass(frozen=True)
class SweepContext:
    lease: Lease
    session: RaySession
    progress: Progress
    interrupted: threading.Event


class Supervisor:
    """Models that cannot go on end up in `stopped`, with the cause; the others carry on."""

    def __init__(self, plan: Plan, stopped: dict[str, str], context: SweepContext) -> None:
        self._plan, self._stopped, self._context = plan, stopped, context
        self._say = context.progress.say
        self._workers = WorkerPool(_worker_config(plan), context.lease, context.session, self._say)
        self._merger = ThreadPoolExecutor(1)
        self._merging: Future[None] | None = None
        self._merge_due = 0.0
        self._ended = self._deaths = 0

    def run(self, model_plans: Sequence[ModelPlan]) -> None:
        self._workers.check_nodes()
        to_serve = {
            index: model_plan.model
            for index, model_plan in enumerate(model_plans)
            if model_plan.model.config.managed
            and len(model_plan.queue)
            and model_plan.model.label not in self._stopped
        }
        servers = ServerManager(self._plan, to_serve, self._context.session, self._say)
        try:
            with self._merger, self._context.progress.showing():
                while not self._run_dispatcher(model_plans, servers):
                    self._finish_merging()
                    model_plans = self._plan.model_plans()
        except RayError as error:
            if isinstance(error, RayTaskError) and isinstance(error.cause, StorageError):
                raise error.cause from None
            # Slurm signals every process, Ray's too.
            if not self._context.interrupted.is_set():
                raise WorkersFailed(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
        finally:
            with suppress(RayError):
                servers.close()

    def _run_dispatcher(self, model_plans: Sequence[ModelPlan], servers: ServerManager) -> bool:
        """False if the dispatcher died, and another round must plan from the disk."""
        dispatcher, interrupted = self._start_dispatcher(model_plans), self._context.interrupted
        self._ended = 0
        try:
            try:
                self._supervise(dispatcher, model_plans, servers)
            finally:
                dispatcher.halt.remote()
        except RayActorError:
            self._deaths += 1
            if self._deaths > _DISPATCHER_DEATHS or interrupted.is_set():
                raise
            self._say("The dispatcher died. Requests in flight will land, and then the sweep goes on.")
            while not self._workers.wait(_TICK_S) and not interrupted.is_set():
                pass
            return interrupted.is_set()
        finally:
            with suppress(RayError):
                self._workers.wait(_LAST_FLUSH_S)
                ray.get(dispatcher.close.remote(), timeout=_LAST_FLUSH_S)
        progress_by_model, spent = ray.get(dispatcher.progress_by_model.remote(0), timeout=_LAST_FLUSH_S)
        self._show(model_plans, servers, progress_by_model, spent, last=True)
        return True

    def _supervise(self, dispatcher: Any, model_plans: Sequence[ModelPlan], servers: ServerManager) -> None:
        sent: Mapping[int, list[str]] = {}
        told: set[int] = set()
        useful = min(_MOST_WORKERS, -(-_most_in_flight(model_plans) // _REQUESTS_PER_WORKER))
        done = [False] * len(model_plans)
        while not self._context.interrupted.is_set():
            servers.poll(done)
            for index, model_plan in enumerate(model_plans):
                if index not in told and (
                    cause := servers.failures.get(index) or self._stopped.get(model_plan.model.label)
                ):
                    told.add(index)
                    dispatcher.stop.remote(index, cause)
            for index, addresses in servers.addresses().items():
                if addresses != sent.get(index, []):
                    dispatcher.set_addresses.remote(index, addresses)
            sent = servers.addresses()
            self._workers.poll(dispatcher, self._plan.config.run.ray.workers, useful)
            self._merge_in_background()
            with suppress(GetTimeoutError):
                progress_by_model, spent = ray.get(
                    dispatcher.progress_by_model.remote(len(self._workers)), timeout=2
                )
                self._show(model_plans, servers, progress_by_model, spent)
                done = [progress.finished for progress in progress_by_model]
            if all(done):
                return
            self._context.interrupted.wait(_TICK_S)

    def _start_dispatcher(self, model_plans: Sequence[ModelPlan]) -> Any:
        folder = self._plan.folder
        budget = Budget(self._plan.config.run.budget.usd, spent_so_far(folder), SpendLog(folder).record)
        work = [
            ModelWork(model_plan.model.config, pool_name(model_plan.model), model_plan.queue)
            for model_plan in model_plans
        ]
        beside_us = on_node(ray.get_runtime_context().get_node_id(), soft=True)
        return _Dispatcher.options(scheduling_strategy=beside_us).remote(work, self._plan.codec, budget)

    def _show(
        self,
        model_plans: Sequence[ModelPlan],
        servers: ServerManager,
        progress_by_model: list[ModelProgress],
        spent: Spend,
        last: bool = False,
    ) -> None:
        states, statuses = servers.states(), []
        for index, (model_plan, progress) in enumerate(zip(model_plans, progress_by_model, strict=True)):
            label = model_plan.model.label
            statuses.append(
                ModelStatus(label, model_plan.stored, progress, states.get(index, progress.state))
            )
            if progress.stopped and label not in self._stopped and (progress.finished or last):
                self._stopped[label] = self._plan.config.scrub(progress.stopped)
                self._say(f"{label} stopped: {progress.stopped.rstrip('.')}.")
                self._plan.run.manifest.stopped = dict(self._stopped)
                self._plan.run.manifest.save(self._plan.folder)
        if (ended := sum(progress.ok + progress.failed for progress in progress_by_model)) > self._ended:
            self._ended, self._deaths = ended, 0
            self._workers.made_progress()
        self._context.progress.update(statuses, spent, last)

    def _merge_in_background(self) -> None:
        if time.monotonic() >= self._merge_due and (self._merging is None or self._merging.done()):
            self._finish_merging()
            self._merge_due = time.monotonic() + _MERGE_EVERY_S
            self._merging = self._merger.submit(self._merge)

    def _merge(self) -> None:
        # Merging can wait for a disk that is briefly away; the workers stop the sweep if it stays so.
        with suppress(StorageError):
            for subfolder in (shards.WORKING, ScoreCache(self._plan.config.suite).subfolder):
                merge_small_files(self._plan.folder, subfolder)

    def _finish_merging(self) -> None:
        if self._merging:
            self._merging.result()


def _worker_config(plan: Plan) -> WorkerConfig:
    config = plan.config
    return WorkerConfig(
        folder=plan.folder,
        suite=config.suite,
        items=plan.items,
        strategies=list(plan.strategies.items()),
        targets=[
            ModelTarget(
                each.label,
                each.config,
                partial(Client, endpoint_of(each)),
                plan.served_models.get(each.label),
            )
            for each in config.models
        ],
        scrub=config.scrub,
        score=config.run.score,
        stop_loops=config.run.savers.stop_loops,
    )


def _most_in_flight(model_plans: Sequence[ModelPlan]) -> int:
    return sum(
        min(model_plan.model.config.limits.concurrency, len(model_plan.queue)) for model_plan in model_plans
    )
