"""A seeded manual of inspection rules, and cases that need a chosen number of its sections."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

from suites.base import Item, seeded
from suites.manual import prompts
from suites.manual.readers.drafts import Draft
from suites.manual.readers.linking import link
from suites.manual.rules import MAX_READING, OTHER_SCOPES, Inspection, Override, Rule, solve
from suites.manual.sections import Manual
from suites.manual.settings import MAX_HOPS

DATASET = "generated"

_BASE_SHARE = 8  # one section in so many
_LOOK_ALIKE_SHARE = 4
_OVERRIDE_CHANCE = 0.5
_CHANGES = (-4, -3, -2, -1, 1, 2, 3, 4, 5, 6, 7, 8, 9)
# One for each chapter. The first holds the base rules.
_TOPICS = (
    *("tonnage", "corrosion", "vibration", "leakage", "pressure", "temperature", "wear"),
    *("noise", "salinity", "strain", "fouling", "moisture", "voltage"),
)
# Made-up names, so that nothing can be answered from memory.
_SYLLABLES = (
    ("Bar", "Cal", "Dor", "Fen", "Gal", "Hal", "Jor", "Kel", "Lum", "Mar", "Nor", "Pel", "Ras", "Tor", "Vel"),
    ("a", "e", "i", "o", "u", "ba", "di", "ko", "le", "mi", "no", "ra", "su", "ta", "ve", "zo", "ga", "pi"),
    ("ck", "dor", "lm", "mar", "nd", "nth", "rk", "rn", "sk", "th", "van", "x", "lt", "mp", "rg", "z"),
)


class GeneratedManual:
    """Its rules are in layers, and each refers only to the next layer, so that every path ends."""

    def __init__(self, seed: int, size: int) -> None:
        self._seed = (seed, size)
        self.rules = _draw_rules(seeded("manual", seed, size), size)
        self._bases = [rule for rule in self.rules.values() if rule.vessel and not rule.scope]

    def manual(self) -> Manual:
        chapters = [Draft("Chapter 1", "Classes of vessel")]
        chapters += [Draft(f"Chapter {at}", topic.capitalize()) for at, topic in enumerate(_TOPICS[1:], 2)]
        for rule in sorted(self.rules.values(), key=lambda each: _numbers(each.id)):
            chapters[_numbers(rule.id)[0] - 1].parts.append(Draft(rule.id, rule.title, rule.text()))
        return link({"": [chapter for chapter in chapters if chapter.parts]})

    def item(self, hops: int, sample: int) -> Item:
        case = self._draw_case(seeded("case", *self._seed, hops, sample), hops)
        path = solve(self.rules, case)
        data = {
            "question": prompts.GENERATED_QUESTION,
            "case": case.text(),
            "answer_type": "number",
            "answer": [str(path[-1].level)],
            "sections": [hop.rule.id for hop in path],
            "path": [
                {
                    "title": hop.rule.title,
                    "level": hop.level,
                    "own_change": hop.rule.change(case.reading(hop.rule)),
                    "overridden_by": hop.overridden_by,
                    "ways": list(filter(None, hop.rule.ways)),
                    "look_alikes": self._look_alikes(hop.rule),
                }
                for hop in path
            ],
        }
        return Item(DATASET, f"{hops}-{sample}", hops, sample, {}, data)

    def _look_alikes(self, rule: Rule) -> list[str]:
        return [each.id for each in self.rules.values() if each.scope and each.reading == rule.reading]

    def _draw_case(self, rng: random.Random, hops: int) -> Inspection:
        rule = base = rng.choice(self._bases)
        readings: dict[str, int] = {}
        for hop in range(1, hops + 1):
            bands = zip(rule.bands(), rule.ways, strict=True)
            band, way = rng.choice([each for each in bands if (each[1] is None) == (hop == hops)])
            readings[rule.reading] = rng.choice(band)
            # Add a reading for a section off the path, so that the list of readings does not reveal the path.
            if others := [each for each in rule.ways if each and each != way]:
                readings[self.rules[rng.choice(others)].reading] = rng.randint(0, MAX_READING)
            rule = self.rules[way] if way else rule
        return Inspection(base.reading.split()[0], readings)


def _draw_rules(rng: random.Random, size: int) -> dict[str, Rule]:
    bases, look_alikes = size // _BASE_SHARE, size // _LOOK_ALIKE_SHARE
    names = rng.sample(sorted({"".join(each) for each in product(*_SYLLABLES)}), size - look_alikes)
    readings = [
        f"{name} {_TOPICS[0] if at < bases else rng.choice(_TOPICS[1:])}" for at, name in enumerate(names)
    ]
    copied = rng.sample(range(len(readings)), look_alikes)
    ids = _number(rng, [*readings, *(readings[at] for at in copied)])
    adjustments = range(bases, len(readings))
    layers = [range(bases), *(adjustments[at :: MAX_HOPS - 1] for at in range(MAX_HOPS - 1))]

    rules: dict[str, Rule] = {}
    below: list[str] = []
    for layer in reversed(layers):
        for at in layer:
            rule = _draw_rule(rng, ids[at], readings[at], rng.sample(below, 2) if below else [])
            if below and rng.random() < _OVERRIDE_CHANCE:
                rule = replace(rule, override=_draw_override(rng, rule, rules))
            rules[rule.id] = rule
        below = [ids[at] for at in layer]
    for name, at in zip(ids[len(readings) :], copied, strict=True):
        original = rules[ids[at]]
        copy = _draw_rule(rng, name, original.reading, list(filter(None, original.ways)))
        rules[name] = replace(copy, scope=rng.choice(OTHER_SCOPES))
    return rules


def _number(rng: random.Random, readings: list[str]) -> list[str]:
    """A section id for each reading, in its topic's chapter. The order is random, to hide the layers."""
    ids = [""] * len(readings)
    filled: Counter[int] = Counter()
    for at in rng.sample(range(len(readings)), len(readings)):
        chapter = _TOPICS.index(readings[at].split()[1]) + 1
        filled[chapter] += 1
        ids[at] = f"§{chapter}.{filled[chapter]}"
    return ids


def _draw_rule(rng: random.Random, name: str, reading: str, onward: list[str]) -> Rule:
    above, otherwise = rng.sample(_CHANGES, 2)
    ways = rng.sample([*onward, None, None, None][:3], 3)
    start = rng.randint(10, 40) if reading.endswith(_TOPICS[0]) else None
    low, high = rng.randint(20, 40), rng.randint(60, 80)
    return Rule(name, reading, rng.randint(20, 80), above, otherwise, low, high, tuple(ways), start)


def _draw_override(rng: random.Random, rule: Rule, later: dict[str, Rule]) -> Override:
    target = rule
    for _ in range(rng.randint(1, 3)):
        if onward := list(filter(None, target.ways)):
            target = later[rng.choice(onward)]
    change = rng.choice([each for each in _CHANGES if each not in (target.above, target.otherwise)])
    return Override(rng.randint(10, 60), target.id, change)


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, name.removeprefix("§").split(".")))
