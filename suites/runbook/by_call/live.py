"""A runbook in production: the team's own tools answer each call, in place of the file's world."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from providers.messages import ToolCall
from suites.base import Generation, Item
from suites.errors import InputError
from suites.runbook.arguments import well_formed
from suites.runbook.attempt import Worlds
from suites.runbook.case import RunbookCase, logged_item
from suites.runbook.judge.report import FinalReport
from suites.runbook.log import Log
from suites.runbook.reading.loading import RunbookFile
from suites.runbook.world import World
from suites.strategies.live import CallTool
from suites.workflow_language.cases import given_inputs
from suites.workflow_language.inputs import RecordInput
from suites.workflow_language.values import to_json


@dataclass(frozen=True, kw_only=True)
class LiveWorlds(Worlds):
    tools: CallTool

    async def result(self, world: World, call: ToolCall, turn: int) -> str:
        """A malformed call reaches no tool, and gets the error that it would get in a sweep."""
        arguments = well_formed(world.specs.get(call.name), call.arguments)
        if arguments is None:
            return await super().result(world, call, turn)
        result = await self.tools(call.name, json.loads(to_json(arguments)))
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)


def item_for(file: RunbookFile, inputs: Mapping[str, Any], steps: int) -> Item:
    """It has the shown inputs alone, since the tools know the rest."""
    runbook, declared = file.runbook, file.head.inputs
    for table in runbook.shown_lookups:
        if not table.is_shown_whole:
            raise InputError(
                f"The table {table.name} is too large to show whole, and only hidden inputs tell which of "
                "its rows to show. Hide it, and give it a tool."
            )
    fields = {name: declared.fields[name] for name in runbook.shown}
    shown = RecordInput(fields, tuple(name for name in declared.optional if name in fields))
    return logged_item(runbook, file.head.name, "live", given_inputs(shown, inputs), steps)


def report_in(item: Item, generation: Generation) -> dict[str, Any] | None:
    """The status and the values of the agent's last message. None if it did not get that far."""
    if Log.of(generation).out_of_calls:
        return None
    return dict(FinalReport.read(generation.response, RunbookCase.of(item).runbook).values)
