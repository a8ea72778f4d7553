"""The real dispatcher and server manager, with modelled nodes, servers and a worker, on a turned clock."""

import heapq
import itertools
import random
from collections import Counter, deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

from orchestrator.config.resolve import Model
from orchestrator.config.schema import Limits, ModelConfig, RayConfig, Serve
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.dispatcher import Dispatcher, ModelWork, Round
from orchestrator.dispatcher.messages import CallResult, EndedJob, PermitRequest, StoredJob, WorkerUpdate
from orchestrator.dispatcher.window import ServerLoad
from orchestrator.placement.interface import Actor, Lost, Node
from orchestrator.planning.jobs import JobCodec, JobQueue
from orchestrator.servers.manager import ServerManager
from orchestrator.servers.process import ServerFailed, Started
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import pool_records
from orchestrator.store.spend import Spend
from providers.failures import Failure
from suites.arithmetic.suite import ArithmeticSuite

TOKENS_PER_S = 50  # of one request that has a slot


@dataclass
class Kind:
    """A model, and how its servers behave."""

    items: int
    reply_s: float = 60.0
    gpus: int = 1
    slots: int = 8
    start_s: float = 60.0
    spread: float = 0.3
    serve: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)

    @property
    def gpu_seconds(self):
        return self.gpus * self.items * self.reply_s / self.slots


class Server(Actor):
    def __init__(self, world, config, node):
        self.world, self.config, self.node = world, config, node
        self.model = int(config.model.removeprefix("sim-"))
        self.kind, self.address = world.kinds[self.model], f"http://{len(world.servers)}"
        taken = {device for each in world.alive if each.node == node for device in each.devices}
        free = [str(device) for device in range(world.sizes[node]) if str(device) not in taken]
        assert len(free) >= self.kind.gpus, "placed where there is no room"
        self.devices = free[: self.kind.gpus]
        self.running, self.queue, self.pending = set(), deque(), Future()
        self.launched, self.stopped, self.is_lost = world.now, None, False

    def call(self, method, *_):
        result = Future()
        if self.is_lost:
            result.set_exception(Lost())
        elif method == "placed":
            result.set_result(self.devices)
        elif method == "stop":
            self.world.thrown_away += len(self.running) + len(self.queue)
            result.set_result(f"the log of {self.address}")
        else:
            self.pending = result
            if method == "start":
                self.world.later(self.kind.start_s, self._come_up)
        return result

    def kill(self):
        self.stopped = self.world.now

    def break_off(self):
        for call in [*self.running, *self.queue]:
            self.world.end(call, Failure.BROKEN_REPLY)
        self.running, self.queue = set(), deque()

    def take(self, call):
        self.queue.append(call)
        self._fill()

    def _come_up(self):
        if self.pending.done():
            return
        if self.node in self.world.broken:
            self.pending.set_exception(ServerFailed("CUDA error"))
        else:
            self.pending.set_result(Started(self.address, "1", "abc", {}, {}))

    def _fill(self):
        while self.queue and len(self.running) < self.kind.slots:
            self.running.add(call := self.queue.popleft())
            sigma = self.kind.spread
            took = self.kind.reply_s * self.world.rng.lognormvariate(-(sigma**2) / 2, sigma)
            self.world.later(took, self._reply, call, round(took * TOKENS_PER_S))

    def _reply(self, call, tokens):
        if call in self.running:
            self.running.remove(call)
            self.world.end(call, None, tokens)
            self._fill()


