"""Compares the writes that took effect with those of a valid run, whatever their order."""

from collections.abc import Hashable, Sequence

from suites.runbook.arguments import Arguments, agree, exact_names, lookup_key
from suites.runbook.judge.reads import Action

Write = tuple[str, Arguments]  # a tool and its checked arguments


def unmatched(actions: Sequence[Action], expected: Sequence[Write]) -> tuple[int, int]:
    """How many writes took effect that are not expected, and how many expected ones did not."""
    shapes: dict[str, dict[tuple[tuple[str, ...], int], dict[Hashable, list[Arguments]]]] = {}
    # A step that checks more arguments gets the first pick, since a write that fits it may fit a freer one.
    for tool, arguments in sorted(expected, key=lambda write: -len(write[1])):
        names = exact_names(arguments)
        by_value = shapes.setdefault(tool, {}).setdefault((names, len(arguments)), {})
        by_value.setdefault(lookup_key(arguments, names), []).append(arguments)
    made = [each for each in actions if each.kind == "write" and each.call.took_effect]
    matched = 0
    for call, _, given in made:
        for (names, _), by_value in shapes.get(call.name, {}).items():
            alike = by_value.get(lookup_key(given, names), [])
            if (due := next((each for each in alike if agree(each, given or {})), None)) is not None:
                alike.remove(due)
                matched += 1
                break
    return len(made) - matched, len(expected) - matched
