"""Runs a suite against a scripted or simulated model: one strategy alone, or the whole command."""

import asyncio
import json
import pickle
import random
from dataclasses import replace

from providers.messages import Reply
from tests.orchestrator.harness import models, reply, scripted, stepsweep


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


def scripted_sweep(folder, answer, *overrides):
    """Sweeps into `folder`/run against a server that replies to each prompt with `answer(prompt)`."""

    async def script(body, _request):
        return reply(answer(body["messages"][-1]["content"]))

    with scripted(script) as server:
        stepsweep(*overrides, *models(server, "scripted"), "out=run", "report=false", cwd=folder)


def exported(folder):
    stepsweep("export", "run", "rows.jsonl", cwd=folder)
    return [json.loads(line) for line in (folder / "rows.jsonl").read_text(encoding="utf-8").splitlines()]
