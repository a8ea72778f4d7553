"""The one place that hands out jobs and permits, so that limits and the budget hold across the cluster.

It keeps nothing that the disk does not: if it dies, the driver plans again from what is stored.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import msgpack

from orchestrator.config.schema import ModelConfig
from orchestrator.limits.budget import Budget
from orchestrator.limits.pool import Pool
from orchestrator.store.ledger import Spend
from orchestrator.sweep.jobs import JobCodec, JobQueue
from orchestrator.sweep.model_desk import Booking, ModelDesk
from orchestrator.sweep.wire import Orders, Permit, Report, Standing

# Permits are booked this far ahead, each with its own delay, so that pacing does not need a message each.
_HORIZON_S = 0.1
_IDLE_REPORT_S = 0.25
_decode_report = msgpack.Decoder(Report).decode


@dataclass(frozen=True)
class Assignment:
    config: ModelConfig
    pool: str
    queue: JobQueue


class Dispatcher:
    def __init__(
        self,
        assignments: Sequence[Assignment],
        codec: JobCodec,
        budget: Budget,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._budget, self._clock = budget, clock
        pools = {
            name: Pool([each.config.limits for each in assignments if each.pool == name])
            for name in {each.pool for each in assignments}
        }
        self._desks = [
            ModelDesk(each.config, each.queue, codec, pools[each.pool], budget) for each in assignments
        ]
        self._sharing = {pool: [desk for desk in self._desks if desk.pool is pool] for pool in pools.values()}
        self._bookings: dict[str, dict[int, Booking]] = defaultdict(dict)
        self._lost: set[str] = set()
        self._workers = 1
        self._halted = False

    def exchange(self, worker: str, report: bytes) -> bytes:
        """Messages travel packed, since Ray's own pickling would cost more than the requests do."""
        return msgpack.encode(self.orders_for(worker, _decode_report(report)))

    def orders_for(self, worker: str, report: Report) -> Orders:
        if worker in self._lost:
            return Orders(over=True)
        now = self._clock()
        self._hear(worker, report, now)
        orders = Orders(next_report_s=_IDLE_REPORT_S)
        if not self._halted:
            for pool, desks in self._sharing.items():
                orders.permits += self._permits(worker, desks, now)
                if any(desk.lanes[worker].wants for desk in desks) and (wait := pool.next_start(now) - now):
                    orders.next_report_s = min(
                        orders.next_report_s, max(wait - _HORIZON_S / 2, _HORIZON_S / 4)
                    )
            for model, desk in enumerate(self._desks):
                if jobs := desk.deal(worker, report.running.get(model, 0), self._workers):
                    orders.jobs[model] = jobs
            self._budget.record_ahead(now)
        orders.stopped = [model for model, desk in enumerate(self._desks) if desk.stopped]
        orders.over = self._halted or all(desk.finished for desk in self._desks)
        return orders

    def standings(self, workers: int) -> tuple[list[Standing], Spend]:
        self._workers = max(1, workers)
        return [desk.standing(self._clock()) for desk in self._desks], self._budget.spent

    def set_addresses(self, model: int, addresses: Sequence[str]) -> None:
        self._desks[model].health.set_addresses(addresses)

    def stop(self, model: int, cause: str) -> None:
        self._desks[model].stop(cause)

    def lose(self, worker: str) -> None:
        self._lost.add(worker)
        for booking in self._bookings.pop(worker, {}).values():
            booking.desk.abandon(booking)
        for desk in self._desks:
            desk.lose(worker)

    def halt(self) -> None:
        self._halted = True

    def close(self) -> None:
        self._budget.record_exactly()

    def _hear(self, worker: str, report: Report, now: float) -> None:
        for model, limits in report.announced.items():
            self._desks[model].pool.announce(limits)
        bookings = self._bookings[worker]
        for ended in report.ended:
            booking = bookings.pop(ended.call)
            booking.desk.end(booking, ended, now)
        for stored in report.stored:
            self._desks[stored.model].stored(worker, stored)
        for model, job, cause in report.unsupported:
            self._desks[model].unsupported(job, cause)
        for want in report.wants:
            self._desks[want.model].want(worker, want)

    def _permits(self, worker: str, desks: list[ModelDesk], now: float) -> list[Permit]:
        waiting = [desk for desk in desks if desk.lanes[worker].wants]
        if not waiting:
            return []
        pool, permits = desks[0].pool, []
        # Each lane that wants slots gets an even share, so a slow model cannot take the pool's whole window.
        lanes = [lane for desk in desks for lane in desk.lanes.values()]
        free = pool.window - sum(lane.in_flight for lane in lanes if not lane.wants)
        share = -(-free // sum(bool(lane.wants) for lane in lanes))
        while (
            waiting and pool.in_flight < pool.window and (start := pool.next_start(now)) <= now + _HORIZON_S
        ):
            desk = waiting.pop(0)
            lane = desk.lanes[worker]
            if lane.wants and lane.in_flight < share and (booked := desk.book(lane, now, start)):
                permits.append(booked[0])
                self._bookings[worker][booked[0].call] = booked[1]
                waiting.append(desk)
                # The next message starts with another model, or a slow pace would favour the first.
                desks.append(desks.pop(desks.index(desk)))
        return permits
