"""The real dispatcher against modelled servers and workers, on a clock that the test turns."""

import heapq
import itertools
import math
from collections import Counter, deque

import numpy as np

from orchestrator.config.schema import Limits, ModelConfig, Price
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.dispatcher import Dispatcher, ModelWork, Round
from orchestrator.dispatcher.messages import CallResult, EndedJob, PermitRequest, StoredJob, WorkerUpdate
from orchestrator.planning.jobs import JobCodec, JobQueue
from orchestrator.store.spend import Spend
from providers.failures import Failure

TICK = 0.02
INPUT, CAP, OUTPUT = 100, 1000, 200


class Bucket:
    def __init__(self, rate, burst_s=1.0, retry_after=None):
        self.rate, self.burst_s, self.retry_after = rate, burst_s, retry_after
        self.level, self.at = rate * burst_s, 0.0

    def __call__(self, now, _address):
        self.level = min(max(1, self.rate * self.burst_s), self.level + (now - self.at) * self.rate)
        self.at = now
        if self.level < 1:
            return Failure.THROTTLED, self.retry_after
        self.level -= 1
        return None, None


class SlidingWindow:
    def __init__(self, rate, seconds=1.0, retry_after=None):
        self.rate, self.seconds, self.retry_after = rate, seconds, retry_after
        self.recent = deque()

    def __call__(self, now, _address):
        while self.recent and self.recent[0] <= now - self.seconds:
            self.recent.popleft()
        if len(self.recent) >= self.rate * self.seconds:
            wait = math.ceil(self.recent[0] + self.seconds - now)
            return Failure.THROTTLED, wait if self.retry_after else None
        self.recent.append(now)
        return None, None


def healthy(_now, _address):
    return None, None


def model(base_url="http://a", price=None, **limits):
    return ModelConfig(base_url, base_url=base_url, limits=Limits(**limits), price=price or Price())


class World:
    def __init__(self, models, server=healthy, jobs=10**5, workers=2, latency=0.1, pools=None, budget=None):
        self.now, self.server, self.models = 1.0, server, models
        self.latency = latency if isinstance(latency, list) else [latency] * len(models)
        self.records = []
        self.budget = Budget(budget, Spend(), self.records.append)
        self.jobs, self.pools = jobs, pools or [str(index) for index in range(len(models))]
        self.dispatcher = Dispatcher(self._round(), lambda: self.now)
        for address in (address for each in models for address in each.addresses):
            self.dispatcher.observe(address, None)
        self.dispatcher.progress_by_model(workers)
        self._start_workers(map(str, range(workers)))
        self.calls, self.events, self.numbers = {}, [], itertools.count()
        self.sent = []  # time, model, address, failure
        self.done = Counter()
        self.in_flight = self.peak = 0

    def run(self, seconds):
        """Returns the requests sent in that time."""
        first, end = len(self.sent), self.now + seconds
        while self.now < end:
            for worker in list(self.reports):
                self._exchange(worker)
            self.now += TICK
            while self.events and self.events[0][0] <= self.now:
                at, _, action, arguments = heapq.heappop(self.events)
                action(at, *arguments)
        return self.sent[first:]

    def next_round(self):
        """Ends the round and its workers, and begins another of the same size."""
        self.dispatcher.end_round()
        self.dispatcher.begin_round(self._round())
        self._start_workers([f"{worker}+" for worker in self.reports])

    def kill(self, worker):
        del self.reports[worker]
        self.dispatcher.worker_died(worker)

    def progress_by_model(self):
        return self.dispatcher.progress_by_model(len(self.reports))[0]

    def _round(self):
        pooled = zip(self.models, self.pools, strict=True)
        work = [ModelWork(config, pool, JobQueue(np.arange(self.jobs))) for config, pool in pooled]
        return Round(work, JobCodec(self.jobs, 1), self.budget, [None])

    def _start_workers(self, names):
        self.reports = {name: WorkerUpdate() for name in names}

    def _exchange(self, worker):
        report, self.reports[worker] = self.reports[worker], WorkerUpdate()
        reply = self.dispatcher.reply_to(worker, report)
        for permit in reply.permits:
            self._later(self.now + permit.delay, self._arrive, worker, permit)
        for index, jobs in reply.jobs.items():
            for job in jobs:
                self._want(worker, index, job, first=True)

    def _want(self, worker, index, job, first):
        call = next(self.numbers)
        self.calls[call] = index, job, first
        self.reports[worker].permit_requests.append(PermitRequest(call, index, INPUT, 2 * INPUT, CAP, False))

    def _later(self, at, action, *arguments):
        heapq.heappush(self.events, (at, next(self.numbers), action, arguments))

    def _arrive(self, at, worker, permit):
        index = self.calls[permit.call][0]
        failure, retry_after = self.server(at, permit.address)
        self.sent.append((at, index, permit.address, failure))
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        self._later(
            at + (0.005 if failure else self.latency[index]),
            self._end,
            worker,
            permit.call,
            failure,
            retry_after,
        )

    def _end(self, _at, worker, call, failure, retry_after):
        self.in_flight -= 1
        index, job, first = self.calls.pop(call)
        if (report := self.reports.get(worker)) is None:
            return
        tokens = (None, None) if failure else (INPUT, OUTPUT)
        cost = None if failure else self.models[index].price.of(*tokens)
        said = f"it said {failure}"
        report.ended.append(CallResult(call, *tokens, failure, said, retry_after, first, cost_usd=cost))
        if failure and failure.retryable:
            self._want(worker, index, job, first=False)
        else:
            report.stored.append(StoredJob(index, job, not failure, None))
            report.ended_jobs.append(EndedJob(index, job, ok=not failure))
            self.done[index, job] += not failure


def use_and_refusals(sent, allowed):
    refused = sum(failure is not None for *_, failure in sent)
    return (len(sent) - refused) / allowed, refused / len(sent)
