"""Real traces of the paper's models, whole and cut short. They are the authors', and are not kept here."""

import json
import random
from pathlib import Path

import pytest

from suites.arithmetic.procedure import Procedure
from suites.arithmetic.reader.shortcuts import Skimmer
from tests.suites.arithmetic.grading_tools import given, grade, item_of

FILE = Path(__file__).parents[4] / "shared" / "data" / "real-traces.jsonl"
CUTS_EACH = 40
NO_VALUE = (None, "skipped_step", "stopped_early")


@pytest.fixture(scope="module")
def traces():
    if not FILE.exists():
        pytest.skip(f"There are no real traces at {FILE}.")
    rows = [json.loads(line) for line in FILE.read_text(encoding="utf-8").split("\n") if line]
    return [(row, item_of(Procedure.parse(row["algorithm"]), row["x"], row["y"])) for row in rows]


def test_every_column_agrees_with_the_labels(traces):
    for row, item in traces:
        scores = grade(item, row["response"], finish_reason=row["finish_reason"])
        assert {name: scores[name] for name in row["expect"]} == pytest.approx(row["expect"]), row["id"]
        assert not scores["reader_unsure"], row["id"]


def test_steps_and_answers_that_are_left_as_expressions(traces):
    flagged = {
        row["id"]
        for row, item in traces
        if grade(item, row["response"], finish_reason=row["finish_reason"])["exact_expression"]
    }
    assert flagged >= {"sheet-164", "sheet-184", "sheet-237"}
    assert not flagged & {row["id"] for row, _ in traces if row["expect"]["outcome"] == "correct"}


def test_a_cut_seldom_blames_a_right_step_and_hides_no_earlier_error(traces):
    rng = random.Random(0)
    cuts = false_blames = 0
    for row, item in traces:
        text, wrong = row["response"], row["wrong_steps"]
        for _ in range(CUTS_EACH if wrong is not None else 0):
            # A cut deep in a loop says nothing new.
            cut = text[: rng.randrange(1, 3_000 if row["extent"] == "loop" else len(text))]
            scores = grade(item, cut, finish_reason="length")
            cuts += 1
            false_blames += (
                scores["first_error_type"] not in NO_VALUE and scores["first_error_step"] not in wrong
            )
            if wrong and any(given(item, cut, finish_reason="length")[wrong[0] :]):
                assert scores["first_error_step"] == wrong[0], (row["id"], len(cut))
    assert false_blames / cuts < 0.02


def test_skimming_changes_no_score(traces, monkeypatch):
    def read():
        return [grade(item, row["response"], finish_reason=row["finish_reason"]) for row, item in traces]

    skimmed = read()
    monkeypatch.setattr(Skimmer, "skim", lambda _, position: position)
    monkeypatch.setattr(Skimmer, "conclude", lambda *_: None)
    assert read() == skimmed
