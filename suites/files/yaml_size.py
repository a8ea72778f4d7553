"""Refuses YAML that would be too large or too deep once its anchors are filled in."""

from typing import Any, NamedTuple

import yaml

LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_CHARACTERS_OF_A_VALUE = 50  # longer text counts as several


class TooLarge(yaml.MarkedYAMLError):
    def __init__(self, problem: str, event: Any) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


class _Opened(NamedTuple):
    anchor: str | None
    values_before: int
    deepest_before: int


def check_size(text: str, most_values: int, most_levels: int) -> None:
    """Reads only the parser's events, since a file that is too deep or holds itself cannot be built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # how many values each holds, and how deep they go
    opened: list[_Opened] = []
    values = deepest = 0
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Opened(event.anchor, values, deepest))
            values, deepest = values + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            anchors[closed.anchor] = values - closed.values_before, deepest - len(opened)
            deepest = max(deepest, closed.deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == each.anchor for each in opened):
                raise TooLarge(f"the anchor {event.anchor} holds itself", event)
            size, depth = anchors.get(event.anchor, (1, 0))
            values, deepest = values + size, max(deepest, len(opened) + depth)
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_OF_A_VALUE
            anchors[event.anchor] = size, 0
            values += size
        if deepest > most_levels:
            raise TooLarge(f"it is nested more than {most_levels} deep", event)
        if values > most_values:
            raise TooLarge(f"it has more than {most_values:,} values, with its anchors filled in", event)
