"""Finds the item that a logged call was about, from its inputs or its prompt."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from os.path import commonprefix
from pathlib import Path
from typing import Any

from suites.base import Imported, Item
from suites.errors import InputError
from suites.files.tables import Row, has_columns, read_table
from suites.grading.names import plain_key
from suites.grading.objects import objects
from suites.importing import PromptReader, SeveralItems, prompt_of, read_log
from suites.workflow import prompts
from suites.workflow.loading import Workflow
from suites.workflow_language.cases import (
    Case,
    content_id,
    node_of,
    number_columns,
    row_inputs,
    shown_date_order,
)
from suites.workflow_language.document import Node
from suites.workflow_language.grid import CaseGrid
from suites.workflow_language.procedure import all_steps
from suites.workflow_language.values import Inputs, from_json

# A prompt that ends in 12 is not the one that is shown where the text has 125 or 12.5.
_GOES_ON = re.compile(r"(?<=\w)\w|(?<=\d)[.,]\d")


class ItemFinder:
    """Inputs that the workflow lists or draws give that very item, so that a log pairs with a sweep."""

    def __init__(self, workflow: Workflow, grid: CaseGrid) -> None:
        self._workflow, self._grid = workflow, grid

    @cached_property
    def _by_inputs(self) -> dict[str, Item]:
        return {content_id(from_json(item.data["inputs"])): item for item in self._grid.items()}

    @cached_property
    def _own_prompts(self) -> "_KnownPrompts":
        template = self._workflow.head.prompting.template
        if template is None or not template.replaces_wording:
            return _KnownPrompts({})
        items = self._by_inputs.values()
        return _KnownPrompts({_words(template.fill(prompts.fields(item))): item for item in items})

    @cached_property
    def _by_bare_value(self) -> dict[str, Item]:
        """Where there is one input, a tool's template may have been given its value alone."""
        names = list(self._workflow.head.inputs.fields)
        if len(names) != 1:
            return {}
        return {_words(prompts.fields(item)[names[0]]): item for item in self._by_inputs.values()}

    def of_inputs(self, inputs: Inputs, source: str) -> Item:
        if item := self._by_inputs.get(content_id(inputs)):
            return item
        case = Case(inputs, source, content_id(inputs))
        return self._grid.item(case, self._grid.drawing.length_of(case), 0)

    def of_fields(self, fields: Mapping[str, Any]) -> Item | None:
        declared = self._workflow.head.inputs
        given = {name: fields[name] for name in declared.fields if name in fields}
        if not given.keys() >= set(declared.required) or (declared.optional and not given):
            return None
        node = node_of(given, Node(Path("the log"), 1, ""))
        return self.of_inputs(declared.read(node, "its inputs"), "a logged sample")

    def of_prompt(self, prompt: str) -> Item | None:
        """The item of a prompt that holds the workflow's own for a case, or shows the inputs as JSON."""
        if item := self._own_prompts.last_in(_words(prompt)):
            return item
        shown = list(self._shown_as_json(prompt))
        items = [each for each in shown if isinstance(each, Item)]
        if items and any(each != items[0] for each in shown):
            # What cannot be read as inputs is usually a description of their form.
            raise SeveralItems(shown, usual=items[0] if all(each == items[0] for each in items) else None)
        return items[0] if items else self._by_bare_value.get(_words(prompt))

    def _shown_as_json(self, prompt: str) -> Iterator[Item | InputError]:
        names = {plain_key(name) for name in self._workflow.head.inputs.fields}
        steps = {plain_key(step.name) for step in all_steps(self._workflow.procedure.steps)} - names
        for *_, content in objects(prompt):
            # An object that also gives a step's value is an example of a reply.
            if steps.isdisjoint(map(plain_key, content)):
                try:
                    if item := self.of_fields(content):
                        yield item
                except InputError as error:
                    yield error

    def read_generations(self, path: Path) -> Iterator[Imported]:
        declared = self._workflow.head.inputs
        names, optional = declared.required, declared.optional
        if not has_columns(path, names or optional) and has_columns(path, ["prompt", "response"]):
            reader = PromptReader(self.of_prompt, lambda: map(prompt_of, read_table(path, ["prompt"])))
            return read_log(path, partial(self._of_logged_prompt, reader))
        numbers = number_columns(declared)
        declared.require_columns(path, read_table(path, [*names, "response"], optional))
        order = shown_date_order(declared, read_table(path, [*names, "response"], optional, numbers))

        def item_of(row: Row) -> Item:
            return self.of_inputs(row_inputs(row, declared, order), f"{path}, line {row.line}")

        return read_log(path, item_of, names, optional, numbers=numbers)

    def _of_logged_prompt(self, reader: PromptReader, row: Row) -> Item:
        prompt = prompt_of(row)
        try:
            item = reader.item(prompt)
        except InputError as error:
            raise row.error(str(error)) from None
        if item is None:
            for unread in self._shown_as_json(prompt):
                raise row.error(f"in its prompt, {str(unread).partition(': ')[2]}")
            names = ", ".join(self._workflow.head.inputs.fields)
            raise row.error(f"its prompt is that of no case. Add the columns {names}.")
        return item


class _KnownPrompts:
    """Finds one of many prompts inside a longer text, without trying each of them."""

    def __init__(self, items: Mapping[str, Item]) -> None:
        self._items = items
        opening = commonprefix(list(items))  # noqa: RUF071 (these are no paths)
        self._start = re.compile(rf"(?<!\w)(?={re.escape(opening)})")
        self._lengths = sorted({len(prompt) for prompt in items}, reverse=True)

    def last_in(self, text: str) -> Item | None:
        """The last counts, since examples come first. Where one prompt holds another, the longer is meant."""
        if text in self._items or not self._items:
            return self._items.get(text)
        found, end = None, 0
        for start in (match.start() for match in self._start.finditer(text)):
            for length in self._lengths if start >= end else ():
                item = self._items.get(text[start : start + length])
                if item and not _GOES_ON.match(text, start + length):
                    found, end = item, start + length
                    break
        return found


def _words(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()
