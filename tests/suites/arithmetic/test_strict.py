"""The strict variant's promises, checked on the text of its items by an executor that works in fractions."""

import operator
import random
import re
from collections import Counter
from fractions import Fraction
from math import log

import pytest

from analysis.statistics import horizons
from analysis.statistics.sample import Sample
from suites.arithmetic.datasets import Dataset
from suites.arithmetic.items import generate, generate_item, record, unpack
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.errors import InputError
from tests.analysis.simulation import simulate
from tests.suites.arithmetic.grading_tools import grade
from tests.suites.arithmetic.running import Runner

DATASETS = ArithmeticSettings(variant="strict").datasets()
UNUSUAL = [
    Dataset("int_-20_20", "mixed", 3),
    Dataset("float_-5_0", "subtract", 1),
    Dataset("float_100_500", "mixed", 2),
    Dataset("int_1000000_10000000", "mixed", 4),
    Dataset("int_1_100", "mixed", 12),
]
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
ERRORS = (
    lambda value: value * Fraction(11, 10),
    lambda value: value * Fraction(19, 10),
    lambda value: value + 1,
    lambda value: value - 1,
    lambda value: -value,
    lambda value: 0,
)


def steps_of(item):
    lines = re.findall(r"= S(\d+) (.) S(\d+)", item.data["algorithm"])
    return [(int(left), OPERATORS[symbol], int(right)) for left, symbol, right in lines]


def execute(item, wrong_step=None, error=None):
    values = [None, Fraction(str(item.data["x"])), Fraction(str(item.data["y"]))]
    for number, (left, operation, right) in enumerate(steps_of(item), 1):
        value = operation(values[left], values[right])
        values.append(error(value) if number == wrong_step else value)
    return values[3:]


def strict(datasets, lengths, samples):
    return list(generate(datasets, lengths, samples, variant="strict"))


def test_an_error_at_any_step_fails_both_scorings():
    rng = random.Random(0)
    for item in strict(DATASETS + UNUSUAL, [1, 2, 3, 6, 17], 2):
        right = execute(item)[-1]
        for step in range(1, item.steps + 1):
            for error in rng.sample(ERRORS, 2):
                gap = abs(execute(item, step, error)[-1] - right)
                must_be_exact = "." not in item.data["expected_output"]
                assert gap > 0.001 and (must_be_exact or gap > abs(right) / 10_000), (item, step)


@pytest.mark.parametrize(("inputs", "look_back"), [("int_1_10", 1), ("float_1_10", 2), ("int_1_10", 7)])
def test_the_longest_items_keep_short_values_and_their_first_errors(inputs, look_back):
    item = generate_item(Dataset(inputs, "mixed", look_back), 10_000, 0, variant="strict")
    assert (item.axes["soundness"], item.axes["forgiveness"]) == ("sound", "0%")
    assert max(map(len, record(item)["intermediate_values"])) <= len("-123.625")
    assert set("+-*/" if "int" in inputs else "+-") <= set(item.data["algorithm"])
    for step in (1, 5_000):
        values = execute(item, step, ERRORS[2])
        scores = grade(item, f"<answer>{float(values[-1])}</answer>")
        assert not scores["first_correct"] and not scores["paper_first_correct"]
        assert max(map(abs, values)) < 2_000


def test_a_flawless_executor_scores_100_percent():
    runner = Runner("trace", variant="strict")
    for item in strict(DATASETS + UNUSUAL, [1, 5, 95], 1):
        assert Fraction(item.data["expected_output"]) == execute(item)[-1]
        attempt = runner.simulated(item, digits=8)
        assert attempt.has(paper_first_correct=True, final_correct=True, first_error_step=None)


def test_items_follow_the_papers_grammar_and_use_their_look_back():
    assert len(DATASETS) == 40
    for item in strict([*DATASETS, *UNUSUAL, Dataset("int_1_10", "mixed", 90)], [95], 2):
        procedure, reach = unpack(item).procedure, item.axes["look_back"]
        assert (len(procedure.steps), procedure.steps[0], procedure.look_back) == (95, (1, "+", 2), reach)
        assert all(1 != step.left != step.right != 1 for step in procedure.steps[1:])
        assert procedure.operation == item.axes["operation"]
        assert 0 not in execute(item)


@pytest.mark.parametrize(("operation", "look_back"), [("subtract", 1), ("mixed", 1), ("mixed", 4)])
def test_the_answer_cannot_be_guessed_or_copied(operation, look_back):
    items = strict([Dataset("int_1_10", operation, look_back)], [15], 600)
    answers = [float(item.data["expected_output"]) for item in items]
    assert max(Counter(answers).values()) < 0.05 * len(items)
    assert len({item.data["algorithm"] for item in items}) > 0.9 * len(items)
    for item, answer in zip(items, answers, strict=True):
        x, y = item.data["x"], item.data["y"]
        assert answer not in (x, y, x + y, 42)


@pytest.mark.parametrize(
    ("variant", "operation", "at_fault"),
    [
        ("strict", "mixed", ["int_0_2", "int_2_3", "float_0_1000", "int_0_100000000"]),
        ("sound", "add", ["int_20000_30000", "float_500_600"]),
        ("paper", "multiply", ["int_100000000000_200000000000", "int_300000000000_400000000000"]),
    ],
)
def test_a_refusal_names_every_dataset_at_fault_before_any_item(variant, operation, at_fault):
    datasets = [Dataset(inputs, operation, 1) for inputs in ("int_1_10", *at_fault)]
    with pytest.raises(InputError) as refusal:
        next(generate(datasets, [5, 400], variant=variant))
    assert set(re.findall(rf"(\w+)-{operation}-lb1 at 400 steps", str(refusal.value))) == set(at_fault)


@pytest.mark.parametrize(
    ("horizon", "samples"), [(10, 200), (100, 60), pytest.param(1_000, 40, marks=pytest.mark.slow)]
)
def test_a_known_error_rate_gives_the_horizon_that_theory_predicts(horizon, samples):
    rate = 1 - 0.5 ** (1 / horizon)
    lengths = (horizon * 2 // 5, horizon, horizon * 2)
    settings = ArithmeticSettings(("int_1_10",), ("mixed",), (3,), lengths, samples, variant="strict")
    sample = Sample(simulate(ArithmeticSuite(settings), {"sim-steady": {"error_rate": rate}}))
    row = horizons.horizons(sample).filter(level=0.5).row(0, named=True)
    assert row["low"] <= horizon <= row["high"]
    # Three standard errors of the logarithm of a horizon that is read from accuracy near 50%.
    assert abs(log(row["value"] / horizon)) < 3 / (log(2) * samples**0.5)
    # The answer is right where the steps are, but for two errors that cancel.
    assert sample.rows["lucky"].mean() < 0.02
