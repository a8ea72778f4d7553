"""The driver's loop: it hands the dispatcher each round, and keeps the workers and the servers running."""

import resource
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

from analysis.tables.display import counted
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.dispatcher import Dispatcher, ModelWork, Round
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.driver.merging import BackgroundMerger
from orchestrator.driver.placing import most_in_flight
from orchestrator.driver.progress import ModelStatus, Progress
from orchestrator.driver.signals import Interruption
from orchestrator.driver.throughput import Throughput
from orchestrator.driver.worker_config import worker_config
from orchestrator.driver.worker_pool import WorkerPool
from orchestrator.placement.interface import Actor, Lost, Placement
from orchestrator.planning.endpoints import api_key, pool_name
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.servers.manager import ServerManager
from orchestrator.servers.polling import MetricsPoller
from orchestrator.store.lease import HeldLease
from orchestrator.store.spend import SPEND, Spend, spent_so_far
from orchestrator.worker.task import sockets_for_each_model

_TICK_S = 0.25
_ANSWER_S, _LAST_FLUSH_S = 2.0, 20.0
_DISPATCHER_DEATHS = 3  # in a row, with nothing stored between
_REQUESTS_PER_WORKER, _MOST_WORKERS = 64, 32


@dataclass(frozen=True)
class SweepContext:
    plan: Plan
    lease: HeldLease
    progress: Progress
    interrupted: Interruption
    stopped: dict[str, str]  # the cause, by the label of each model that cannot go on; the others carry on
    out_of_budget: set[str] = field(default_factory=set)  # the labels of those that the budget stopped

    def record_stop(self, label: str, cause: str) -> None:
        self.stopped[label] = self.plan.config.scrub(cause)
        self.progress.say(f"{label} stopped: {cause.rstrip('.')}.")
        self.plan.record_stopped(self.stopped)

    def halted(self) -> bool:
        """Whether a signal has come. It raises if the lease was lost."""
        self.lease.check()
        return self.interrupted.is_set()


@dataclass
class _RunningRound:
    dispatcher: Actor
    model_plans: Sequence[ModelPlan]
    servers: ServerManager
    # The dispatcher's last answer.
    progress: list[ModelProgress] = field(default_factory=list)
    tokens_per_s: list[float] = field(default_factory=list)
    spent: Spend = field(default_factory=Spend)
    ended: int = 0  # generations
    told_addresses: dict[int, list[str]] = field(default_factory=dict)
    told_to_stop: set[int] = field(default_factory=set)


