"""Marks the first wrong step in a generation's own text, its table of steps and its turns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate, pairwise
from math import isclose
from typing import Any, Literal, NamedTuple

from analysis import explaining
from analysis.results import Detail
from analysis.tables.display import span
from analysis.tables.terms import TERMS
from suites import turns
from suites.base import StepView
from suites.grading.numbers import is_rounding, plain_value
from suites.locating import Place
from suites.measures import Measures
from suites.strategies.stepwise import CHUNK_NOTE, STOPPED_NOTE, VOTES_NOTE

# A float written with all its digits, or a whole one with its point.
_NOISY_FLOAT = re.compile(r"-?(?:\d{1,12}\.0|(?=[\d.]{17})\d+\.\d+(?:e[-+]?\d+)?)")
_LONGEST_COMPARED = 2000
_LEAST_ALIKE = 0.65
_FOLLOWS_OWN = "ok: follows from its own earlier values"


class Piece(NamedTuple):
    text: str
    mark: Literal["", "passage", "differs"] = ""


@dataclass(frozen=True)
class Step:
    number: int  # of its line, from 1
    view: StepView
    expected: list[Piece]
    given: list[Piece]
    verdict: str
    is_first_wrong: bool

    @property
    def follows_own(self) -> bool:
        return self.verdict.startswith(_FOLLOWS_OWN)


@dataclass(frozen=True)
class Turn:
    number: int
    call: turns.Turn
    response: list[Piece]
    vote: str  # what it was a vote on, and how it fared
    has_first_wrong: bool
    wrong_call: int | None  # the place among its tool calls of the one that made the first error


@dataclass(frozen=True)
class Vote:
    steps: str
    first_turn: int
    leaders_turn: int  # the first that voted for the result with most votes
    counts: list[int]  # for each result, most first
    results: Sequence[str]  # in the same order, where they are known
    unreadable: int
    has_first_wrong: bool
    is_undecided: bool


class Marked:
    """With `limit`, longer texts keep their start, their end and what surrounds the mark."""

    def __init__(
        self, row: Mapping[str, Any], detail: Detail, measures: Measures, limit: int | None = None
    ) -> None:
        self.row, self.detail, self._measures, self._limit = row, detail, measures, limit
        number = row["first_error_step"]
        self._index = min(number, len(detail.steps)) - 1 if number and detail.steps else None
        # Where steps are tool calls, there is a line for each call, and spare ones have no step's number.
        self.by_call = "first_error_call" in measures.scores
        if self.by_call:
            self._index = next((at for at, view in enumerate(detail.steps) if view.verdict == "wrong"), None)
        self._expected = "" if self._index is None else tidy(detail.steps[self._index].expected)
        self._text = "\n".join(filter(None, (detail.reasoning, detail.response)))

    @property
    def reasoning(self) -> list[Piece]:
        return self._pieces(self.detail.reasoning or "", 0)

    @property
    def response(self) -> list[Piece]:
        response = self.detail.response or ""
        return self._pieces(response, len(self._text) - len(response))

    @property
    def steps(self) -> Iterator[Step]:
        departed = False
        for index, view in enumerate(self.detail.steps):
            expected, given, first = tidy(view.expected), view.given or "", index == self._index
            verdict: str = view.verdict
            if first:
                meaning = TERMS.get(self.row["first_error_type"] or "")
                verdict = f"first error: {meaning}" if meaning else f"{verdict} (first)"
            elif verdict == "aside":
                verdict = "not judged"
            elif verdict == "ok" and departed and not self.by_call and not _is_close(given, expected):
                verdict = _FOLLOWS_OWN
            elif verdict == "wrong" and view.follows is not None:
                verdict = f"wrong: its own earlier values give {view.follows}"
            if view.follows is not None and not expected:
                verdict += "; the right path has no such step"
            compared = view.verdict == "wrong" and expected and not self.by_call
            yield Step(
                index + 1,
                view,
                differences(expected, given) if compared else [Piece(expected)],
                differences(given, expected) if compared else [Piece(given)],
                verdict,
                first,
            )
            departed |= view.verdict != "ok"

    @property
    def explanations(self) -> list[str]:
        """Why the generation ended as it did, and what would otherwise look like a contradiction."""
        return explaining.sentences(self.row, self.detail, self._measures)

    @property
    def votes(self) -> list[Vote]:
        notes = self.detail.notes or {}
        every, size = notes.get(VOTES_NOTE), notes.get(CHUNK_NOTE)
        if not (isinstance(every, list) and isinstance(size, int)):
            return []
        starts = accumulate(map(len, every), initial=1)
        return [
            Vote(
                span(chunk * size + 1, min((chunk + 1) * size, max(self.row["steps"], chunk * size + 1))),
                first_turn,
                first_turn + (ranks.index(0) if 0 in ranks else 0),
                [ranks.count(rank) for rank in sorted(set(ranks) - {None})],
                self.detail.candidates[chunk] if chunk < len(self.detail.candidates) else (),
                ranks.count(None),
                self._index is not None and self._index // size == chunk,
                chunk == len(every) - 1 and notes.get(STOPPED_NOTE) in ("undecided", "unreadable"),
            )
            for chunk, (ranks, first_turn) in enumerate(zip(every, starts, strict=False))
        ]

    @property
    def first_wrong_turn(self) -> int | None:
        if votes := self.votes:
            return next((vote.leaders_turn for vote in votes if vote.has_first_wrong), None)
        if self._wrong_call:
            return self._wrong_call[0]
        if self.by_call and self._index is not None:
            return len(self.detail.turns) or None
        if not (passage := self._passage()):
            return None
        texts = (f"{call.reasoning or ''}\n{call.response}" for call in self.detail.turns)
        return next((number for number, text in enumerate(texts, 1) if passage in text), None)

    def turns(self, first: int, count: int) -> Iterator[Turn]:
        ballots = list(self._ballots())
        wrong, place = self.first_wrong_turn, self.detail.first_wrong
        for number, call in enumerate(self.detail.turns[first - 1 : first - 1 + count], first):
            text = call.response
            found = text.find(self._passage()) if place and number == wrong else -1
            shift = place.start - found if place and found >= 0 else len(self._text) + 1
            vote = ballots[number - 1] if number <= len(ballots) else ""
            wrong_call = self._wrong_call[1] if self._wrong_call and number == wrong else None
            yield Turn(number, call, self._pieces(text, shift), vote, number == wrong, wrong_call)

    @cached_property
    def _wrong_call(self) -> tuple[int, int] | None:
        """The number of the turn whose tool call made the first error, and the call's place in that turn."""
        if self._index is None or self.votes:
            return None
        if not self.by_call:
            return _call_behind(self.detail.steps[: self._index + 1], self.detail.turns)
        numbered = enumerate(self.detail.turns, 1)
        calls = [(number, place) for number, turn in numbered for place in range(len(turn.tool_calls))]
        return calls[self._index] if self._index < len(calls) else None

    def _ballots(self) -> Iterator[str]:
        for vote, ranks in zip(self.votes, (self.detail.notes or {}).get(VOTES_NOTE) or (), strict=False):
            for rank in ranks:
                fate = (
                    "unreadable" if rank is None else "for the leader" if rank == 0 else f"for rival {rank}"
                )
                yield f"step {vote.steps}, {fate}"

    def _passage(self) -> str:
        place = self.detail.first_wrong
        return self._text[place.start : place.end].rstrip() if place else ""

    def _pieces(self, text: str, offset: int) -> list[Piece]:
        """`text` stands at that offset of the whole."""
        whole = self.detail.first_wrong
        if whole is None or not offset <= whole.value_start < offset + len(text):
            return [Piece(shortened(text, self._limit))] if text else []
        start, value_start, value_end, end = Place(*(max(0, each - offset) for each in whole))
        start += len(text[start:value_start]) - len(text[start:value_start].lstrip())
        end = value_end + len(text[value_end:end].rstrip())
        value = differences(text[value_start:value_end], self._expected)
        half = self._limit and self._limit // 2
        return [
            Piece(shortened(text[:start], half)),
            Piece(shortened(text[start:value_start], half), "passage"),
            *(Piece(each.text, each.mark or "passage") for each in value),
            Piece(shortened(text[value_end:end], half), "passage"),
            Piece(shortened(text[end:], half)),
        ]


