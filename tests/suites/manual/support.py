"""A small manual with cases, and models that play their part in a strategy."""

import asyncio
import json
import pickle
import random

from providers.messages import Reply, ToolCall
from suites.manual.settings import ManualSettings
from suites.manual.suite import ManualSuite

MARKDOWN = """\
# Chapter 1: General

## 1.1 How to use this manual

Find the offence in Chapter 2, then apply [acceptance](#31-acceptance-of-responsibility).

# Chapter 2: Offences

## 2.1 Burglary

The base level is 12. If a weapon was carried, apply §2.2 instead. Then see 3.1.

| Loss | Increase |
| --- | --- |
| over $5,000 | add 1 |

## 2.2 Armed robbery

1. The base level is 20.
2. Section 3.1 applies, but 18 U.S.C. § 2.1 and §9.9 do not.

# Chapter 3: Adjustments

## 3.1 Acceptance of responsibility

Subtract 2 if the défendant pleaded guilty.
"""
CASES = """\
id,input,answer,sections
a,"Burglary of a shop.
Pleaded guilty.",10,2.1; 3.1
b,Armed robbery.,20,2.2
"""


def suite_of(folder, cases=CASES, manual=MARKDOWN, embedder=None, **settings):
    (folder / "manual.md").write_text(manual, encoding="utf-8")
    if isinstance(cases, str):
        (folder / "cases.csv").write_text(cases, encoding="utf-8")
        cases = folder / "cases.csv"
    return ManualSuite(ManualSettings(manual=folder / "manual.md", cases=cases, **settings), embedder)


def calls(*wanted):
    """A reply that calls tools, each given as a name and its arguments."""
    made = (
        ToolCall(f"call{at}", name, arguments if isinstance(arguments, str) else json.dumps(arguments))
        for at, (name, arguments) in enumerate(wanted)
    )
    return Reply("", tool_calls=tuple(made))


def opens(section, **more):
    return calls(("open_section", {"section": section, **more}))


def play(suite, strategy, *replies):
    """Runs the first case against these replies, as a worker would. Gives its scores, requests and notes."""
    run = pickle.loads(pickle.dumps(suite.strategies()[strategy]())).run
    requests = []

    async def ask(request):
        requests.append(request)
        reply = replies[len(requests) - 1]
        return Reply(reply) if isinstance(reply, str) else reply

    item = next(suite.items())
    generation = asyncio.run(run(item, ask))
    assert len(requests) == len(replies)
    return suite.grade(item, generation), requests, json.loads(json.dumps(generation.notes))


def rehearse(suite, strategy, **faults):
    """The scores of a simulated model on every item."""
    run = suite.strategies()[strategy]().run
    rng = random.Random(0)

    async def ask(request):
        return suite.simulate(request, faults, rng)

    async def every_item():
        return [suite.grade(item, await run(item, ask)) for item in suite.items()]

    return asyncio.run(every_item())
