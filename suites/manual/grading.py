"""Scores a generation from its item and its notes alone, so that the user's files may be gone."""

from collections.abc import Iterator

from suites.base import Generation, Item, StepView
from suites.grading.taxonomy import STEPS_CORRECT
from suites.manual.paths import Departure, first_departure, shown, stated_path
from suites.manual.replies import Value, stated_answer, written
from suites.manual.settings import ManualSettings
from suites.measures import Column, Measures, Scalar

OUTCOMES = ("correct", "not_found", "not_followed", "wrong", "out_of_steps", "truncated", "missing_answer")

_SCORES = {
    "exact_match": Column(bool, "Exact match"),
    "steps_correct": STEPS_CORRECT,
    "answered": Column(bool, "Answered"),
    "predicted": Column(str, "Answer given"),
    "expected": Column(str, "Answer expected"),
    "precision": Column(float, "Precision"),
    "recall": Column(float, "Recall"),
    "primary_correct": Column(bool, "Primary code right"),
    "sections_found": Column(float, "Needed sections shown"),
    "sections_opened": Column(int, "Sections shown"),
    "hops_checked": Column(int, "Hops that could be checked"),
    "bad_calls": Column(int, "Bad tool calls"),
    "outcome": Column(str, "Outcome"),
    "first_error_step": Column(int, "Hop of the first error"),
    "first_error_type": Column(str, "Type of the first error"),
    "first_error_name": Column(str, "First section missed"),
}
_SHOWN = {"whole": "opened", "part": "opened in part", "no": "not opened"}


def measures(settings: ManualSettings) -> Measures:
    may_have_codes = not settings.generated and settings.answer_type in (None, "codes")
    of_codes = ("precision", "recall", "primary_correct") if may_have_codes else ()
    return Measures(
        axes={},
        scores=_SCORES,
        headline="exact_match",
        outcomes=OUTCOMES,
        summary=("answered", *of_codes, "sections_found"),
        mixes=("outcome", "first_error_type"),
        traced="hops_checked",
        answer="predicted",
        length_title="hops",
    )


def grade(item: Item, generation: Generation) -> dict[str, Scalar]:
    notes = generation.notes or {}
    expected, given, needed = tuple(item.data["answer"]), _given(item, generation), item.data["sections"]
    correct = given is not None and set(given) == set(expected)
    # An attempt that hit a limit is not blamed for the sections that it did not reach.
    unfinished = given is None and (notes.get("out_of_steps") or generation.cut_off)
    departure = None if correct or unfinished else first_departure(item, generation)
    checked = correct or (not unfinished and ("path" not in item.data or stated_path(generation.response)))
    found = sum(shown(section, generation) != "no" for section in needed)
    return {
        "exact_match": correct,
        "steps_correct": _steps_correct(item, generation),
        "answered": given is not None,
        "predicted": None if given is None else written(tuple(sorted(given))),
        "expected": written(tuple(sorted(expected))),
        **_code_scores(expected, given or (), item.data["answer_type"] == "codes"),
        "sections_found": found / len(needed) if needed else None,
        "sections_opened": len(notes["opened"]) if "opened" in notes else None,
        "hops_checked": len(needed) if checked else 0,
        "bad_calls": notes.get("bad_calls"),
        "outcome": "correct" if correct else _failure(item, generation, given, departure),
        "first_error_step": departure.hop if departure else None,
        "first_error_type": departure.kind if departure else None,
        "first_error_name": needed[departure.hop - 1] if departure else None,
    }


def _given(item: Item, generation: Generation) -> Value | None:
    """An answer counts only in the final reply: not beside a tool call, in a report, or once refused."""
    if not (generation.notes or {}).get("answered", True):
        return None
    return stated_answer(generation, item.data["answer_type"])


def _steps_correct(item: Item, generation: Generation) -> bool | None:
    """Only a generated case knows the level after each section."""
    if "path" not in item.data:
        return None
    right = [(name, hop["level"]) for name, hop in zip(item.data["sections"], item.data["path"], strict=True)]
    return stated_path(generation.response)[: len(right)] == right


def _code_scores(expected: Value, given: Value, are_codes: bool) -> dict[str, Scalar]:
    right = len(set(expected) & set(given))
    return {
        "precision": right / max(len(given), 1) if are_codes else None,
        "recall": right / len(expected) if are_codes else None,
        "primary_correct": given[:1] == expected[:1] if are_codes else None,
    }


def _failure(item: Item, generation: Generation, given: Value | None, departure: Departure | None) -> str:
    if given is None and (generation.notes or {}).get("out_of_steps"):
        return "out_of_steps"
    if given is None and generation.cut_off:
        return "truncated"
    # A section that was never found is the cause, whether or not the model then gave an answer.
    if departure and departure.kind == "not_found":
        return "not_found"
    if given is None:
        return "missing_answer"
    needed = item.data["sections"]
    had_all = needed and all(shown(section, generation) == "whole" for section in needed)
    return "not_followed" if departure or had_all else "wrong"


def explain(item: Item, generation: Generation) -> list[StepView]:
    views = list(_path_views(item, generation) if "path" in item.data else _section_views(item, generation))
    expected, given = tuple(item.data["answer"]), _given(item, generation)
    is_right = set(given or ()) == set(expected)
    return [*views, StepView.judged("Answer", written(expected), written(given) if given else None, is_right)]


def _section_views(item: Item, generation: Generation) -> Iterator[StepView]:
    for section in item.data["sections"]:
        extent = shown(section, generation)
        yield StepView.judged(section, "opened", None if extent == "no" else _SHOWN[extent], True)


def _path_views(item: Item, generation: Generation) -> Iterator[StepView]:
    stated = stated_path(generation.response)
    needed = item.data["sections"]
    for at, (section, hop) in enumerate(zip(needed, item.data["path"], strict=True)):
        instruction = f"{section} {hop['title']} ({_SHOWN[shown(section, generation)]})"
        if hop["overridden_by"]:
            instruction += f", under the exception in {hop['overridden_by']}"
        expected = f"{section}: {hop['level']}"
        given = f"{stated[at].section}: {stated[at].level}" if at < len(stated) else None
        yield StepView.judged(instruction, expected, given, given == expected)
    for extra in stated[len(needed) : len(needed) + 1]:
        yield StepView("Stop", "no more sections", f"{extra.section}: {extra.level}", "wrong")
