"""The rules of a generated manual: their wording, and the engine that applies them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

MAX_READING = 99
# No case is such a vessel or inspection, so a rule that starts with one of these never applies.
OTHER_SCOPES = ("vessels in inland service", "inspections made before 2020", "vessels under tow")

_CASE = (
    "A seagoing {vessel} class vessel, under its own power, was inspected in 2025. Its readings:\n{readings}"
)
_ID = r"§\d+\.\d+"
_CHANGE = r"(?:add|subtract) \d+"
_WAY = rf"stop: the level is final|go to {_ID}"
_RULE = re.compile(
    rf"^## \[(?P<id>{_ID})\] .*\n(?:In: .*\n)?"
    r"(?:This section applies only to (?P<scope>.*)\.\n)?"
    r"(?:Start at level (?P<start>\d+)\.\n)?"
    rf"If the (?P<reading>\w+ \w+) reading is more than (?P<threshold>\d+), (?P<above>{_CHANGE}); "
    rf"otherwise (?P<otherwise>{_CHANGE})\.\n"
    rf"(?:Exception: if it is more than (?P<over>\d+), then at (?P<target>{_ID}) (?P<change>{_CHANGE}) .*\n)?"
    rf"Then, if it is less than (?P<low>\d+), (?P<first>{_WAY})\. If it is from \d+ to (?P<high>\d+), "
    rf"(?P<second>{_WAY})\. Otherwise, (?P<third>{_WAY})\.$",
    re.MULTILINE,
)


class Override(NamedTuple):
    """An exception: if the reading is above `over`, section `target` applies `change` and not its own."""

    over: int
    target: str
    change: int


@dataclass(frozen=True)
class Rule:
    id: str
    reading: str  # the one fact that it asks about
    threshold: int
    above: int
    otherwise: int
    low: int  # these two divide the reading into three bands
    high: int
    ways: tuple[str | None, ...]  # where each band leads; None is to stop
    start: int | None = None  # only a base rule has one
    override: Override | None = None
    scope: str | None = None  # only a look-alike has one

    @property
    def vessel(self) -> str | None:
        return None if self.start is None else self.reading.split()[0]

    @property
    def title(self) -> str:
        return f"{self.vessel} class vessels" if self.vessel else self.reading

    def bands(self) -> tuple[range, ...]:
        return range(self.low), range(self.low, self.high + 1), range(self.high + 1, MAX_READING + 1)

    def change(self, reading: int) -> int:
        return self.above if reading > self.threshold else self.otherwise

    def way(self, reading: int) -> str | None:
        return self.ways[(reading >= self.low) + (reading > self.high)]

    def text(self) -> str:
        first, second, third = (f"go to {way}" if way else "stop: the level is final" for way in self.ways)
        lines = [f"This section applies only to {self.scope}."] if self.scope else []
        if self.start is not None:
            lines.append(f"Start at level {self.start}.")
        lines.append(
            f"If the {self.reading} reading is more than {self.threshold}, {_said(self.above)}; "
            f"otherwise {_said(self.otherwise)}."
        )
        if self.override:
            over, target, change = self.override
            lines.append(
                f"Exception: if it is more than {over}, then at {target} {_said(change)} in place of the "
                "change stated there, should you reach it."
            )
        lines.append(
            f"Then, if it is less than {self.low}, {first}. If it is from {self.low} to {self.high}, "
            f"{second}. Otherwise, {third}."
        )
        return "\n".join(lines)


class Inspection(NamedTuple):
    vessel: str
    readings: Mapping[str, int]

    def text(self) -> str:
        readings = "\n".join(f"- {name}: {value}" for name, value in sorted(self.readings.items()))
        return _CASE.format(vessel=self.vessel, readings=readings)

    def reading(self, rule: Rule) -> int:
        return self.readings.get(rule.reading, 0)


class Hop(NamedTuple):
    rule: Rule
    level: int  # after it
    overridden_by: str | None


def solve(rules: Mapping[str, Rule], case: Inspection) -> list[Hop]:
    """The path through the manual. Its last level is the answer."""
    path: list[Hop] = []
    rule = base_rule(rules.values(), case)
    while rule:
        path.append(apply(rule, case, path))
        way = rule.way(case.reading(rule))
        rule = rules[way] if way else None
    return path


def base_rule(rules: Iterable[Rule], case: Inspection) -> Rule | None:
    return next((rule for rule in rules if rule.vessel == case.vessel and not rule.scope), None)


def apply(rule: Rule, case: Inspection, before: list[Hop]) -> Hop:
    level = before[-1].level if before else rule.start or 0
    for earlier in reversed(before):
        override = earlier.rule.override
        if override and override.target == rule.id and case.reading(earlier.rule) > override.over:
            return Hop(rule, level + override.change, earlier.rule.id)
    return Hop(rule, level + rule.change(case.reading(rule)), None)


def read_rules(text: str) -> dict[str, Rule]:
    """The rules that a prompt or a tool's result shows."""
    return {match["id"]: _rule(match) for match in _RULE.finditer(text)}


def read_case(text: str) -> Inspection | None:
    if not (match := re.search(r"<case>\nA seagoing (\w+) class .*\n((?:- \w+ \w+: \d+\n)+)</case>", text)):
        return None
    return Inspection(match[1], {name: int(value) for name, value in re.findall(r"- (.*): (\d+)", match[2])})


def _rule(match: re.Match[str]) -> Rule:
    ways = (match[name] for name in ("first", "second", "third"))
    return Rule(
        match["id"],
        match["reading"],
        int(match["threshold"]),
        _signed(match["above"]),
        _signed(match["otherwise"]),
        int(match["low"]),
        int(match["high"]),
        tuple(way.removeprefix("go to ") if way.startswith("go") else None for way in ways),
        int(match["start"]) if match["start"] else None,
        Override(int(match["over"]), match["target"], _signed(match["change"])) if match["over"] else None,
        match["scope"],
    )


def _said(change: int) -> str:
    return f"add {change}" if change > 0 else f"subtract {-change}"


def _signed(said: str) -> int:
    verb, amount = said.split()
    return int(amount) if verb == "add" else -int(amount)
