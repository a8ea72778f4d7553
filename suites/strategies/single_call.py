"""Asks once, and takes the reply as the generation."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from providers.messages import Request
from suites.base import Ask, Generation, Item, Strategy
from suites.measures import Scalar

Notes = Mapping[str, Any] | None


def single_call(
    prompt: Callable[[Item], str], identity: Mapping[str, Scalar], notes: Notes = None
) -> Strategy:
    """The strategy that sends `prompt(item)`. It goes to the workers, so `prompt` must be picklable."""
    return Strategy(partial(_run, prompt, notes), identity, max_calls=1)


async def ask_once(ask: Ask, prompt: str, notes: Notes = None) -> Generation:
    reply = await ask(Request.of(prompt))
    return Generation(reply.text, reply.reasoning, reply.finish_reason, notes)


async def _run(prompt: Callable[[Item], str], notes: Notes, item: Item, ask: Ask) -> Generation:
    return await ask_once(ask, prompt(item), notes)
