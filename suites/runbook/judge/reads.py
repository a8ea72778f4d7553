"""A log's calls with their arguments read, and its reads kept for the steps that will need them."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from suites.runbook.arguments import Arguments, agree, canonical, exact_names, lookup_key, parsed, well_formed
from suites.runbook.log import Call, Log
from suites.runbook.runbook import Runbook


class Action(NamedTuple):
    call: Call
    kind: str  # read, write, bad (malformed, and refused) or unknown (of a tool that the runbook lacks)
    arguments: Arguments | None  # None where they were not recorded


def action_of(runbook: Runbook, call: Call) -> Action:
    if (tool := runbook.tools.get(call.name)) is None:
        return Action(call, "bad" if call.failed else "unknown", None)
    kind = "write" if tool.writes else "read"
    if call.arguments is None:
        return Action(call, kind, None)
    if (arguments := well_formed(tool, call.arguments)) is not None:
        return Action(call, kind, arguments)
    if call.failed:
        return Action(call, "bad", None)
    # The real tool took what the runbook's schema would not.
    as_given = parsed(call.arguments)
    return Action(call, kind, as_given if isinstance(as_given, dict) else None)


def places_in(mask: int) -> Iterator[int]:
    """The places of a set of calls, which is kept as the bits of a number, earliest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Reads:
    """A read counts for one step, however early it was made, unless a write has since changed its answer."""

    def __init__(self, runbook: Runbook, log: Log | None) -> None:
        """With no `log`, the calls are yet to come, from a world of ours."""
        self.actions: list[Action] = []
        self.visible = 0  # the reads before this place had come back when the current call was sent
        self._runbook, self._from_world = runbook, log is None or log.state is not None
        self._outdated_at: dict[int, int] = {}
        self._by_tool: dict[str, list[int]] = {}
        # For a tool and the names of some arguments: how many of its reads are filed, and those by value.
        self._filed: dict[tuple[str, tuple[str, ...]], tuple[int, dict[Hashable, int]]] = {}
        self._current: dict[str, dict[str, list[int]]] = {}  # by tool and arguments: the reads not outdated
        self._last_write = -1
        for call in log.calls if log else ():
            self.add(call)

    def add(self, call: Call) -> None:
        at, action = len(self.actions), action_of(self._runbook, call)
        self.actions.append(action)
        if action.kind == "read":
            self._by_tool.setdefault(call.name, []).append(at)
        self._outdated_at |= dict.fromkeys(call.outdates, at)
        if not self._from_world:
            self._infer_changes(at, action)

    def _infer_changes(self, at: int, action: Action) -> None:
        """In a trace, a write changes what its `sets` say, and whatever reads differently after it."""
        call = action.call
        if action.kind == "write":
            self._last_write = at
            for tool in self._runbook.tools[call.name].affects:
                for places in self._current.pop(tool, {}).values():
                    self._outdated_at |= dict.fromkeys(places, at)
        elif action.kind == "read":
            same = self._current.setdefault(call.name, {}).setdefault(canonical(action.arguments or {}), [])
            if same and same[-1] < self._last_write and self.actions[same[-1]].call.result != call.result:
                self._outdated_at |= dict.fromkeys(same, self._last_write)
                same.clear()
            same.append(at)

    def find(self, tool: str, expected: Arguments, since: int, used: int) -> int | None:
        """The earliest such read that is not `used`, and that still held after the call at `since`."""
        names = exact_names(expected)
        count, by_value = self._filed.get((tool, names), (0, {}))
        places = self._by_tool.get(tool, [])
        for at in places[count:]:
            key = lookup_key(self.actions[at].arguments, names)
            by_value[key] = by_value.get(key, 0) | 1 << at
        self._filed[tool, names] = len(places), by_value
        for at in places_in(by_value.get(lookup_key(expected, names), 0) & ~used):
            if at >= self.visible:
                break
            if self._outdated_at.get(at, since + 1) > since and agree(
                expected, self.actions[at].arguments or {}
            ):
                return at
        return None
