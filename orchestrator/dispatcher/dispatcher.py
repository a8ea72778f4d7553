"""The one place that hands out jobs and permits, so that limits and the budget hold across the cluster.

It keeps no result that the disk does not: if it dies, the driver plans again from what is stored.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import msgpack

from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.admission import Admission
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.check_board import Check, CheckBoard
from orchestrator.dispatcher.limit_pool import LimitPool
from orchestrator.dispatcher.messages import DispatcherReply, ModelProgress, Permit, WorkerUpdate
from orchestrator.dispatcher.scheduler import KnownModel, ModelScheduler, Reservation
from orchestrator.dispatcher.window import ServerLoad
from orchestrator.planning.jobs import JobCodec, JobQueue
from orchestrator.reply_validation.feature_checks import Finding
from orchestrator.store.spend import Spend

# Permits are granted this far ahead, each with its own delay, so that one message can carry many.
_LOOKAHEAD_S = 0.1
_IDLE_UPDATE_S = 0.25
# A model whose next request is further off than this leaves its slots to the others in its pool.
_PAUSED_S = 1.0
# With no request for this long, the admitted conversations may be waiting for one that is not.
_STALLED_S = 5.0
_decode_update = msgpack.Decoder(WorkerUpdate).decode


@dataclass(frozen=True)
class ModelWork:
    config: ModelConfig
    pool: str
    queue: JobQueue


@dataclass(frozen=True)
class Round:
    """The work that is known at one time. Every round of a command has the same models, in the same order."""

    work: Sequence[ModelWork]
    codec: JobCodec
    budget: Budget
    max_calls: Sequence[int | None]  # of each strategy, for one generation, where that is known


class Dispatcher:
    """Lasts for a whole command, so what it learns of limits, health and features holds in every round."""

    def __init__(self, first: Round, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._pools = {
            name: LimitPool([each.config for each in first.work if each.pool == name])
            for name in {each.pool for each in first.work}
        }
        self._models = [
            KnownModel(index, each.config, self._pools[each.pool].limits_of(each.config.model))
            for index, each in enumerate(first.work)
        ]
        self._checks = CheckBoard()
        self._reservations: dict[str, dict[int, Reservation]] = defaultdict(dict)
        self._embedding_holds: dict[str, list[float]] = defaultdict(list)
        self._dead_workers: set[str] = set()
        self._dismissed: set[str] = set()
        self._workers = 1
        self._lease_ends = math.inf  # by the wall clock, which goes on while a laptop sleeps
        self.begin_round(first)

    def begin_round(self, work: Round) -> None:
        self._budget = work.budget
        self._admission = Admission(work.budget, work.max_calls)
        self._schedulers = [
            ModelScheduler(model, each.queue, work.codec, self._admission)
            for model, each in zip(self._models, work.work, strict=True)
        ]
        self._sharing = [
            [scheduler for scheduler in self._schedulers if scheduler.limits.pool is pool]
            for pool in self._pools.values()
        ]
        self._draining = self._halted = False
        self._last_busy = self._clock()

    def end_round(self) -> None:
        """Takes back whatever the round's workers still hold, and records what was spent."""
        for worker in list(self._reservations):
            self.worker_died(worker)
        self._budget.record_exactly()

    def exchange(self, worker: str, update: bytes) -> bytes:
        """Answers a worker's update. Both are msgpack, because Ray's pickling costs more than a request."""
        return msgpack.encode(self.reply_to(worker, _decode_update(update)))

    def reply_to(self, worker: str, update: WorkerUpdate) -> DispatcherReply:
        if worker in self._dead_workers:
            return DispatcherReply(over=True)
        now = self._clock()
        self._apply(worker, update, now)
        reply = DispatcherReply(
            next_update_s=_IDLE_UPDATE_S, draining=self._draining, deaths=len(self._dead_workers)
        )
        if not self._draining and time.time() < self._lease_ends:
            self._admit(worker, now)
            for schedulers in self._sharing:
                reply.permits += self._permits(worker, schedulers, now, update.sockets or math.inf)
            for model, scheduler in enumerate(self._schedulers):
                is_waiting = scheduler.shares[worker].permit_requests
                if is_waiting and (wait := scheduler.limits.next_start(now) - now):
                    in_time_s = max(wait - _LOOKAHEAD_S / 2, _LOOKAHEAD_S / 4)
                    reply.next_update_s = min(reply.next_update_s, in_time_s)
                if worker not in self._dismissed and (jobs := scheduler.assign_jobs(worker, self._workers)):
                    reply.jobs[model] = jobs
            self._budget.record_ahead(now)
        for model, scheduler in enumerate(self._schedulers):
            if scheduler.stopped:
                reply.stopped.append(model)
            reply.stopped_strategies += [(model, strategy) for strategy in scheduler.stopped_strategies]
        reply.over = self._halted or all(scheduler.finished for scheduler in self._schedulers)
        if worker in self._dismissed and not any(each.shares[worker].running for each in self._schedulers):
            reply.over = True
        return reply

    def progress_by_model(self, workers: int, lease_s: float = math.inf) -> tuple[list[ModelProgress], Spend]:
        """No permit is granted after `lease_s` more seconds, when another sweep may take the run over."""
        self._workers, self._lease_ends = max(1, workers), time.time() + lease_s
        return [scheduler.progress(self._clock()) for scheduler in self._schedulers], self._budget.spent

    def set_addresses(self, model: int, addresses: Sequence[str]) -> None:
        self._schedulers[model].health.set_addresses(addresses)

    def observe(self, address: str, load: ServerLoad | None, timed_out: bool = False) -> None:
        """Takes a reading of a server's metrics, or None where they could not be read."""
        there = [each for model in self._models for each in model.health.replicas if each.address == address]
        in_flight = sum(replica.in_flight for replica in there)
        for replica in there:
            if replica.window and timed_out:
                replica.window.observe_silence()
            elif replica.window:
                replica.window.observe(load, replica.in_flight, in_flight)

    def dismiss(self, worker: str) -> None:
        """Gives it no more jobs, and ends it once it has finished those that it has."""
        self._dismissed.add(worker)

    def stop(self, model: int, cause: str) -> None:
        self._schedulers[model].stop(cause)

    def check_state(self, worker: str, check: Check, finding: Finding | None) -> Finding | bool:
        return self._checks.state(worker, check, finding)

    def hold_for_embeddings(self, worker: str, most: float) -> bool:
        """If it is False, ask again later."""
        if self._draining or worker in self._dead_workers or time.time() >= self._lease_ends:
            return False
        if not self._budget.hold(most):
            for scheduler in self._schedulers:
                if not self._budget.holds and not scheduler.finished:
                    scheduler.run_out_of_budget("an embedding")
            return False
        self._embedding_holds[worker].append(most)
        self._budget.record_ahead(self._clock())
        return True

    def settle_embeddings(self, worker: str, most: float, cost: float | None) -> None:
        if most in self._embedding_holds[worker]:
            self._embedding_holds[worker].remove(most)
            self._budget.settle(most, cost)

    def worker_died(self, worker: str) -> None:
        self._checks.worker_died(worker)
        self._dead_workers.add(worker)
        for most in self._embedding_holds.pop(worker, ()):
            self._budget.settle(most, None)
        for reservation in self._reservations.pop(worker, {}).values():
            reservation.scheduler.abandon(reservation, self._clock())
        for scheduler in self._schedulers:
            scheduler.worker_died(worker)

    def drain(self) -> None:
        """Grants nothing more. Each worker ends once its requests have landed."""
        self._draining = True

    def halt(self) -> None:
        """Workers give up their requests in flight."""
        self._draining = self._halted = True

    def _apply(self, worker: str, update: WorkerUpdate, now: float) -> None:
        schedulers, reservations = self._schedulers, self._reservations[worker]
        for model, limits in update.announced.items():
            schedulers[model].limits.announce(limits)
        for ended in update.ended:
            reservation = reservations.pop(ended.call)
            reservation.scheduler.finish(reservation, ended, now)
        for request in update.permit_requests:
            schedulers[request.model].enqueue(worker, request)
        for ended_job in update.ended_jobs:
            schedulers[ended_job.model].job_ended(worker, ended_job)
        for model, job in update.written:
            schedulers[model].shares[worker].written.add(job)
        for stored in update.stored:
            schedulers[stored.model].stored(worker, stored)

    def _admit(self, worker: str, now: float) -> None:
        if self._budget.holds or any(each.has_requests for each in self._schedulers):
            self._last_busy = now
        waiting = [each for each in self._schedulers if each.shares[worker].unadmitted]
        if not waiting:
            return
        admitted = self._admission.admitted()
        if now - self._last_busy > _STALLED_S:
            admitted.add((waiting[0].model, next(iter(waiting[0].shares[worker].unadmitted))))
        for scheduler in waiting:
            if scheduler.admit(worker, admitted):
                self._last_busy = now

    def _permits(
        self, worker: str, schedulers: list[ModelScheduler], now: float, sockets: float
    ) -> list[Permit]:
        ready = [each for each in schedulers if each.limits.own_next_start(now) < now + _PAUSED_S]
        waiting = [scheduler for scheduler in ready if scheduler.shares[worker].permit_requests]
        if not waiting:
            return []
        pool, permits = schedulers[0].limits.pool, []
        # Slots are split evenly among those waiting, so that a slow model cannot take them all.
        of_pool = min(_even_share(ready, pool.concurrency - pool.in_flight), sockets)
        fair_shares = {each: min(of_pool, _even_share([each], each.free_slots)) for each in waiting}
        while waiting:
            scheduler = waiting.pop(0)
            share = scheduler.shares[worker]
            if (
                share.permit_requests
                and share.in_flight < fair_shares[scheduler]
                and scheduler.limits.has_slot
                and not self._keeps_slot_from(worker, scheduler)
                and (start := scheduler.limits.next_start(now)) <= now + _LOOKAHEAD_S
                and (reserved := scheduler.reserve(share, now, start))
            ):
                permits.append(reserved[0])
                self._reservations[worker][reserved[0].call] = reserved[1]
                waiting.append(scheduler)
                # Take the models in rotation. Under a low rate limit, the first would get every permit.
                schedulers.append(schedulers.pop(schedulers.index(scheduler)))
        return permits

    def _keeps_slot_from(self, worker: str, scheduler: ModelScheduler) -> bool:
        """Whether the last free slot is kept for a dismissed worker, which the others would starve."""
        if not self._dismissed or worker in self._dismissed or scheduler.free_slots > 1:
            return False
        leaving = (share for name, share in scheduler.shares.items() if name in self._dismissed)
        return any(share.permit_requests and not share.in_flight for share in leaving)


def _even_share(schedulers: Sequence[ModelScheduler], free: int) -> int:
    """Gives the most that each worker which asks for a permit may have in flight for one model."""
    asking = [share for each in schedulers for share in each.shares.values() if share.permit_requests]
    return -(-(free + sum(share.in_flight for share in asking)) // len(asking))
