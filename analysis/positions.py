"""Puts a run's models on one axis, such as the training step or the size, by the numbers in their names."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

STEP, EPOCH, TOKENS, SIZE, PLAIN = "training step", "epoch", "training tokens", "parameters", "position"
# The series of the models that were given a position by hand, and that belong to no other.
BY_HAND = "models"

_NUMBER = r"(?P<number>\d+(?:\.\d+)?)"
_END = r"(?![^\W_]|\.\d)"
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}


def _after(words: str) -> str:
    return rf"(?<![a-z])(?:{words})[-_= ]?(?P<whole>{_NUMBER}(?P<scale>[kmbt]?)){_END}"


# Where a series differs in numbers of two kinds, the earlier kind is its axis.
_KINDS = {
    STEP: _after("steps?|checkpoint|ckpt|iter|iteration"),
    EPOCH: _after("epoch"),
    TOKENS: _after("tokens"),
    # Not after an underscore, which may stand for a point, as in 1_7b.
    SIZE: rf"(?<![^-/: ])(?P<whole>{_NUMBER}(?P<scale>[mbt])){_END}",
    # Neither a part of 1e-4 nor of 0.5, which would put a series in the wrong order.
    PLAIN: rf"(?<=[-_/@])(?<!\de-)(?P<whole>(?P<number>\d+)(?P<scale>)){_END}",
}
_RISE_TOGETHER = (STEP, EPOCH, TOKENS)


@dataclass(frozen=True)
class Place:
    position: float
    series: str  # the name that its models share, with * where they differ


@dataclass(frozen=True)
class Axis:
    """The models that have a position, by label, in order of series and position."""

    title: str = PLAIN
    places: Mapping[str, Place] = field(default_factory=dict)

    @property
    def series(self) -> dict[str, list[str]]:
        """The labels in each series of two models or more."""
        members = defaultdict(list)
        for label, place in self.places.items():
            members[place.series].append(label)
        return {name: labels for name, labels in members.items() if len(labels) > 1}

    def in_order(self, labels: Sequence[str]) -> list[str]:
        """Keeps the order, but sorts each series by position, where its first model stood."""
        series = {label: members for members in self.series.values() for label in members}
        together = (each for label in labels for each in series.get(label, [label]))
        return [each for each in dict.fromkeys(together) if each in labels]

    def neighbours(self, label: str) -> list[str]:
        """The other models of its series, nearest first."""
        if not (own := self.places.get(label)):
            return []
        others = [each for each in self.series.get(own.series, ()) if each != label]
        return sorted(others, key=lambda each: abs(self.places[each].position - own.position))


@dataclass(frozen=True)
class _Number:
    kind: str
    place: Place


def axis_of(names: Mapping[str, Sequence[str]], given: Mapping[str, float]) -> Axis:
    """Places each label by the first of its `names` that tells where, unless its position is `given`.

    Models whose names differ in one number alone are a series. A model in none has a position only if its
    name holds just one number. A given position that is in no series joins the run's only one, as a base
    model joins its checkpoints.
    """
    numbers = {label: [list(_numbers(name)) for name in each] for label, each in names.items()}
    found: dict[str, _Number] = {}
    for turn in range(max(map(len, names.values()), default=0)):
        left = {label: each[turn] for label, each in numbers.items() if each[turn:] and label not in found}
        found |= _in_series(left)
    alone = {
        label: _Number(marked[0].kind, Place(marked[0].place.position, label))
        for label, each in numbers.items()
        if label not in found and len(marked := [one for one in each[0] if one.kind != PLAIN]) == 1
    }
    kinds = {each.kind for each in (found or alone).values()}
    kind = next((each for each in _KINDS if each in kinds), PLAIN)
    places = {label: each.place for label, each in (found | alone).items() if each.kind == kind}
    return _with_given(Axis(kind, places), given)


def _with_given(named: Axis, given: Mapping[str, float]) -> Axis:
    in_series = {label: name for name, labels in named.series.items() for label in labels}
    common = next(iter(named.series)) if len(named.series) == 1 else BY_HAND
    places = {label: Place(position, in_series.get(label, common)) for label, position in given.items()}
    # Numbers that replace those of the names may count something else.
    judged = in_series or given
    keeps_kind = all(
        label not in given or (label in named.places and named.places[label].position == given[label])
        for label in judged
    )
    kept = {label: place for label, place in named.places.items() if keeps_kind or label in in_series}
    in_order = sorted((kept | places).items(), key=lambda each: (each[1].series, each[1].position, each[0]))
    return Axis(named.title if keeps_kind else PLAIN, dict(in_order))


def _in_series(numbers: Mapping[str, Sequence[_Number]]) -> dict[str, _Number]:
    """The number by which each model differs from others, where only one of the first kind does."""
    positions = defaultdict(list)
    for number in (one for each in numbers.values() for one in each):
        positions[number.kind, number.place.series].append(number.place.position)
    found = {}
    for label, own in numbers.items():
        telling = [each for each in own if _all_differ(positions[each.kind, each.place.series])]
        if len([each for each in telling if each.kind == telling[0].kind]) == 1:
            found[label] = telling[0]
    return found


def _all_differ(positions: Sequence[float]) -> bool:
    return len(set(positions)) == len(positions) > 1


def _numbers(name: str) -> Iterator[_Number]:
    """Each number in the name that may be its position, in the order of the kinds."""
    # The bare number in a name such as gpt-4 is a version. One in a folder or a revision is the user's own.
    own_from = 0 if re.match(r"(\w+/)?[./~]", name) else name.find("@")
    found: dict[int, tuple[str, re.Match[str]]] = {}
    for kind, pattern in _KINDS.items():
        for match in re.finditer(pattern, name, re.IGNORECASE):
            if kind != PLAIN or 0 <= own_from < match.start():
                found.setdefault(match.start("whole"), (kind, match))
    for kind, match in found.values():
        together = _RISE_TOGETHER if kind in _RISE_TOGETHER else ()
        blanks = [match, *(other for its, other in found.values() if its != kind and its in together)]
        series = name
        for start, end in sorted((each.span("whole") for each in blanks), reverse=True):
            series = f"{series[:start]}*{series[end:]}"
        position = round(float(match["number"]) * _SCALES[match["scale"].lower()], 6)
        yield _Number(kind, Place(position, series))
