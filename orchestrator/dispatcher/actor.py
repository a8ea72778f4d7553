"""The one place that hands out jobs and permits, so that limits and the budget hold across the cluster.

It keeps nothing that the disk does not: if it dies, the driver plans again from what is stored.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import msgpack

from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.limit_pool import LimitPool
from orchestrator.dispatcher.messages import DispatcherReply, ModelProgress, Permit, WorkerUpdate
from orchestrator.dispatcher.probe_board import Probe, ProbeBoard
from orchestrator.dispatcher.scheduler import ModelScheduler, Reservation
from orchestrator.fairness.probes import Finding
from orchestrator.planning.jobs import JobCodec, JobQueue
from orchestrator.store.spend import Spend

# Permits are granted this far ahead, each with its own delay, so that one message can carry many.
_LOOKAHEAD_S = 0.1
_IDLE_UPDATE_S = 0.25
_decode_update = msgpack.Decoder(WorkerUpdate).decode


@dataclass(frozen=True)
class ModelWork:
    config: ModelConfig
    pool: str
    queue: JobQueue


class Dispatcher:
    def __init__(
        self,
        work: Sequence[ModelWork],
        codec: JobCodec,
        budget: Budget,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._budget, self._clock = budget, clock
        pools = {
            name: LimitPool([each.config.limits for each in work if each.pool == name])
            for name in {each.pool for each in work}
        }
        self._schedulers = [
            ModelScheduler(each.config, each.queue, codec, pools[each.pool], budget) for each in work
        ]
        self._sharing = {
            pool: [scheduler for scheduler in self._schedulers if scheduler.pool is pool]
            for pool in pools.values()
        }
        self._reservations: dict[str, dict[int, Reservation]] = defaultdict(dict)
        self._dead_workers: set[str] = set()
        self._probes = ProbeBoard()
        self._workers = 1
        self._halted = False

    def exchange(self, worker: str, update: bytes) -> bytes:
        """Answers a worker's update. Both are msgpack, because Ray's pickling costs more than a request."""
        return msgpack.encode(self.reply_to(worker, _decode_update(update)))

    def reply_to(self, worker: str, update: WorkerUpdate) -> DispatcherReply:
        if worker in self._dead_workers:
            return DispatcherReply(over=True)
        now = self._clock()
        self._apply(worker, update, now)
        reply = DispatcherReply(next_update_s=_IDLE_UPDATE_S)
        if not self._halted:
            for pool, schedulers in self._sharing.items():
                reply.permits += self._permits(worker, schedulers, now)
                if any(scheduler.shares[worker].permit_requests for scheduler in schedulers) and (
                    wait := pool.next_start(now) - now
                ):
                    reply.next_update_s = min(
                        reply.next_update_s, max(wait - _LOOKAHEAD_S / 2, _LOOKAHEAD_S / 4)
                    )
            for model, scheduler in enumerate(self._schedulers):
                if jobs := scheduler.assign_jobs(worker, update.running.get(model, 0), self._workers):
                    reply.jobs[model] = jobs
            self._budget.record_ahead(now)
        reply.stopped = [model for model, scheduler in enumerate(self._schedulers) if scheduler.stopped]
        reply.over = self._halted or all(scheduler.finished for scheduler in self._schedulers)
        return reply

    def progress_by_model(self, workers: int) -> tuple[list[ModelProgress], Spend]:
        self._workers = max(1, workers)
        return [scheduler.progress(self._clock()) for scheduler in self._schedulers], self._budget.spent

    def set_addresses(self, model: int, addresses: Sequence[str]) -> None:
        self._schedulers[model].health.set_addresses(addresses)

    def stop(self, model: int, cause: str) -> None:
        self._schedulers[model].stop(cause)

    def probe_state(self, worker: str, probe: Probe, finding: Finding | None) -> Finding | bool:
        return self._probes.state(worker, probe, finding)

    def worker_died(self, worker: str) -> None:
        self._probes.worker_died(worker)
        self._dead_workers.add(worker)
        for reservation in self._reservations.pop(worker, {}).values():
            reservation.scheduler.abandon(reservation)
        for scheduler in self._schedulers:
            scheduler.worker_died(worker)

    def halt(self) -> None:
        self._halted = True

    def close(self) -> None:
        self._budget.record_exactly()

    def _apply(self, worker: str, update: WorkerUpdate, now: float) -> None:
        for model, limits in update.announced.items():
            self._schedulers[model].pool.announce(limits)
        reservations = self._reservations[worker]
        for ended in update.ended:
            reservation = reservations.pop(ended.call)
            reservation.scheduler.finish(reservation, ended, now)
        for stored in update.stored:
            self._schedulers[stored.model].stored(worker, stored)
        for model, job, cause in update.unsupported:
            self._schedulers[model].unsupported(job, cause)
        for request in update.permit_requests:
            self._schedulers[request.model].enqueue(worker, request)

    def _permits(self, worker: str, schedulers: list[ModelScheduler], now: float) -> list[Permit]:
        waiting = [scheduler for scheduler in schedulers if scheduler.shares[worker].permit_requests]
        if not waiting:
            return []
        pool, permits = schedulers[0].pool, []
        # Slots are split evenly among those waiting, so that a slow model cannot take them all.
        shares = [share for scheduler in schedulers for share in scheduler.shares.values()]
        free = pool.window - sum(share.in_flight for share in shares if not share.permit_requests)
        fair_share = -(-free // sum(bool(share.permit_requests) for share in shares))
        while (
            waiting and pool.in_flight < pool.window and (start := pool.next_start(now)) <= now + _LOOKAHEAD_S
        ):
            scheduler = waiting.pop(0)
            share = scheduler.shares[worker]
            if (
                share.permit_requests
                and share.in_flight < fair_share
                and (reserved := scheduler.reserve(share, now, start))
            ):
                permits.append(reserved[0])
                self._reservations[worker][reserved[0].call] = reserved[1]
                waiting.append(scheduler)
                # Take the models in rotation. Under a low rate limit, the first would get every permit.
                schedulers.append(schedulers.pop(schedulers.index(scheduler)))
        return permits
