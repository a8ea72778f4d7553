"""The driver's loop while Ray is up: workers, servers, merging and progress."""

import operator
import resource
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from orchestrator.cluster.nodes import on_node
from orchestrator.cluster.session import RaySession
from orchestrator.dispatcher.actor import Dispatcher, ModelWork
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.driver.progress import ModelStatus, Progress
from orchestrator.driver.signals import Interruption
from orchestrator.driver.worker_config import worker_config
from orchestrator.driver.worker_pool import WorkerPool, WorkersFailed
from orchestrator.planning.endpoints import pool_name
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.servers.manager import WAITING_FOR_GPUS, ServerManager
from orchestrator.store import shards
from orchestrator.store.calls import merge_calls
from orchestrator.store.folder import StorageError
from orchestrator.store.lease import HeldLease
from orchestrator.store.merge import merge_small_files
from orchestrator.store.scores import ScoreCache
from orchestrator.store.spend import Spend, SpendLog, spent_so_far
from orchestrator.worker.task import sockets_for_each_model

_TICK_S = 0.25
_MERGE_EVERY_S = 5.0
_LAST_FLUSH_S = 20.0
_DISPATCHER_DEATHS = 3  # in a row, with nothing stored between
_REQUESTS_PER_WORKER, _MOST_WORKERS = 64, 32
_Dispatcher = ray.remote(num_cpus=0)(Dispatcher)


@dataclass(frozen=True)
class SweepContext:
    lease: HeldLease
    session: RaySession
    progress: Progress
    interrupted: Interruption


