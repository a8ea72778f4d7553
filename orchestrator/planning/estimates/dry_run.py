"""Runs a strategy with nothing sent, to see what it would ask."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from orchestrator.config.schema import ModelConfig
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.planning.tokens import prompt_size
from providers.messages import Reply, Request
from providers.tokens import likely_tokens
from suites.base import Generation, Item, Strategy, Suite, seeded


@dataclass(frozen=True)
class DryCall:
    request: Request
    reply: Reply | None

    @cached_property
    def prompt_tokens(self) -> int:
        return prompt_size(self.request).likely

    @cached_property
    def reply_tokens(self) -> int:
        if self.reply is None:
            return 0
        return likely_tokens(self.reply.text + "".join(call.arguments for call in self.reply.tool_calls))


class _NoReply(BaseException):
    """Not an Exception, so that a strategy's own error handling lets it pass."""


# A strategy that asks from several tasks at once may turn a missing reply into any error.
_STOPS = (_NoReply, BaseExceptionGroup, Exception)


async def flawless_calls(strategy: Strategy, item: Item, suite: Suite[Any]) -> list[DryCall]:
    """Its calls to the suite's flawless simulated model. If there is none, they end with no reply."""
    calls, _ = await play(strategy, item, lambda request: suite.simulate(request, {}, seeded(item.item_id)))
    return calls


async def opening_requests(strategy: Strategy, item: Item) -> list[Request]:
    """What it asks before it has any reply."""
    asked = []

    async def ask(request: Request) -> Reply:
        asked.append(request)
        raise _NoReply

    # As `play` with no replies, but leaner: `plan` calls it for every item of a grid.
    try:
        await strategy.run(item, ask)
    except _STOPS:
        if not asked:
            raise
    return asked


async def task_of(strategy: Strategy, item: Item, config: ModelConfig) -> str:
    """What an agent is told: all the text of the first request that a model would be sent."""
    request = with_system_prompt((await opening_requests(strategy, item))[0], config)
    return "\n\n".join(each.content for each in request.messages)


async def play(
    strategy: Strategy, item: Item, answer: Callable[[Request], Reply | None]
) -> tuple[list[DryCall], Generation | None]:
    """Its calls to `answer`, and what it made of them. It stops with None where `answer` has no reply."""
    calls = []

    async def ask(request: Request) -> Reply:
        reply = answer(request)
        calls.append(DryCall(request, reply))
        if reply is None:
            raise _NoReply
        return reply

    try:
        return calls, await strategy.run(item, ask)
    except _STOPS:
        if all(call.reply is not None for call in calls):
            raise
    return calls, None
