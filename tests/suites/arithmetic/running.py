"""Runs a strategy against scripted or simulated replies, and grades what it makes of them."""

import pickle
import random
from dataclasses import dataclass

from providers.messages import Reply, Request
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import make_item
from suites.arithmetic.procedure import Calculation, Procedure
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.base import Generation
from tests.providers.servers import client


def item_of(x, y, *steps):
    """Each step is written as "3 * 2", for S3 * S2."""
    parsed = (Calculation(int(left), symbol, int(right)) for left, symbol, right in map(str.split, steps))
    return make_item(Procedure(tuple(parsed)), x, y, Dataset("int_1_10", "mixed", 2))


@dataclass
class Attempt:
    generation: Generation
    scores: dict
    requests: list[Request]

    @property
    def prompts(self):
        return [request.messages[-1].content for request in self.requests]

    def has(self, **expected):
        assert {name: self.scores[name] for name in expected} == expected, self.generation
        return True


class Runner:
    def __init__(self, strategy, **settings):
        self.suite = ArithmeticSuite(ArithmeticSettings(**settings))
        self.strategy = pickle.loads(pickle.dumps(self.suite.strategies()[strategy]()))
        self.rng = random.Random(7)

    def run(self, item, respond):
        requests = []

        async def ask(request):
            requests.append(request)
            return respond(request)

        try:
            self.strategy.run(item, ask).send(None)  # nothing here waits, so no event loop is needed
        except StopIteration as finished:
            return Attempt(finished.value, self.suite.grade(item, finished.value), requests)
        raise AssertionError("The strategy waited for something other than `ask`.")

    def scripted(self, item, *replies):
        left = [Reply(reply) if isinstance(reply, str) else reply for reply in replies]
        attempt = self.run(item, lambda _: left.pop(0))
        assert not left
        return attempt

    async def served(self, item, url, decoding, **endpoint):
        requests = []
        async with client(**endpoint) as model:

            async def ask(request):
                requests.append(request)
                return await model.send(url, request, decoding, 300)

            generation = await self.strategy.run(item, ask)
        return Attempt(generation, self.suite.grade(item, generation), requests)

    def simulated(self, item, **faults):
        return self.run(item, lambda request: self.suite.simulate(request, faults, self.rng))