class PoolWorld:
    """It is also the placement."""

    is_cluster, autoscales, home = True, False, None

    def __init__(self, folder, kinds, nodes, tick=5.0, cap=None):
        self.kinds, self.tick, self.now, self.rng = kinds, tick, 1.0, random.Random(0)
        self.sizes = {f"node{at}": gpus for at, gpus in enumerate(nodes)}
        self.servers, self.broken, self.said, self.asked = [], set(), [], []
        self.sent, self.done, self.thrown_away = Counter(), Counter(), 0
        self._events, self._numbers, self._calls = [], itertools.count(), {}
        self._update, self._told, self._read_at = WorkerUpdate(), {}, {}
        configs = [_config(index, kind) for index, kind in enumerate(kinds)]
        work = [
            ModelWork(config, config.model, JobQueue(np.arange(kind.items)))
            for config, kind in zip(configs, kinds, strict=True)
        ]
        first = Round(work, JobCodec(10**6, 1), Budget(None, Spend(), print), [1])
        self.dispatcher, self.folder = Dispatcher(first, lambda: self.now), Folder.at(str(folder))
        config = SimpleNamespace(run=SimpleNamespace(ray=RayConfig(gpus=cap)), suite=SUITE, scrub=str)
        plan = SimpleNamespace(
            config=config, folder=self.folder, has_rounds=False, record_server=lambda *_: None
        )
        models = {index: Model(each.model, each.model, each) for index, each in enumerate(configs)}
        self.manager = ServerManager(plan, models, self, self.said.append, lambda: self.now)

    @property
    def alive(self):
        return [each for each in self.servers if each.stopped is None]

    def nodes(self):
        return {name: Node(name, 1, gpus, "H100") for name, gpus in self.sizes.items()}

    def free_gpus(self):
        return dict(self.sizes)

    def ask_for_gpus(self, held, more):
        self.asked.append((list(held), list(more)))

    def server(self, _kind, config, *_, gpus, node):
        self.servers.append(Server(self, config, node))
        return self.servers[-1]

    def lose(self, node):
        del self.sizes[node]
        for server in [each for each in self.alive if each.node == node]:
            server.is_lost = True
            server.break_off()
            server.pending.set_exception(Lost())

    def later(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._numbers), action, arguments))

    def end(self, call, failure, tokens=None):
        model, job = self._calls.pop(call)
        self._update.ended.append(CallResult(call, 1, tokens, failure))
        if failure:
            self._want(model, job)
        else:
            self._update.ended_jobs.append(EndedJob(model, job, ok=True))
            self._update.stored.append(StoredJob(model, job, True, None))
            self.done[model] += 1

    def run(self, seconds=10**6):
        """Turns the clock until the work is over or that time has passed."""
        end = self.now + seconds
        while self.now < end and self._turn():
            then = self.now + self.tick
            while self._events and self._events[0][0] <= then:
                self.now, _, action, arguments = heapq.heappop(self._events)
                action(*arguments)
            self.now = then
        return self

    def records(self):
        self.manager.close()
        return pool_records(self.folder)[0].replicas

    def _turn(self):
        progress = self.dispatcher.progress_by_model(1)[0]
        unfinished = {index for index, each in enumerate(progress) if not each.finished}
        self.manager.record(progress, [0.0] * len(progress))
        self.manager.poll(unfinished, progress)
        for model, cause in self.manager.failures.items():
            self.dispatcher.stop(model, cause)
        for model, addresses in self.manager.addresses().items():
            if addresses != self._told.get(model):
                self._told[model] = addresses
                self.dispatcher.set_addresses(model, addresses)
        by_address = {each.address: each for each in self.servers}
        for address, state in (pair for each in progress for pair in each.replicas.items()):
            if self.now - self._read_at.get(address, -100) >= state.read_every_s:
                self._read_at[address], server = self.now, by_address[address]
                self.dispatcher.observe(address, ServerLoad(len(server.running), len(server.queue), 0.5))
        for _ in range(2):
            update, self._update = self._update, WorkerUpdate()
            reply = self.dispatcher.reply_to("worker", update)
            for permit in reply.permits:
                self.sent[self._calls[permit.call]] += 1
                by_address[permit.address].take(permit.call)
            for model, jobs in reply.jobs.items():
                for job in jobs:
                    self._want(model, job)
        return bool(unfinished)

    def _want(self, model, job):
        self._calls[call := next(self._numbers)] = model, job
        self._update.permit_requests.append(PermitRequest(call, model, 1, 1, 1, False, job))


def _config(index, kind):
    serve = Serve("serve {model}", kind.gpus, **kind.serve)
    return ModelConfig(f"sim-{index}", f"sim-{index}", serve=serve, limits=Limits(**kind.limits))


SUITE = ArithmeticSuite(ArithmeticSuite.settings_type())
