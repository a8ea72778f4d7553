"""How often a wrong step still leads to a right answer, and the axes that say so."""

import random
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from statistics import mean

import pytest

from suites.arithmetic.items import generate, unpack
from suites.arithmetic.procedure import apply, as_float
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.soundness import matches
from tests.suites.arithmetic.grading_tools import grade, item_of, procedure_of

DOCS = Path(__file__).parents[3] / "docs" / "arithmetic.md"
ROWS = {"paper": "The paper's sound items", "sound": "The `sound` variant", "strict": "The `strict` variant"}


def answer_after_an_error(procedure, x, y, rng):
    values, wrong_step = [x, y], rng.randrange(len(procedure.steps))
    for place, (left, symbol, right) in enumerate(procedure.steps):
        value = apply(symbol, values[left - 1], values[right - 1])
        values.append(as_float(value) * rng.uniform(1.1, 1.9) if place == wrong_step else value)
    return values[-1]


@pytest.mark.slow
@pytest.mark.parametrize("variant", ROWS)
def test_the_documented_share_of_errors_is_forgiven_where_the_axis_says(variant):
    rng, passed, by_band = random.Random(0), defaultdict(list), defaultdict(list)
    for item in generate(ArithmeticSettings(variant=variant).datasets(), [5, 95], 20, variant=variant):
        draw = unpack(item)
        reference = draw.procedure.evaluate(draw.x, draw.y)[-1]
        for _ in range(5 if item.axes["soundness"] == "sound" else 0):
            answer = answer_after_an_error(*draw, rng)
            passed["paper's", item.steps].append(abs(as_float(answer) - as_float(reference)) < 0.001)
            passed["ours", item.steps].append(matches(Decimal(answer), reference))
            by_band[item.axes["forgiveness"]].append(passed["ours", item.steps][-1])

    shares = (f"{mean(passed[scoring, steps]):.0%}" for scoring in ("paper's", "ours") for steps in (5, 95))
    assert f"| {ROWS[variant]} | {' | '.join(shares)} |" in DOCS.read_text()
    for band, results in by_band.items():
        bounds = [int(bound) / 100 for bound in band.rstrip("%").split("-")]
        assert bounds[0] - 0.01 <= mean(results) <= bounds[-1] + 0.01, band


@pytest.mark.parametrize(
    ("steps", "x", "forgiveness", "largest"),
    [
        (["3 + 2"], 5, "0%", "0 to 1e2"),
        (["3 + 2", "3 * 2"], 50, "26-50%", "1e2 to 1e4"),  # S4 is never read
        (["3 + 2", "4 - 3", "5 + 2"], 5, "1-25%", "0 to 1e2"),  # S3 cancels
        (["3 - 1", "4 + 1"], 1e9, "26-50%", "1e8 to 1e16"),  # S4 is lost beside S1
        (["3 - 3", "3 / 4"], 5, "undefined", "0 to 1e2"),
        ([f"{each} * {each}" for each in range(3, 13)], 5, "undefined", "1e16 and up"),
    ],
)
def test_the_axes(steps, x, forgiveness, largest):
    axes = item_of(procedure_of(*steps), x, 3).axes
    assert (axes["forgiveness"], axes["largest_value"]) == (forgiveness, largest)


@pytest.mark.parametrize(
    ("answer", "step", "x", "y", "error"),
    [
        ("101", "3 * 2", 15, 5, 0.01),
        ("-100", "3 * 2", 15, 5, 2),
        ("1e999", "3 * 2", 15, 5, None),
        ("undefined", "3 * 2", 15, 5, None),
        ("0", "3 * 2", 15, 0, 0),
        ("0.5", "3 * 2", 15, 0, 0.5),  # where the reference is 0, the error is absolute
        ("undefined", "3 / 2", 15, 0, 0),
        ("1", "3 / 2", 15, 0, None),
    ],
)
def test_the_relative_error(answer, step, x, y, error):
    assert grade(item_of(procedure_of(step), x, y), f"<answer>{answer}</answer>")["answer_error"] == error
