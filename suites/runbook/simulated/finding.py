"""Finds the items that a task's text may be of."""

import re
from collections.abc import Iterator, Sequence

from suites.base import Item
from suites.grading.objects import objects
from suites.runbook.arguments import parsed
from suites.runbook.case import RunbookCase, logged_item
from suites.runbook.generated import LONGEST, TITLE, generated_item
from suites.runbook.runbook import Runbook
from suites.workflow_language.values import from_json, to_json


def generated_items(seed: int, task: str) -> Iterator[Item]:
    if (title := TITLE.search(task)) and 1 <= int(title[1]) <= LONGEST:
        yield generated_item(seed, int(title[1]), int(title[2]))


class FileItemFinder:
    def __init__(self, runbook: Runbook, items: Sequence[Item]) -> None:
        self._runbook = runbook
        self._by_shown: dict[str, list[Item]] = {}
        for item in items:
            self._by_shown.setdefault(to_json(RunbookCase.of(item).shown), []).append(item)

    def __call__(self, task: str) -> Iterator[Item]:
        """An item beyond the grid has only its shown inputs, which is all that an attempt needs."""
        for start, end, given in objects(task):
            if given.keys() <= set(self._runbook.shown) and isinstance(
                shown := parsed(task[start:end]), dict
            ):
                yield from self._by_shown.get(to_json(shown)) or [logged_item(self._runbook, "", "", shown)]
                return
        # The team's own template may put each input anywhere.
        for inputs, items in self._by_shown.items():
            texts = (each if isinstance(each, str) else to_json(each) for each in from_json(inputs).values())
            if all(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", task) for text in texts):
                yield from items