class Supervisor:
    """Models that cannot go on end up in `stopped`, with the cause; the others carry on."""

    def __init__(self, plan: Plan, stopped: dict[str, str], context: SweepContext) -> None:
        self._plan, self._stopped, self._context = plan, stopped, context
        self._say = context.progress.say
        self._worker_config = worker_config(plan)
        self._workers = WorkerPool(self._worker_config, context.lease, context.session, self._say)
        self._merger = ThreadPoolExecutor(1)
        self._merging: Future[None] | None = None
        self._merge_due = 0.0
        self._ended = self._deaths = 0

    def run(self, model_plans: Sequence[ModelPlan], plan_again: Callable[[], Sequence[ModelPlan]]) -> None:
        self._workers.check_nodes()
        self._mention_open_files(model_plans)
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
                while not self._run_dispatcher(model_plans, servers) or self._advance():
                    self._finish_merging()
                    model_plans = plan_again()
        except RayError as error:
            if isinstance(error, RayTaskError) and isinstance(error.cause, StorageError):
                raise error.cause from None
            # Slurm signals every process, Ray's too.
            if not self._context.interrupted.is_set():
                raise WorkersFailed(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
        finally:
            with suppress(RayError):
                servers.close()

    def _mention_open_files(self, model_plans: Sequence[ModelPlan]) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        sockets = sockets_for_each_model(self._worker_config, limit)
        if self._context.session.embedded and sockets and sockets < max(map(_most_in_flight, model_plans)):
            self._say(
                f"Only {limit:,} files may be open (ulimit -n), so each worker keeps at most {sockets:,} "
                "requests in flight for each model."
            )

    def _advance(self) -> bool:
        """Whether the plan has a further round. The servers stay up for it."""
        if self._context.interrupted.is_set() or not self._plan.has_rounds:
            return False
        self._finish_merging()
        if not self._plan.advance(self._stopped):
            return False
        self._workers.reconfigure(worker_config(self._plan))
        return True

    def _run_dispatcher(self, model_plans: Sequence[ModelPlan], servers: ServerManager) -> bool:
        """False if the dispatcher died, and a new one must plan from the disk."""
        model_plans = self._plan.with_grades(model_plans)
        dispatcher, interrupted = self._start_dispatcher(model_plans), self._context.interrupted
        self._ended = 0
        try:
            try:
                self._supervise(dispatcher, model_plans, servers)
                if interrupted.is_set():
                    self._drain(dispatcher, model_plans, servers)
            finally:
                dispatcher.halt.remote()
        except RayActorError:
            self._deaths += 1
            if self._deaths > _DISPATCHER_DEATHS or interrupted.is_set():
                raise
            self._say("The dispatcher died. Requests in flight will land, and then the sweep goes on.")
            while not self._workers.wait(_TICK_S) and not self._out_of_time():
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
        useful = min(_MOST_WORKERS, -(-sum(map(_most_in_flight, model_plans)) // _REQUESTS_PER_WORKER))
        done = [False] * len(model_plans)
        # A model with work in this round may get more in the next, so its server is kept.
        kept = [self._plan.has_rounds and len(model_plan.queue) > 0 for model_plan in model_plans]
        while not self._context.interrupted.is_set():
            self._context.lease.check()
            servers.poll([ended and not keep for ended, keep in zip(done, kept, strict=True)])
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
                    dispatcher.progress_by_model.remote(len(self._workers), self._context.lease.seconds_left),
                    timeout=2,
                )
                self._show(model_plans, servers, progress_by_model, spent)
                done = [progress.finished for progress in progress_by_model]
            # Those that wait for the GPUs of a kept server get their turn in a later round.
            holds_gpus = any(map(operator.and_, done, kept))
            waiting = {index for index, state in servers.states().items() if state == WAITING_FOR_GPUS}
            if all(ended or (holds_gpus and index in waiting) for index, ended in enumerate(done)):
                return
            self._context.interrupted.wait(_TICK_S)

    def _drain(self, dispatcher: Any, model_plans: Sequence[ModelPlan], servers: ServerManager) -> None:
        """Lets the requests in flight land, since they are being paid for."""
        dispatcher.drain.remote()
        told = False
        while not self._out_of_time():
            self._context.lease.check()
            with suppress(GetTimeoutError):
                progress_by_model, spent = ray.get(dispatcher.progress_by_model.remote(0), timeout=2)
                if not told and (in_flight := sum(progress.in_flight for progress in progress_by_model)):
                    told = True
                    self._say(self._waiting_for(in_flight))
                self._show(model_plans, servers, progress_by_model, spent)
            if self._workers.wait(_TICK_S):
                return
        self._say("The time is up. Requests that are still in flight will be sent again by a resume.")

    def _waiting_for(self, in_flight: int) -> str:
        requests = f"{in_flight:,} request{'s' * (in_flight > 1)} in flight"
        if self._context.interrupted.unattended:
            seconds = self._plan.config.run.stop_timeout
            return f"Stopping: waiting up to {seconds:g} s for {requests}. A second signal stops at once."
        return f"Stopping: waiting for {requests}. Press Ctrl-C again to stop at once."

    def _out_of_time(self) -> bool:
        interrupted, now = self._context.interrupted, time.monotonic()
        waited = now - (interrupted.came_at or now)
        return interrupted.unattended and waited > self._plan.config.run.stop_timeout

    def _start_dispatcher(self, model_plans: Sequence[ModelPlan]) -> Any:
        folder = self._plan.folder
        budget = Budget(self._plan.config.run.budget.usd, spent_so_far(folder), SpendLog(folder).record)
        work = [
            ModelWork(model_plan.model.config, pool_name(model_plan.model), model_plan.queue)
            for model_plan in model_plans
        ]
        beside_us = on_node(ray.get_runtime_context().get_node_id(), soft=True)
        stated = (getattr(strategy, "max_calls", None) for strategy in self._plan.strategies.values())
        max_calls = [calls if isinstance(calls, int) else None for calls in stated]
        placed = _Dispatcher.options(scheduling_strategy=beside_us)
        return placed.remote(work, self._plan.codec, budget, max_calls=max_calls)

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
            statuses.append(ModelStatus(model_plan, progress, states.get(index, progress.state)))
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
            merge_calls(self._plan.folder)

    def _finish_merging(self) -> None:
        if self._merging:
            self._merging.result()


def _most_in_flight(model_plan: ModelPlan) -> int:
    return min(model_plan.model.config.limits.concurrency, len(model_plan.queue))
