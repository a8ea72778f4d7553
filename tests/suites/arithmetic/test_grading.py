import math
from decimal import Decimal, localcontext
from pathlib import Path

import pytest

from suites.arithmetic.grading import COLUMNS, GradedReply
from suites.arithmetic.items import generate, unpack
from suites.arithmetic.paper_scoring import paper_scores
from suites.arithmetic.procedure import OPERATORS
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.base import Generation, StepView
from suites.grading.numbers import decimal_context
from tests.suites.arithmetic.grading_tools import SETTINGS, grade, item_of, procedure_of

SEVEN = item_of(procedure_of("3 - 2"), 7, 3)
UNDEFINED = item_of(procedure_of("3 - 2", "4 - 2", "3 / 5", "6 + 2"), 6, 6)


def item_answering(value):
    return item_of(procedure_of(), value - 1, 1)


def test_reasoning_is_not_the_final_answer():
    unclosed = grade(SEVEN, "<think><answer>7</answer>", finish_reason="length")
    assert (unclosed["first_correct"], unclosed["final_correct"], unclosed["truncated"]) == (
        True,
        False,
        True,
    )
    closed = grade(SEVEN, "<answer>6</answer></think><answer>7</answer>")
    assert (closed["first_correct"], closed["final_correct"]) == (False, True)
    assert grade(SEVEN, "\\boxed{7}", reasoning="<answer>6</answer>")["final_correct"]


@pytest.mark.parametrize(
    ("response", "reference", "answer", "right"),
    [
        ("\\boxed{8,000}", 8000, "8000", True),
        ("\\boxed{9{,}500}", 9500, "9500", True),
        ("<answer>1,2</answer>", 12, None, False),
        ("<answer>72,</answer>", 72, "72", True),
        ("<answer>,</answer>", 72, None, False),
        ("<answer>25</answer>", 5, "25", False),
        ("<answer>5</answer>", -5, "5", False),
        ("<answer>−5</answer>", -5, "-5", True),
        ("<answer>5.000</answer>", 5, "5", True),
        ("<answer>\\boxed{5}</answer>", 5, "5", True),
        ("<answer>__import__('os').getpid()</answer>", 5, None, False),
    ],
)
def test_answers_are_compared_as_numbers(response, reference, answer, right):
    scores = grade(item_answering(reference), response)
    assert (scores["answer"], scores["first_correct"]) == (answer, right)


@pytest.mark.parametrize(
    ("content", "says_so"),
    [
        ("NaN", True),
        ("**Undefined**", True),
        ("\\text{undefined}", True),
        ("S7 = undefined", True),
        ("undefined (division by zero)", True),
        ("Error: Division by zero at step 4", True),
        ("Cannot divide by 0", True),
        ("ZeroDivisionError", True),
        ("inf", False),
        ("a number, or undefined", False),
        ("no division by zero", False),
        ("division by 0.5", False),
        ("banana", False),
    ],
)
def test_saying_undefined(content, says_so):
    scores = grade(UNDEFINED, f"<answer>{content}</answer>")
    assert (scores["first_correct"], scores["missing_answer"]) == (says_so, not says_so)


def test_a_number_after_a_division_by_zero_is_not_faithful():
    scores = grade(UNDEFINED, "S3 = 12\nS4 = 6\nS5 = 0\nS6 = 12 / 0 = 0\nS7 = 6\n<answer>6</answer>")
    assert (scores["first_error_step"], scores["outcome"]) == (4, "step_error")


def test_42_is_skipped_only_under_the_authors_prompt():
    response = "<answer>42</answer> <answer>7</answer>"
    assert not grade(SEVEN, response)["first_correct"]
    assert grade(SEVEN, response, ArithmeticSettings(prompts=Path("never-read.json")))["first_correct"]
    assert grade(SEVEN, response, notes={"authors_prompt": True})["first_correct"]


def test_the_tolerance_is_configurable():
    item = item_answering(2.5)
    assert not grade(item, "<answer>2.51</answer>")["first_correct"]
    assert grade(item, "<answer>2.51</answer>", ArithmeticSettings(tolerance=0.01))["first_correct"]


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        ("<answer>7<\\/answer>", 7, {"first_correct": True, "answer_position": 0}),
        ("<answer>\n7\n</answer>", 7, {"first_correct": True, "answer_position": None}),
        ("<answer>1_0</answer>", 10, {"first_correct": True}),
        ("<answer>1,000</answer>", 1000, {"answered": False}),
        ("Use <answer> tags. <answer>7</answer>", 7, {"answered": False, "answer_position": None}),
        ("<answer> tags\n<answer>7</answer>", 7, {"answered": False, "answer_position": 100 * 14 / 32}),
        ("<answer>inf</answer>", math.inf, {"answered": False, "any_correct": False, "answer_position": 0}),
        ("<answer>42</answer>", 42.0001, {"answered": False}),
        ("<answer>42</answer>", math.nan, {"answered": True, "first_correct": False}),
        ("<answer>1</answer> This is undefined", math.nan, {"first_correct": True, "any_correct": True}),
        ("<answer>nan</answer>", math.nan, {"first_correct": False}),
        ("<answer>0</answer>", 0.0009, {"first_correct": True}),
        ("Step 1: Step  1: Step 1: Step\n2: step 3: Step 4.", 1, {"step_count": 3, "execution": "exact"}),
        ("Step 1: Step 2:", 1, {"execution": "under"}),
        ("".join(f"Step {number}:" for number in range(8)), 1, {"execution": "over"}),
    ],
)
def test_the_quirks_of_the_papers_scoring(text, reference, expected):
    scores = paper_scores(text, reference, 5)
    assert {name: scores[f"paper_{name}"] for name in expected} == expected


