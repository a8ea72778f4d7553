"""Plays a model on generated manuals. It knows only the rules that the conversation has shown it."""

import json
import random
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from providers.messages import Reply, Request, ToolCall
from suites.manual import prompts
from suites.manual.browsing.ledger import RECORD
from suites.manual.browsing.tools import LIST, OPEN, SEARCH
from suites.manual.paths import Stated, stated_path
from suites.manual.rules import Hop, Inspection, Rule, apply, base_rule, read_case, read_rules
from suites.simulation.faults import Faults
from suites.simulation.replies import laid_out, lapsed_ending

_FINISHED = "That is as far as I can go."
_NEXT = re.compile(r"^Next is (\S+)$", re.MULTILINE)
_CLASSES = re.compile(r"Parts of Chapter 1 \(page (\d+) of (\d+)\)")
# This suite's errors, as its grader names them. One simulated model plays every suite, so each error also
# takes the weight of one of the error types that all suites share.
_SHARED_TYPES = {
    "look_alike": "wrong_operand",
    "exception_ignored": "wrong_operation",
    "wrong_turn": "swapped_operands",
    "wrong_level": "arithmetic_slip",
}


def respond(request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
    text = "\n".join(message.content for message in request.messages)
    if prompts.GENERATED_QUESTION not in text or (case := read_case(text)) is None:
        return None
    return _Turn(request, text, case, _with_own_errors(faults), rng).reply()


def _with_own_errors(faults: Mapping[str, Any]) -> Faults:
    """Where the weights name an error both ways, this suite's own name wins."""
    if not isinstance(weights := faults.get("error_types"), Mapping):
        return Faults.of(faults)
    shared = {name: weight for name, weight in weights.items() if name not in _SHARED_TYPES}
    own = {_SHARED_TYPES[name]: weight for name, weight in weights.items() if name in _SHARED_TYPES}
    return Faults.of({**faults, "error_types": shared | own})


class _Turn:
    """Builds one reply. It writes the path so far, and the next reply continues that path, errors too."""

    def __init__(
        self, request: Request, text: str, case: Inspection, faults: Faults, rng: random.Random
    ) -> None:
        self._request, self._text, self._case, self._faults, self._rng = request, text, case, faults, rng
        self._tools = {tool.name for tool in request.tools}
        self._rules = read_rules(text)

    def reply(self) -> Reply:
        first, last = self._request.messages[0].content, self._request.messages[-1].content
        coordinates = first == prompts.COORDINATOR
        if coordinates and not last.endswith(prompts.CONCLUDE):
            return Reply("Do your part, and report the path.")
        path, following = self._work_so_far()
        if not path:
            base = base_rule(self._rules.values(), self._case)
            if base is None and (calls := self._calls_for_base()):
                return Reply("I need the section for this class.", tool_calls=calls)
            following = base.id if base else None
        path, following = self._walk(path, following)
        if following and OPEN.name in self._tools:
            calls = (self._call(OPEN.name, section=following), *self._ledger_calls(path, following))
            return Reply(f"{_written(path)}\nNext is {following}", tool_calls=calls)
        if first.startswith(prompts.SPECIALIST.partition("{")[0]):
            return Reply(f"{_written(path)}\n{_FINISHED}")
        return self._final(path)

    def _work_so_far(self) -> tuple[list[Stated], str | None]:
        for message in reversed(self._request.messages):
            if message.role != "tool" and (path := stated_path(message.content)):
                following = _NEXT.search(message.content)
                return path, following[1] if following else None
        return [], None

    def _calls_for_base(self) -> tuple[ToolCall, ...]:
        title = f"{self._case.vessel} class vessels"
        if SEARCH.name in self._tools:
            searched = any(message.tool_calls for message in self._request.messages)
            return () if searched else (self._call(SEARCH.name, query=title),)
        if LIST.name not in self._tools:
            return ()
        listed = re.findall(rf"^\[(\S+)\] {title}$", self._text, re.MULTILINE)
        if unread := [name for name in listed if name not in self._rules]:
            return (self._call(OPEN.name, section=unread[0]),)
        page, pages = map(int, [("0", "1"), *_CLASSES.findall(self._text)][-1])
        return (self._call(LIST.name, section="Chapter 1", page=page + 1),) if page < pages else ()

    def _ledger_calls(self, path: list[Stated], following: str) -> tuple[ToolCall, ...]:
        if RECORD.name not in self._tools:
            return ()
        return (self._call(RECORD.name, kind="must_open", value=following, source=path[-1].section),)

    def _call(self, name: str, **arguments: object) -> ToolCall:
        return ToolCall(
            f"call_{len(self._request.messages)}_{name}", name, json.dumps(arguments, ensure_ascii=False)
        )

    def _walk(self, path: list[Stated], following: str | None) -> tuple[list[Stated], str | None]:
        """Goes on until a rule says to stop, or leads to one that has not been shown."""
        while following in self._rules:
            before = [Hop(self._rules[section], level, None) for section, level in path]
            rule = self._rules[following]
            hop, following = apply(rule, self._case, before), rule.way(self._case.reading(rule))
            if self._rng.random() < self._faults.error_chance(len(path) + 1):
                hop, following = self._mistaken(hop, following, before)
            path = [*path, Stated(hop.rule.id, hop.level)]
        return path, following

    def _mistaken(self, hop: Hop, following: str | None, before: list[Hop]) -> tuple[Hop, str | None]:
        rule = hop.rule
        mistakes = {}
        if twin := self._look_alike(rule):
            mistakes["look_alike"] = (apply(twin, self._case, before), twin.way(self._case.reading(twin)))
        if hop.overridden_by:
            own_level = before[-1].level + rule.change(self._case.reading(rule))
            mistakes["exception_ignored"] = (Hop(rule, own_level, None), following)
        if others := [way for way in rule.ways if way and way != following]:
            mistakes["wrong_turn"] = (hop, self._rng.choice(others))
        mistakes["wrong_level"] = (hop._replace(level=self._near(hop.level)), following)
        weights = [asdict(self._faults.error_types)[_SHARED_TYPES[kind]] for kind in mistakes]
        return mistakes[self._rng.choices(list(mistakes), weights)[0] if any(weights) else "wrong_level"]

    def _look_alike(self, rule: Rule) -> Rule | None:
        return next((each for each in self._rules.values() if each.scope and each.title == rule.title), None)

    def _near(self, level: int) -> int:
        return level + self._rng.choice((-2, -1, 1, 2))

    def _final(self, path: list[Stated]) -> Reply:
        if not path:
            return Reply("I cannot find the section for this class.")
        at = self._rng.randrange(1, len(path)) if path[1:] else None
        match lapse := self._faults.draw_lapse(self._rng, len(path)):
            case "looping":
                return laid_out(_written(path[:at]), None, self._faults)
            case "no_trace":
                return Reply(_tag(path[-1].level))
            case "premature_answer" | "stopped_early" if at:
                path = path[:at]
            case "skipped_step" if at:
                change = path[at].level - path[at - 1].level
                path = [*path[:at], *(Stated(each.section, each.level - change) for each in path[at + 1 :])]
            case "extra_steps":
                path = [*path, Stated(path[0].section, self._near(path[-1].level))]
        level = path[-1].level
        ending = lapsed_ending(lapse, _tag(level), lambda: _tag(self._near(level)))
        return Reply(f"{_written(path)}\n{ending}")


def _written(path: list[Stated]) -> str:
    return "\n".join(["<path>", *(f"{section}: {level}" for section, level in path), "</path>"])


def _tag(level: int) -> str:
    return f"<answer>{level}</answer>"
