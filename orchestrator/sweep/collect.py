"""The driver's loop while Ray is up: workers, servers, merging and progress."""

import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from orchestrator.limits.budget import Budget
from orchestrator.store import shards
from orchestrator.store.folder import StorageError
from orchestrator.store.lease import Lease
from orchestrator.store.ledger import Ledger, Spend, spent_so_far
from orchestrator.store.merge import merge_small_files
from orchestrator.store.scores import ScoreSheet
from orchestrator.sweep.brief import Brief, Target, endpoint_of
from orchestrator.sweep.crew import Crew, CrewFailed, on_node
from orchestrator.sweep.dispatcher import Assignment, Dispatcher
from orchestrator.sweep.fleet import Fleet
from orchestrator.sweep.plan import Plan, Share
from orchestrator.sweep.preflight import api_key, pool_name
from orchestrator.sweep.progress import Line, Progress
from orchestrator.sweep.ray_session import RaySession
from orchestrator.sweep.wire import Standing

_TICK_S = 0.25
_MERGE_EVERY_S = 5.0
_LAST_FLUSH_S = 20.0
_DISPATCHER_DEATHS = 3  # in a row, with nothing stored between
_REQUESTS_PER_WORKER, _MOST_WORKERS = 64, 32
_Dispatcher = ray.remote(num_cpus=0)(Dispatcher)


@dataclass(frozen=True)
class Surroundings:
    lease: Lease
    session: RaySession
    progress: Progress
    interrupted: threading.Event


