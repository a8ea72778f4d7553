"""Finds the item that a logged call was about, from its inputs or its prompt."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from suites.base import Imported, Item
from suites.custom import prompts
from suites.custom.cases import content_id, node_of, number_columns, row_inputs, shown_date_order
from suites.custom.document import Node
from suites.custom.items import Inputs, unlisted_item, workflow_items
from suites.custom.json_replies import objects
from suites.custom.settings import CustomSettings
from suites.custom.values import from_json
from suites.custom.workflow import Workflow
from suites.errors import InputError
from suites.files.tables import has_columns, read_table
from suites.importing import LOG_COLUMNS, imported_row, prompt_of


class ItemFinder:
    """Inputs that the workflow lists or draws give that very item, so that a log pairs with a sweep."""

    def __init__(self, workflow: Workflow, settings: CustomSettings) -> None:
        self._workflow, self._settings = workflow, settings

    @cached_property
    def _by_inputs(self) -> dict[str, Item]:
        items = workflow_items(self._workflow, self._settings)
        return {content_id(from_json(item.data["inputs"])): item for item in items}

    @cached_property
    def _by_own_prompt(self) -> dict[str, Item]:
        template = self._workflow.prompting.template
        if template is None or not template.replaces_wording:
            return {}
        return {_words(template.fill(prompts.fields(item))): item for item in self._by_inputs.values()}

    def of_inputs(self, inputs: Inputs, source: str) -> Item:
        return self._by_inputs.get(content_id(inputs)) or unlisted_item(self._workflow, inputs, source)

    def of_fields(self, fields: Mapping[str, Any]) -> Item | None:
        declared = self._workflow.inputs
        if not declared.fields.keys() <= fields.keys():
            return None
        node = node_of({name: fields[name] for name in declared.fields}, Node(Path("the log"), 1, ""))
        return self.of_inputs(declared.read(node, "its inputs"), "a logged sample")

    def of_prompt(self, prompt: str) -> Item | None:
        """The workflow's own template for one of its cases, or any prompt that shows the inputs as JSON."""
        if item := self._by_own_prompt.get(_words(prompt)):
            return item
        for *_, content in reversed(list(objects(prompt))):
            try:
                if item := self.of_fields(content):
                    return item
            except InputError:
                continue  # such as an example, or a table that has the inputs' names
        return None

    def read_generations(self, path: Path) -> Iterator[Imported]:
        declared = self._workflow.inputs
        names = list(declared.fields)
        optional = [name for name in LOG_COLUMNS if name not in names]
        if not has_columns(path, names) and has_columns(path, ["prompt", "response"]):
            for row in read_table(path, ["response"], optional):
                if (item := self.of_prompt(prompt_of(row))) is None:
                    raise row.error(f"its prompt is that of no case. Add the columns {', '.join(names)}.")
                yield imported_row(row, item)
            return
        columns = [*names, "response"], optional, number_columns(declared)
        order = shown_date_order(declared, read_table(path, *columns))
        for row in read_table(path, *columns):
            item = self.of_inputs(row_inputs(row, declared, order), f"{path}, line {row.line}")
            yield imported_row(row, item, taken=names)


def _words(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()
