"""Which of a reply's numbers is its answer, and when that answer is near enough."""

from dataclasses import replace

import pytest

from tests.suites.arithmetic.grading_tools import SETTINGS, given, grade, item_of, procedure_of

ITEM = item_of(procedure_of("3 * 2", "4 - 3", "5 + 2"), 7, 3)
STEPS = [("7 + 3", 10), ("10 * 3", 30), ("30 - 10", 20), ("20 + 3", 23)]


def trace(form):
    marks = [{"#": n, "@": n + 2, "WORK": work, "VALUE": value} for n, (work, value) in enumerate(STEPS, 1)]
    return "\n".join(_filled(form, each) for each in marks)


def _filled(form, marks):
    for mark, text in marks.items():
        form = form.replace(mark, str(text))
    return form


BOXED = [
    r"Step #: S@ = WORK = \boxed{VALUE}",
    r"$S_{@} = WORK = \boxed{VALUE}$",
    r"S@ = \fbox{VALUE}",
    r"\[ \boxed{S_@ = VALUE} \]",
    r"Step #: WORK = \boxed{VALUE}",
    r"**Step #.** S@ is \boxed{VALUE}.",
    "S@ = WORK = VALUE\n\\[\n\\boxed{VALUE}\n\\]",
    "S@ = WORK\n= \\boxed{VALUE}\n",
    r"| # | S@ | \boxed{VALUE} |",
    r"S@ = \boxed{\mathbf{VALUE}}, and so on to the next.",
]


@pytest.mark.parametrize("ending", ["", "\nFinal answer: \\boxed{23}", "\n<answer>23</answer>"])
@pytest.mark.parametrize("form", BOXED)
def test_a_trace_that_boxes_each_step_is_correct(form, ending):
    scores = grade(ITEM, trace(form) + ending)
    assert (scores["outcome"], scores["answer"], scores["premature_answer"]) == ("correct", "23", False)
    assert scores["final_correct"] and scores["steps_correct"]
    assert scores["paper_answered"] == ("<answer>" in ending)


def test_boxed_steps_may_be_revised_and_written_out_again_after_the_reasoning():
    boxed = trace(BOXED[0])
    revised = boxed.replace("{30}", "{31}. Wait, S4 = \\boxed{30}")
    scores = grade(ITEM, boxed, reasoning=revised)
    assert (scores["outcome"], scores["steps_correct"], scores["final_correct"]) == ("correct", True, True)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (trace(BOXED[0]).replace("\n", "\nThe answer is \\boxed{10}\n", 1), "self_corrected"),
        (trace(BOXED[0]).replace("{23}", "{20}") + "\nNo: \\boxed{23}", "self_corrected"),
        ("\\boxed{10}\n" + trace(BOXED[0]), "self_corrected"),
        (trace(BOXED[0]).replace("{23}", "{24}"), "step_error"),
        (trace(BOXED[0]).rpartition("\n")[0], "premature_answer"),
        ("S3 = \\boxed{23}\nS4 = 69\nS5 = 46\nS6 = \\boxed{49}", "step_error"),
        (trace(BOXED[0]) + "\n<answer>23 or 24</answer>", "missing_answer"),
        ("The answer is \\fbox{30}\n\n\\boxed{23}", "correct"),
        ("\\fbox{23}", "correct"),
        ("S3 = 23\nThe answer is \\fbox{23}\n\nNo idea.", "missing_answer"),
        ("\\boxed{23} or \\boxed{24}", "missing_answer"),
        ("<answer>24</answer>, or maybe <answer>23</answer>", "missing_answer"),
        ("$\\boxed{46/2}$ or $\\boxed{23.0}$", "correct"),
    ],
)
def test_boxes_hide_no_early_wrong_or_hedged_answer(reply, outcome):
    assert grade(ITEM, reply)["outcome"] == outcome


def test_a_boxed_step_is_no_answer_where_the_cap_fell():
    scores = grade(ITEM, "S3 = \\boxed{23}\nS4 = ", reasoning="Hm.", finish_reason="length")
    assert (scores["outcome"], scores["final_correct"]) == ("missing_answer", False)


@pytest.mark.parametrize(
    "reply",
    [
        "| Step | Variable | Value | Digits |\n|-|-|-|-|\n" + trace("| # | S@ | VALUE | 2 |"),
        "| Variable | Result | Previous |\n|-|-|-|\n" + trace("| S@ | VALUE | 99 |"),
        "| Step | Result | Check |\n|-|-|-|\n" + trace("| # | VALUE | 1 + 1 = 2 |"),
        "| Value | Variable |\n|-|-|\n" + trace("| VALUE | S@ |"),
        "| Step | Output | Value (8 digits) |\n|-|-|-|\n" + trace("| # | S@ | VALUE |"),
        "| Step | Value | Note |\n" + trace("| S@ | VALUE | 7 |"),
        trace("S @ = WORK = VALUE"),
        trace("S(@) = VALUE"),
        trace(r"S@ = VALUE \text{ dollars}"),
    ],
)
def test_tables_and_names_as_models_write_them(reply):
    assert given(ITEM, reply) == ["10", "30", "20", "23"]


def test_a_dashed_zero_is_a_value():
    assert given(item_of(procedure_of(), 3, -3), "S3 = -0-\n") == ["0"]


def right_among(item, answers, settings=SETTINGS):
    return [each for each in answers if grade(item, f"<answer>{each}</answer>", settings)["first_correct"]]


def test_where_nothing_can_drift_only_a_rounding_is_right():
    item = item_of(procedure_of("3 / 2"), 2365105.3, 9.0)  # 262,790.4777...
    right, slips = ["262,790.48", "262790.5", "262790", "262790.47778"], ["262,770.00", "262790.00", "262791"]
    assert right_among(item, right + slips) == right
    assert right_among(item, slips, replace(SETTINGS, tolerance=1e-3)) == slips
    total = item_of(procedure_of("3 + 2"), 4000.123, 250.5)  # 4,501.123
    assert right_among(total, ["4501.123", "4501.12", "4501.223", "4501.124"]) == ["4501.123", "4501.12"]


def test_the_tolerance_leaves_room_for_drift_from_rounded_steps():
    item = item_of(procedure_of("3 / 2", "4 * 2"), 7, 3)  # 10 / 3 * 3
    assert right_among(item, ["9.9999999", "9.9999", "9.99"]) == ["9.9999999", "9.9999"]


@pytest.mark.parametrize("content", ["undefined, or 0", "undefined (maybe 5)", "0 or undefined"])
def test_a_hedged_undefined_is_no_answer(content):
    assert grade(ITEM, f"<answer>{content}</answer>")["missing_answer"]