class Collection:
    """Models that cannot go on end up in `stopped`, with the cause; the others carry on."""

    def __init__(self, plan: Plan, stopped: dict[str, str], around: Surroundings) -> None:
        self._plan, self._stopped, self._around = plan, stopped, around
        self._say = around.progress.say
        self._crew = Crew(_brief(plan), around.lease, around.session, self._say)
        self._merger = ThreadPoolExecutor(1)
        self._merging: Future[None] | None = None
        self._merge_due = 0.0
        self._ended = self._deaths = 0

    def run(self, shares: Sequence[Share]) -> None:
        self._crew.check_nodes()
        to_serve = {
            index: share.model
            for index, share in enumerate(shares)
            if share.model.config.managed and len(share.queue) and share.model.label not in self._stopped
        }
        fleet = Fleet(self._plan, to_serve, self._around.session, self._say)
        try:
            with self._merger, self._around.progress.showing():
                while not self._round(shares, fleet):
                    self._finish_merging()
                    shares = self._plan.shares()
        except RayError as error:
            if isinstance(error, RayTaskError) and isinstance(error.cause, StorageError):
                raise error.cause from None
            # Slurm signals every process, Ray's too.
            if not self._around.interrupted.is_set():
                raise CrewFailed(f"Ray failed: {str(error).strip().splitlines()[-1]}") from None
        finally:
            with suppress(RayError):
                fleet.close()

    def _round(self, shares: Sequence[Share], fleet: Fleet) -> bool:
        """False if the dispatcher died, and another round must plan from the disk."""
        dispatcher, interrupted = self._dispatcher(shares), self._around.interrupted
        self._ended = 0
        try:
            try:
                self._drive(dispatcher, shares, fleet)
            finally:
                dispatcher.halt.remote()
        except RayActorError:
            self._deaths += 1
            if self._deaths > _DISPATCHER_DEATHS or interrupted.is_set():
                raise
            self._say("The dispatcher died. Requests in flight will land, and then the sweep goes on.")
            while not self._crew.wait(_TICK_S) and not interrupted.is_set():
                pass
            return interrupted.is_set()
        finally:
            with suppress(RayError):
                self._crew.wait(_LAST_FLUSH_S)
                ray.get(dispatcher.close.remote(), timeout=_LAST_FLUSH_S)
        standings, spent = ray.get(dispatcher.standings.remote(0), timeout=_LAST_FLUSH_S)
        self._show(shares, fleet, standings, spent, last=True)
        return True

    def _drive(self, dispatcher: Any, shares: Sequence[Share], fleet: Fleet) -> None:
        sent: Mapping[int, list[str]] = {}
        told: set[int] = set()
        useful = min(_MOST_WORKERS, -(-_most_in_flight(shares) // _REQUESTS_PER_WORKER))
        done = [False] * len(shares)
        while not self._around.interrupted.is_set():
            fleet.tend(done)
            for index, share in enumerate(shares):
                if index not in told and (
                    cause := fleet.failures.get(index) or self._stopped.get(share.model.label)
                ):
                    told.add(index)
                    dispatcher.stop.remote(index, cause)
            for index, addresses in fleet.addresses().items():
                if addresses != sent.get(index, []):
                    dispatcher.set_addresses.remote(index, addresses)
            sent = fleet.addresses()
            self._crew.tend(dispatcher, self._plan.config.run.ray.workers, useful)
            self._merge_in_background()
            with suppress(GetTimeoutError):
                standings, spent = ray.get(dispatcher.standings.remote(len(self._crew)), timeout=2)
                self._show(shares, fleet, standings, spent)
                done = [standing.finished for standing in standings]
            if all(done):
                return
            self._around.interrupted.wait(_TICK_S)

    def _dispatcher(self, shares: Sequence[Share]) -> Any:
        folder = self._plan.folder
        budget = Budget(self._plan.config.run.budget.usd, spent_so_far(folder), Ledger(folder).record)
        assignments = [
            Assignment(share.model.config, pool_name(share.model), share.queue) for share in shares
        ]
        beside_us = on_node(ray.get_runtime_context().get_node_id(), soft=True)
        return _Dispatcher.options(scheduling_strategy=beside_us).remote(
            assignments, self._plan.codec, budget
        )

    def _show(
        self,
        shares: Sequence[Share],
        fleet: Fleet,
        standings: list[Standing],
        spent: Spend,
        last: bool = False,
    ) -> None:
        states, lines = fleet.states(), []
        for index, (share, standing) in enumerate(zip(shares, standings, strict=True)):
            label = share.model.label
            lines.append(Line(label, share.stored, standing, states.get(index, standing.state)))
            if standing.stopped and label not in self._stopped and (standing.finished or last):
                self._stopped[label] = self._plan.config.scrub(standing.stopped)
                self._say(f"{label} stopped: {standing.stopped.rstrip('.')}.")
                self._plan.run.manifest.stopped = dict(self._stopped)
                self._plan.run.manifest.save(self._plan.folder)
        if (ended := sum(standing.ok + standing.failed for standing in standings)) > self._ended:
            self._ended, self._deaths = ended, 0
            self._crew.made_progress()
        self._around.progress.update(lines, spent, last)

    def _merge_in_background(self) -> None:
        if time.monotonic() >= self._merge_due and (self._merging is None or self._merging.done()):
            self._finish_merging()
            self._merge_due = time.monotonic() + _MERGE_EVERY_S
            self._merging = self._merger.submit(self._merge)

    def _merge(self) -> None:
        # Merging can wait for a disk that is briefly away; the workers stop the sweep if it stays so.
        with suppress(StorageError):
            for subfolder in (shards.WORKING, ScoreSheet(self._plan.config.suite).subfolder):
                merge_small_files(self._plan.folder, subfolder)

    def _finish_merging(self) -> None:
        if self._merging:
            self._merging.result()


def _brief(plan: Plan) -> Brief:
    config = plan.config
    return Brief(
        folder=plan.folder,
        suite=config.suite,
        items=plan.items,
        strategies=list(plan.strategies.items()),
        targets=[
            Target(each.label, each.config, endpoint_of(each.config, api_key(each))) for each in config.models
        ],
        scrub=config.scrub,
        score=config.run.score,
        stop_loops=config.run.savers.stop_loops,
    )


def _most_in_flight(shares: Sequence[Share]) -> int:
    return sum(min(share.model.config.limits.concurrency, len(share.queue)) for share in shares)