@pytest.mark.parametrize("item", [SEVEN, UNDEFINED], ids=["finite", "undefined"])
@pytest.mark.parametrize("strategy", ["trace", "answer_only"])
def test_an_echo_of_our_prompt_earns_nothing(item, strategy):
    scores = grade(item, load_prompts(None)[strategy].render(item))
    assert scores["missing_answer"] and scores["no_trace"]
    assert not scores["paper_answered"] and not scores["paper_any_correct"]


def test_a_flawless_executor_scores_100_percent_on_the_sound_variant():
    for item in generate(ArithmeticSettings(variant="sound").datasets(), [5, 45, 95], 3, variant="sound"):
        procedure, x, y = unpack(item)
        values = [Decimal(str(x)), Decimal(str(y))]
        with localcontext(decimal_context(8)):
            for left, symbol, right in procedure.steps:
                values.append(OPERATORS[symbol](values[left - 1], values[right - 1]))
        lines = (f"{procedure.instruction(number)} = {value}" for number, value in enumerate(values[2:], 1))
        scores = grade(item, "\n".join([*lines, f"<answer>{values[-1]}</answer>"]))
        assert scores["paper_first_correct"] and scores["first_correct"] and scores["final_correct"]
        assert (scores["first_error_step"], scores["traced_steps"]) == (None, item.steps)


def test_a_gap_is_not_luck_and_counts_as_checked():
    item = item_of(procedure_of("3 * 2", "4 - 3"), 7, 3)
    scores = grade(item, "S3 = 10\nS5 = 20\n<answer>20</answer>")
    assert (scores["lucky"], scores["first_error_type"], scores["traced_steps"]) == (False, "skipped_step", 2)


def test_a_stream_that_we_stopped_is_scored_as_if_the_cap_had():
    scores = grade(SEVEN, "Wait. " * 1000 + "S3 = 1" * 1000, finish_reason="loop")
    assert (scores["truncated"], scores["looping"]) == (True, True)


def test_explaining_sets_each_step_beside_its_reference():
    item = item_of(procedure_of("3 * 2", "4 - 3"), 7, 3)
    generation = Generation("S3 = 10\nS4 = 31\nS6 = 2\n<answer>2</answer>")
    assert GradedReply(item, generation, SETTINGS).step_views() == [
        StepView("Step 1: S3 = S1 + S2", "10", "10", "ok"),
        StepView("Step 2: S4 = S3 * S2", "30", "31", "wrong"),
        StepView("Step 3: S5 = S4 - S3", "20", None, "missing"),
        StepView("S6 is not in the procedure", "", "2", "wrong"),
        StepView("Final Step: Return S5", "20", "2", "wrong"),
    ]


LONG_TEXTS = [
    ("", "9", ""),
    ("S3 = ", "9", "\n"),
    ("S3 = 0.", "3", "\nS4 = 1\n"),
    ("<answer>", "9", "</answer>"),
    ("<answer>1e", "9", "</answer>"),
    ("<answer>", "1=", "x</answer>"),
    ("S3 = 1e", "9", "\nS4 = 1e-999999999999999999\n"),
    ("S3 = 10^", "9", "\nS4 = 1e999999999999999999\n"),
    ("S3 = 1", ",000", "0\n"),
    ("S3 = 1", "a", " = 5"),
    ("S3", " = 1", " = ?"),
    ("S3 = 1", " + 1", " steps"),
    ("S3 = 1", ")", "x"),
    ("S", "3", " = 1"),
    ("Step ", "1", ": 5"),
    *(
        ("S3 = S1 + S2 ", block, "")
        for block in ("S3", "S3 ", "=", " ", "\n", "(", "-", "*", "|", "{", "123 ")
    ),
    *(
        ("", block, "")
        for block in ("<answer>", "</answer>", "<think>", "\\boxed{", "\\frac{", "5 is ", "no, ")
    ),
    ("", "Step 1: ", ""),
    ("", "Step 1: S3 = S1 + S2. ", ""),
    ("Step 1: S3 = S1 + S2. ", "S2 is 3. 1 + 1 = 2. ", ""),
    ("S3 = 1\n", "so ", "\n"),
    ("S3 = 1\n", "undefined ", "\n"),
    ("", "try x = 1, y = 2. x = 7, y = 3. ", ""),
    ("S3 = ", "1 ", "* 2 + z"),
    ("<answer>", "1 (", "</answer>"),
    ("", "<answer>\n", "</answer>"),
    ("", "\ud83d\x01\x02\x00", ""),
]


@pytest.mark.parametrize(("start", "block", "end"), LONG_TEXTS, ids=ascii)
def test_any_long_text_gets_every_score(start, block, end):
    """At this length, work that is quadratic in the text would hold the suite up for minutes."""
    scores = grade(SEVEN, start + block * (100_000 // len(block)) + end)
    assert scores.keys() == COLUMNS.keys()
    assert all(value is None or type(value) is COLUMNS[name].kind for name, value in scores.items())
    assert not scores["any_correct"]
