"""Marks the first wrong step in a generation's own text, its table of steps and its turns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from math import isclose
from typing import Any, Literal, NamedTuple

from analysis.results import Detail
from analysis.tables.display import inline, span
from analysis.tables.terms import TERMS
from suites import turns
from suites.base import StepView
from suites.locating import Place
from suites.measures import Measures
from suites.strategies.stepwise import CHUNK_NOTE, VOTES_NOTE

# A float written with all its digits, or a whole one with its point.
_NOISY_FLOAT = re.compile(r"-?(?:\d{1,12}\.0|(?=[\d.]{17})\d+\.\d+(?:e[-+]?\d+)?)")
_LONGEST_COMPARED = 2000


class Piece(NamedTuple):
    text: str
    mark: Literal["", "passage", "differs"] = ""


@dataclass(frozen=True)
class Step:
    view: StepView
    expected: list[Piece]
    given: list[Piece]
    verdict: str
    is_first_wrong: bool


@dataclass(frozen=True)
class Turn:
    number: int
    call: turns.Turn
    response: list[Piece]
    vote: str  # what it was a vote on, and how it fared
    has_first_wrong: bool


@dataclass(frozen=True)
class Vote:
    steps: str
    first_turn: int
    leaders_turn: int  # the first that voted for the result with most votes
    counts: list[int]  # for each result, most first
    unreadable: int
    has_first_wrong: bool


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
                verdict = "ok: follows from its own earlier values"
            compared = view.verdict == "wrong" and expected and not self.by_call
            yield Step(
                view,
                differences(expected, given) if compared else [Piece(expected)],
                differences(given, expected) if compared else [Piece(given)],
                verdict,
                first,
            )
            departed |= view.verdict != "ok"

    @property
    def disagreement(self) -> str | None:
        """Where the outcome and accuracy seem to contradict each other, why."""
        measures, row = self._measures, self.row
        if row["status"] != "ok" or (row["outcome"] == "correct") == bool(row[measures.headline]):
            return None
        title = inline(measures.scores[measures.headline].title)
        counted = "right" if row[measures.headline] else "wrong"
        return (
            f"The outcome is {row['outcome']} by the suite's own diagnosis, which reads the first answer. "
            f"Accuracy is {title}, by which this counts as {counted}."
        )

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
                ranks.count(None),
                self._index is not None and self._index // size == chunk,
            )
            for chunk, (ranks, first_turn) in enumerate(zip(every, starts, strict=False))
        ]

    @property
    def first_wrong_turn(self) -> int | None:
        if votes := self.votes:
            return next((vote.leaders_turn for vote in votes if vote.has_first_wrong), None)
        if self.by_call and self._index is not None:
            ends = accumulate(len(call.tool_calls) for call in self.detail.turns)
            later = (number for number, end in enumerate(ends, 1) if end > self._index)
            return next(later, len(self.detail.turns) or None)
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
            yield Turn(number, call, self._pieces(text, shift), vote, number == wrong)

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
        return given == expected


def differences(text: str, other: str) -> list[Piece]:
    if max(len(text), len(other)) > _LONGEST_COMPARED:
        return [Piece(text)]
    changes = SequenceMatcher(None, text, other, autojunk=False).get_opcodes()
    return [Piece(text[i:j], "" if kind == "equal" else "differs") for kind, i, j, _, _ in changes if i < j]


def shortened(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}\n\n[... {len(text) - limit:,} characters left out ...]\n\n{text[head - limit :]}"


def around(steps: Sequence[Step], most: int) -> Sequence[Step]:
    """No more than that many, with the first wrong one among them."""
    first = next((index for index, step in enumerate(steps) if step.is_first_wrong), 0)
    start = max(0, min(first - most // 3, len(steps) - most))
    return steps[start : start + most]