class Supervisor:
    def __init__(self, context: SweepContext, placement: Placement) -> None:
        self.placement = placement
        self._plan, self._stopped, self._context = context.plan, context.stopped, context
        self._say, self._interrupted = context.progress.say, context.interrupted
        self._workers = WorkerPool(
            placement, self._plan.folder, context.lease.token, self._say, self._interrupted.wake
        )
        self._workers.check_nodes()
        self._dispatcher: Actor | None = None
        self._deaths = 0
        self._token_rates: dict[int, Throughput] = defaultdict(Throughput)

    def run(self, model_plans: Sequence[ModelPlan], plan_again: Callable[[], Sequence[ModelPlan]]) -> None:
        """Runs rounds until the plan has no more. The servers stay up between them."""
        self._mention_open_files(model_plans)
        to_serve = {
            index: each.model
            for index, each in enumerate(model_plans)
            if each.model.config.managed and len(each.queue) and each.model.label not in self._stopped
        }
        with (
            closing(ServerManager(self._plan, to_serve, self.placement, self._say)) as servers,
            ThreadPoolExecutor(1) as thread,
            self._context.progress.showing(),
        ):
            merger = BackgroundMerger(self._plan, thread)
            while True:
                survived = self._run_round(model_plans, servers, merger)
                merger.wait()
                if self._interrupted.is_set() or (survived and not self._plan.advance(self._stopped)):
                    return
                model_plans = plan_again()

    def _run_round(
        self, model_plans: Sequence[ModelPlan], servers: ServerManager, merger: BackgroundMerger
    ) -> bool:
        """Gives False if the dispatcher died, so that a new one must plan from the disk."""
        self._workers.begin_round(worker_config(self._plan))
        running = None
        try:
            running = _RunningRound(self._begin_round(model_plans), model_plans, servers)
            try:
                keys = [api_key(each.model) for each in model_plans]
                with closing(MetricsPoller(keys, self._interrupted.wake)) as metrics:
                    self._supervise(running, merger, metrics)
                if self._interrupted.is_set():
                    self._drain(running)
            finally:
                running.dispatcher.call("halt")
        except Lost:
            self._dispatcher, self._deaths = None, self._deaths + 1
            if self._deaths > _DISPATCHER_DEATHS or self._interrupted.is_set():
                raise
            self._say("The dispatcher died. Requests in flight will land, and then the sweep goes on.")
            while not self._workers.wait(_TICK_S) and not self._out_of_time():
                pass
            return False
        finally:
            self._workers.wait(_LAST_FLUSH_S)
            if running:
                with suppress(Lost, TimeoutError):
                    running.dispatcher.call("end_round").result(_LAST_FLUSH_S)
        if self._ask_progress(running, _LAST_FLUSH_S):
            self._show_progress(running, last=True)
        return True

    def _begin_round(self, model_plans: Sequence[ModelPlan]) -> Actor:
        plan = self._plan
        stated = (getattr(strategy, "max_calls", None) for strategy in plan.strategies.values())
        work = Round(
            [ModelWork(each.model.config, pool_name(each.model), each.queue) for each in model_plans],
            plan.codec,
            # Batches and embeddings may have spent some since the last round.
            Budget(plan.config.run.budget.usd, spent_so_far(plan.folder), plan.folder.new_record(SPEND)),
            [calls if isinstance(calls, int) else None for calls in stated],
        )
        if self._dispatcher:
            self._dispatcher.call("begin_round", work).result()
        else:
            self._dispatcher = self.placement.actor(Dispatcher, work)
        return self._dispatcher

    def _supervise(self, running: _RunningRound, merger: BackgroundMerger, metrics: MetricsPoller) -> None:
        dispatcher, servers = running.dispatcher, running.servers
        with_work = {index for index, each in enumerate(running.model_plans) if len(each.queue)}
        # A model with work in this round may get more in the next, so its server is kept.
        kept = with_work if self._plan.has_rounds else set()
        while not self._context.halted():
            for reading in metrics.readings():
                dispatcher.call("observe", *reading)
            if progress_by_model := self._ask_progress(running):
                unfinished = {index for index, each in enumerate(progress_by_model) if not each.finished}
                servers.poll(unfinished | kept, progress_by_model)
                self._show_progress(running)
                # Those that wait for a kept server's GPUs or CPU get their turn in a later round.
                postponed = servers.waiting_their_turn() if kept - unfinished else set()
                if self._tell_of_servers(running):
                    continue
                if unfinished <= postponed:
                    return
                metrics.poll(progress_by_model)
                to_vacate = servers.idle_nodes() if self.placement.autoscales else set()
                useful = _useful_workers(running.model_plans, progress_by_model)
                self._workers.poll(dispatcher, self._plan.config.run.ray.workers, useful, to_vacate)
            merger.poll()
            self._interrupted.sleep(_TICK_S)

    def _tell_of_servers(self, running: _RunningRound) -> bool:
        """Tells the dispatcher which models cannot go on and where the rest are. Says if that was news."""
        is_news = False
        for index, each in enumerate(running.model_plans):
            cause = running.servers.failures.get(index) or self._stopped.get(each.model.label)
            if cause and index not in running.told_to_stop:
                running.told_to_stop.add(index)
                running.dispatcher.call("stop", index, cause)
                is_news = True
        for index, addresses in running.servers.addresses().items():
            if addresses != running.told_addresses.get(index):
                running.told_addresses[index] = addresses
                running.dispatcher.call("set_addresses", index, addresses)
                is_news = True
        return is_news

    def _drain(self, running: _RunningRound) -> None:
        """Lets the requests in flight land, since they are being paid for."""
        running.dispatcher.call("drain")
        told = False
        while not self._out_of_time():
            self._context.lease.check()
            if progress_by_model := self._ask_progress(running):
                self._show_progress(running)
            in_flight = sum(each.in_flight for each in progress_by_model)
            if in_flight and not told:
                told = True
                self._say(self._waiting_for(counted(in_flight, "request")))
            if self._workers.wait(_TICK_S):
                return
        self._say("The time is up. Requests that are still in flight will be sent again by a resume.")

    def _waiting_for(self, requests: str) -> str:
        if self._interrupted.unattended:
            wait = f"waiting up to {self._plan.config.run.stop_timeout:g} s"
            return f"Stopping: {wait} for {requests} in flight. A second signal stops at once."
        return f"Stopping: waiting for {requests} in flight. Press Ctrl-C again to stop at once."

    def _out_of_time(self) -> bool:
        now = time.monotonic()
        waited = now - (self._interrupted.came_at or now)
        return self._interrupted.unattended and waited > self._plan.config.run.stop_timeout

    def _ask_progress(self, running: _RunningRound, patience_s: float = _ANSWER_S) -> list[ModelProgress]:
        """Asks the dispatcher how each model is doing. Gives nothing if the answer is late."""
        answer = running.dispatcher.call(
            "progress_by_model", len(self._workers), self._context.lease.seconds_left
        )
        try:
            progress, running.spent = answer.result(patience_s)
        except TimeoutError:
            return []
        now, running.progress = time.monotonic(), list(progress)
        running.tokens_per_s = [
            0.0
            if each.finished
            else self._token_rates[index].per_second(now, each.output_tokens, restart=not each.window)
            for index, each in enumerate(running.progress)
        ]
        running.servers.record(running.progress, running.tokens_per_s)
        return running.progress

    def _show_progress(self, running: _RunningRound, last: bool = False) -> None:
        states, replicas, statuses = running.servers.states(), running.servers.replicas(), []
        for index, (each, progress) in enumerate(zip(running.model_plans, running.progress, strict=True)):
            state, tokens_per_s = states.get(index, progress.state), running.tokens_per_s[index]
            statuses.append(ModelStatus(each, progress, state, True, tokens_per_s, replicas.get(index, 0)))
            if progress.stopped and each.model.label not in self._stopped and (progress.finished or last):
                self._context.record_stop(each.model.label, progress.stopped)
                if progress.out_of_budget:
                    self._context.out_of_budget.add(each.model.label)
        if (ended := sum(progress.ok + progress.failed for progress in running.progress)) > running.ended:
            running.ended, self._deaths = ended, 0
            self._workers.made_progress()
        self._context.progress.update(statuses, running.spent, last, running.servers.gpus())

    def _mention_open_files(self, model_plans: Sequence[ModelPlan]) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        sockets = sockets_for_each_model((each.model.config for each in model_plans), limit)
        if not self.placement.is_cluster and sockets and sockets < max(map(most_in_flight, model_plans)):
            self._say(
                f"Only {limit:,} files may be open (ulimit -n), so each worker keeps at most {sockets:,} "
                "requests in flight for each model."
            )


def _useful_workers(model_plans: Sequence[ModelPlan], progress_by_model: Sequence[ModelProgress]) -> int:
    in_flight = sum(
        min(progress.left, max(progress.window, each.model.config.usual_concurrency))
        for each, progress in zip(model_plans, progress_by_model, strict=True)
    )
    return min(_MOST_WORKERS, -(-in_flight // _REQUESTS_PER_WORKER))
