"""Runs a suite's strategy against a scripted or simulated model, with no server."""

import asyncio
import json
import pickle
import random
from dataclasses import replace

from providers.messages import Reply


def converse(suite, strategy, item, answer):
    """The generation and the prompt. Strategy and item first take the form in which they reach a worker."""
    prompts = []

    async def ask(request):
        prompts.append(request.messages[-1].content)
        reply = answer(request)
        return reply if isinstance(reply, Reply) else Reply(reply)

    run = pickle.loads(pickle.dumps(suite.strategies()[strategy]())).run
    stored = replace(item, data=json.loads(json.dumps(item.data, allow_nan=False)))
    return asyncio.run(run(stored, ask)), prompts[0]


def simulated_scores(suite, strategy, item, faults):
    rng = random.Random(f"{item.dataset} {item.item_id}")
    generation, _ = converse(suite, strategy, item, lambda request: suite.simulate(request, faults, rng))
    return suite.grade(item, generation)
