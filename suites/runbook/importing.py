"""Makes an item and a log of a conversation from elsewhere, which shows none of the hidden inputs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from suites.acting import AGENT_CRASHED, AGENT_ENDED, LoggedConversation
from suites.base import Generation, Imported, Item, digest, seeded
from suites.errors import InputError
from suites.grading.objects import objects
from suites.importing import IMPORTED
from suites.runbook import prompts
from suites.runbook.arguments import parsed
from suites.runbook.case import RunbookCase, logged_item
from suites.runbook.log import Call, Log
from suites.runbook.reading.loading import RunbookFile
from suites.runbook.runbook import all_calls
from suites.workflow_language.cases import content_id, node_of
from suites.workflow_language.document import Node
from suites.workflow_language.inputs import SimpleInput
from suites.workflow_language.values import Value, shown

_TAKEN_ON_TRUST = (
    "the log shows neither {0} nor what the user asked, so the agent's own first use of it was believed. "
    "Log {0} beside the conversation."
)


class ConversationFinder:
    """A conversation about one of the suite's own cases gets that very item, and so pairs with a sweep."""

    def __init__(self, file: RunbookFile | None, items: Callable[[], Iterable[Item]]) -> None:
        self._file, self._items = file, items

    def imported(self, conversation: LoggedConversation, error: str | None) -> Imported:
        calls = (
            Call(each.name, each.arguments, each.result, each.failed, each.turn)
            for each in conversation.calls
        )
        log = Log(tuple(calls), lacks_message=conversation.message is None)
        finish = AGENT_CRASHED if error else AGENT_ENDED
        generation = Generation(conversation.message or "", finish_reason=finish, notes=log.notes())
        item, warning = self._item(conversation)
        verdict = RunbookCase.of(item).verdict(generation)
        # As in a sweep, a crash is a failed request unless a wrong action came first.
        if verdict.correct or verdict.wrong_call:
            error = None
        if verdict.unjudged and not error:
            warning = "they cannot be judged, and so count as wrong. stepsweep view says what each lacks."
        return Imported(item, generation, IMPORTED, error=error, warning=warning)

    def _item(self, conversation: LoggedConversation) -> tuple[Item, str | None]:
        file, asked = self._file, "\n\n".join(conversation.asked)
        if file is None:
            return self._generated_item(asked), None
        inputs, trusted = _shown_inputs(file, conversation)
        name = key = content_id(inputs)
        if not inputs or len(inputs) < len(file.runbook.shown):
            name = digest(key, conversation.name)
        item_of = partial(logged_item, file.runbook, file.head.name, f"logged-{name}")
        item = item_of(inputs)
        # No case is drawn otherwise, so a runbook that only judges logs need not say what its tools return.
        may_be_ours = file.cases.listed or asked == prompts.task(RunbookCase.of(item))
        if may_be_ours and len(self._by_shown[key]) == 1:
            item = self._by_shown[key][0]
        elif not conversation.calls:
            # To do nothing is wrong whatever the inputs were, so any will do for those that are not known.
            likely = item_of(_any_inputs(file) | inputs)
            item = likely if RunbookCase.of(likely).verdict(Generation("")).mistake else item
        return item, _TAKEN_ON_TRUST.format(trusted) if trusted else None

    def _generated_item(self, asked: str) -> Item:
        item = self._by_task.get(asked) or next(
            (own for task, own in self._by_task.items() if task in asked), None
        )
        if item is None:
            raise InputError(
                "it is about none of the generated runbooks. Give your own with suite.path=FILE, or else the "
                "suite.* settings that it was made with."
            )
        return item

    @cached_property
    def _by_shown(self) -> defaultdict[str, list[Item]]:
        found = defaultdict(list)
        for item in self._items():
            found[content_id(RunbookCase.of(item).shown)].append(item)
        return found

    @cached_property
    def _by_task(self) -> dict[str, Item]:
        return {prompts.task(RunbookCase.of(item)): item for item in self._items()}


def _shown_inputs(file: RunbookFile, conversation: LoggedConversation) -> tuple[dict[str, Value], str | None]:
    """Those that can be found, and the name of any that nothing but the agent's own call shows."""
    stated = [conversation.fields, *(each for text in conversation.asked for *_, each in objects(text))]
    inputs, trusted = {}, None
    for name in file.runbook.shown:
        if given := [each[name] for each in stated if each.get(name) is not None]:
            inputs[name] = _read(file, name, given[0])
            continue
        for value in _used_as(file, name, conversation):
            if not conversation.asked or _is_mentioned(value, conversation.asked):
                with suppress(InputError):
                    inputs[name] = _read(file, name, value)
                    trusted = trusted if conversation.asked else name
                    break
    return inputs, trusted


def _read(file: RunbookFile, name: str, value: Any) -> Value:
    declared = file.head.inputs.fields[name]
    if isinstance(declared, SimpleInput):  # its range is for drawing cases, and real ones may lie outside it
        declared = SimpleInput(declared.kind)
    return declared.read(node_of(value, Node(Path("the log"), 1, "")), name)


def _used_as(file: RunbookFile, name: str, conversation: LoggedConversation) -> Iterator[Value]:
    """The values that the agent gave where a step passes this input on unchanged."""
    places = {
        (step.tool, key)
        for step in all_calls(file.runbook.steps)
        for key, source in step.arguments
        if source == name
    }
    for call in conversation.calls:
        if isinstance(given := parsed(call.arguments or ""), Mapping):
            yield from (value for key, value in given.items() if (call.name, key) in places)


def _is_mentioned(value: Value, texts: Iterable[str]) -> bool:
    if not isinstance(value, str | Decimal):
        return False
    pattern = re.compile(rf"(?<![^\W_]){re.escape(shown(value))}(?![^\W_])", re.IGNORECASE)
    return any(pattern.search(text) for text in texts)


def _any_inputs(file: RunbookFile) -> dict[str, Value]:
    inputs = file.cases.listed[0].inputs if file.cases.listed else file.head.inputs.draw(seeded())
    return {name: inputs[name] for name in file.runbook.shown if name in inputs}
