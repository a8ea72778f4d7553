from dataclasses import replace

import pytest

from analysis.marking import Marked, Piece, around, differences, tidy
from analysis.results import Detail
from providers.messages import ToolCall
from suites.base import StepView
from suites.locating import Place
from suites.turns import SentMessage, Turn
from tests.analysis.runs import MEASURES

ROW = {"status": "ok", "steps": 3, "outcome": "step_error", "correct": False, "first_error_step": 2}
ROW["first_error_type"] = "arithmetic_slip"
STEPS = [
    StepView("a", "5", "5", "ok"),
    StepView("b", "125", "135", "wrong"),
    StepView("c", "250", "270", "ok"),
]
DETAIL = Detail(None, "a = 5\nb = 135\nc = 270", "Hm.", STEPS, first_wrong=Place(10, 14, 17, 18))


def test_the_characters_that_differ_are_marked_in_the_text():
    pieces = [piece for piece in Marked(ROW, DETAIL, MEASURES).response if piece.text]
    assert "".join(piece.text for piece in pieces) == DETAIL.response
    assert [tuple(piece) for piece in pieces[1:-1]] == [
        ("b = ", "passage"),
        ("1", "passage"),
        ("3", "differs"),
        ("5", "passage"),
    ]
    assert differences("same", "same") == [Piece("same")]
    assert differences("0.549285", "0.410509") == [Piece("0."), Piece("549285", "differs")]


def test_a_long_text_keeps_its_mark():
    detail = replace(DETAIL, reasoning=None, response="x" * 9000 + "\nb = 135\n" + "y" * 9000)
    pieces = Marked(ROW, replace(detail, first_wrong=Place(9001, 9005, 9008, 9009)), MEASURES, 400).response
    assert Piece("3", "differs") in pieces and sum(len(piece.text) for piece in pieces) < 600


def test_ok_far_from_the_reference_and_correct_against_the_headline_are_explained():
    assert [step.verdict for step in Marked(ROW, DETAIL, MEASURES).steps][::2] == [
        "ok",
        "ok: follows from its own earlier values",
    ]
    assert Marked(ROW, DETAIL, MEASURES).explanations == []
    assert "counts as wrong" in Marked(ROW | {"outcome": "correct"}, DETAIL, MEASURES).explanations[-1]


@pytest.mark.parametrize(("kind", "number"), [("wrong_turn", 1), ("extra_state", 3)])
def test_the_marked_row_is_the_step_that_the_heading_names(kind, number):
    steps = list(Marked(ROW | {"first_error_step": number, "first_error_type": kind}, DETAIL, MEASURES).steps)
    assert [step.is_first_wrong for step in steps].index(True) == number - 1
    assert steps[number - 1].verdict.startswith("first error: the model")


def test_votes_lead_to_the_turn_that_went_wrong():
    turns = [Turn(response=text) for text in ("a = 5", "?", "b = 125", "b = 135", "b = 135", "c = 270")]
    notes = {"votes": [[0], [None, 1, 0, 0], [0]], "chunk_steps": 1}
    marked = Marked(ROW, replace(DETAIL, turns=turns, notes=notes), MEASURES)
    assert [(vote.counts, vote.unreadable, vote.first_turn) for vote in marked.votes][1] == ([2, 1], 1, 2)
    assert [(turn.vote, turn.has_first_wrong) for turn in marked.turns(2, 3)] == [
        ("step 2, unreadable", False),
        ("step 2, for rival 1", False),
        ("step 2, for the leader", True),
    ]
    assert Marked(ROW, replace(DETAIL, turns=turns), MEASURES).first_wrong_turn == 4


def test_references_show_no_float_noise():
    assert [tidy(each) for each in ("0.30000000000000004", "2.675", "12345678901234567")] == [
        "0.3",
        "2.675",
        "12345678901234567",
    ]


@pytest.mark.parametrize(
    ("results", "turn", "call"),
    [
        ([["5"], ["135"], ["270"]], 2, 0),
        ([["5", "135.0", "270"]], 1, 1),
        # A spare call gave the same value before the step was reached.
        ([["135"], ["Error: no"], ["5"], ["135.004"]], 4, 0),
        # The call was right, and the model copied its result wrongly.
        ([["5"], ["125"], ["250"]], 4, None),
    ],
)
def test_the_first_error_is_put_on_the_tool_call_that_gave_the_value(results, turn, call):
    sent = [(), *(tuple(SentMessage("tool", each) for each in some) for some in results)]
    turns = [
        Turn(sent=before, tool_calls=(ToolCall("id", "calculate", "{}"),) * len(some))
        for before, some in zip(sent, results, strict=False)
    ]
    turns.append(Turn(sent=sent[-1], response=DETAIL.response))
    marked = Marked(ROW, replace(DETAIL, turns=turns), MEASURES)
    assert [(each.number, each.wrong_call) for each in marked.turns(1, 9) if each.has_first_wrong] == [
        (turn, call)
    ]


@pytest.mark.parametrize(
    ("changes", "notes", "start"),
    [
        ({"lucky": True, "outcome": "correct", "correct": True}, None, "The answer is right by luck"),
        (
            {"steps_correct": False, "outcome": "correct", "correct": True},
            None,
            "The answer is right by luck",
        ),
        ({"steps_correct": True, "soundness": "unstable"}, None, "Every step is right, and the answer"),
        ({"steps_correct": True, "soundness": "sound"}, None, None),
        ({"strategy": "pilot@chunk_steps=2"}, None, "A pilot row"),
        ({}, {"stopped": "undecided"}, "Nobody won the last vote: no result"),
        ({}, {"stopped": "unreadable"}, "Nobody won the last vote: too many"),
        ({"truncated": True, "looping": True}, None, "The model went into a loop"),
    ],
)
def test_an_outcome_that_would_puzzle_is_explained(changes, notes, start):
    said = Marked(ROW | changes, replace(DETAIL, notes=notes), MEASURES).explanations
    assert [each[: len(start or "")] for each in said] == ([start] if start else [])


@pytest.mark.parametrize(
    ("wrong", "numbers"), [(None, [98, 99, 100]), (50, [*range(47, 55), 100]), (1, [*range(1, 9), 100])]
)
def test_a_shortened_table_keeps_the_failure_and_the_answer(wrong, numbers):
    views = [StepView("a", "1", "1", "wrong" if at in (wrong, 100) else "ok") for at in range(1, 101)]
    marked = Marked(ROW | {"first_error_step": wrong}, replace(DETAIL, steps=views), MEASURES)
    assert [step.number for step in around(list(marked.steps), 9)] == numbers