def tidy(value: str) -> str:
    """0.30000000000000004 as 0.3."""
    return f"{float(value):.12g}" if _NOISY_FLOAT.fullmatch(value) else value


def _is_close(given: str, expected: str) -> bool:
    try:
        return isclose(float(given), float(expected), rel_tol=1e-4)
    except ValueError:
        return given.casefold() == expected.casefold()


def _call_behind(steps: Sequence[StepView], every: Sequence[turns.Turn]) -> tuple[int, int] | None:
    """The tool call whose result the last of these steps gives, unless the model copied a right one wrongly.

    The steps are matched to the calls in order, since two calls may have the same result.
    """
    results = [
        (number, place, message.content)
        for number, (_, following) in enumerate(pairwise(every), 1)
        for place, message in enumerate(each for each in following.sent if each.role == "tool")
    ]
    found, start = None, 0
    for step in steps:
        later = range(start, len(results))
        found = next((at for at in later if _is_copy(step.given or "", results[at][2])), None)
        start = start if found is None else found + 1
    if found is None or results[found][2] == steps[-1].expected:
        return None
    return results[found][:2]


def _is_copy(given: str, result: str) -> bool:
    value, source = plain_value(given), plain_value(result)
    return given == result if value is None or source is None else is_rounding(value, source)


def differences(text: str, other: str) -> list[Piece]:
    if max(len(text), len(other)) > _LONGEST_COMPARED:
        return [Piece(text)]
    matcher = SequenceMatcher(None, text, other, autojunk=False)
    if matcher.ratio() < _LEAST_ALIKE:
        # Digits that agree by chance would only speckle it.
        same = next((at for at, letter in enumerate(text) if letter != other[at : at + 1]), len(text))
        return [each for each in (Piece(text[:same]), Piece(text[same:], "differs")) if each.text]
    changes = matcher.get_opcodes()
    return [Piece(text[i:j], "" if kind == "equal" else "differs") for kind, i, j, _, _ in changes if i < j]


def shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}\n\n[... {len(text) - limit:,} characters left out ...]\n\n{text[head - limit :]}"


def around(steps: Sequence[Step], most: int) -> Sequence[Step]:
    """No more than that many: those around the first failure, and the last, which has the answer."""
    if len(steps) <= most:
        return steps
    failing = [step for step in steps if step.is_first_wrong] or [
        step for step in steps if step.view.verdict in ("wrong", "missing")
    ]
    first = failing[0].number - 1 if failing else len(steps)
    start = max(0, min(first - most // 3, len(steps) - most))
    if first >= len(steps) - 1:
        start = len(steps) - max(most // 3, 1)  # more lines of "ok" would only push the answer down
    return [*steps[:-1][start : start + most - 1], steps[-1]]
