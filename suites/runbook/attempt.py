"""One model's attempt at a runbook, through the shared tool loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from providers.messages import Message, ToolCall
from suites.base import Ask, Generation, Growth, Item, Strategy
from suites.runbook import prompts
from suites.runbook.case import RunbookCase, most_calls
from suites.runbook.reading.programmed import RulesFile
from suites.runbook.world import World
from suites.strategies.tool_loop import ToolLoop

_MESSAGE_BYTES = 150  # around a result: its role and the call's id, which may be long


@dataclass(frozen=True)
class Worlds:
    """Starts each attempt's world. It can be pickled."""

    max_calls: int | None = None
    rules: RulesFile | None = None

    def start(self, item: Item) -> World:
        return RunbookCase.of(item).start(self.max_calls, self.rules.make() if self.rules else None)

    async def result(self, world: World, call: ToolCall, turn: int) -> str:
        return world.call(call.name, call.arguments, turn).result or ""

    def most_turns(self, item: Item) -> int:
        return most_calls(item, self.max_calls) + 1


def make(worlds: Worlds, result_bytes: int) -> Strategy:
    # Calls that are sent together lengthen the prompts sooner, which at most doubles their sum.
    growth = Growth(each_turn=2 * (result_bytes + _MESSAGE_BYTES))
    identity = {"prompt": prompts.WORDING, "suite.max_calls": worlds.max_calls}
    return Strategy(partial(attempt, worlds), identity, worlds.most_turns, growth)


async def attempt(worlds: Worlds, item: Item, ask: Ask) -> Generation:
    world = worlds.start(item)
    loop = ToolLoop(ask, max_calls=world.most_calls)

    async def run(calls: Sequence[ToolCall]) -> list[str]:
        return [await worlds.result(world, each, len(loop.replies)) for each in calls]

    await loop.converse([Message("user", prompts.task(RunbookCase.of(item)))], world.tools, run)
    log = msgspec.structs.replace(world.log(), out_of_calls=loop.limit_reached)
    return replace(Generation.of(loop.replies[-1]), notes=log.notes())
