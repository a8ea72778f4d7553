"""Plants one fault in a correct trace, written in mixed notations, and expects its step and type back."""

from decimal import Decimal, localcontext

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from suites.arithmetic.items import generate_item, unpack
from suites.arithmetic.procedure import OPERATORS, Calculation
from suites.arithmetic.settings import ArithmeticSettings
from suites.grading.numbers import decimal_context
from tests.suites.arithmetic.grading_tools import grade

NOTATIONS = [
    "Step {n}: S{v} = S{i} {op} S{j} = {a} {op} {b} = {r}",
    "S{v} = {r}",
    "S{v}: {r}",
    "Step {n}: {a} {op} ({b}) = {r}",
    "**Step {n}:** S{v} = S{i} {sign} S{j}\n- S{v} = ({a}) {sign} ({b}) ≈ **{r}**",
    "S{v} = S{i} {op} S{j}\n   = {a} {op} {b}\n   = {r}",
    "\\[\nS_{{{v}}} = S_{{{i}}} {tex} S_{{{j}}} = {r}\n\\]",
    "| {n} | S{v} | S{i} {op} S{j} | {r} |",
    "Step {n}: S{v} = S{i} {op} S{j}. S{i} is {a} and S{j} is {b}, so {a} {op} {b} gives {r}.",
    "Next, S{v} = S{i} {op} S{j}. Roughly 2 * 3 = 6, but let me be careful. So S{v} is {r}.",
    '"S{v}": "{r}",',
]
SIGNS = {"+": "+", "-": "−", "*": "×", "/": "÷"}
TEX = {"+": "+", "-": "-", "*": "\\times", "/": "\\div"}
NUMBER_STYLES = [
    lambda value: f"{value:f}",
    lambda value: f"{value:,f}",
    lambda value: f"{value:f}".replace("-", "−"),
    lambda value: f"{value:.9e}",
    lambda value: "{} × 10^{}".format(*f"{value:.9e}".replace("+", "").split("e")),
]
DATASETS = ArithmeticSettings(variant="sound").datasets()
MISREADINGS = ["swapped_operands", "wrong_operation", "wrong_operand"]

items = st.builds(
    generate_item, st.sampled_from(DATASETS), st.integers(3, 20), st.integers(0, 50), variant=st.just("sound")
)
seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def do(step, values):
    with localcontext(decimal_context(10)):
        return OPERATORS[step.operator](values[step.left - 1], values[step.right - 1])


def misreadings(step, variable):
    others = [1, 2, *range(max(3, variable - 8), variable)]
    return {
        "swapped_operands": [Calculation(step.right, step.operator, step.left)],
        "wrong_operation": [step._replace(operator=each) for each in OPERATORS if each != step.operator],
        "wrong_operand": [step._replace(**{side: each}) for side in ("left", "right") for each in others],
    }


def planted_value(fault, step, values, rng):
    """A value of that type which neither the right step nor an earlier type explains."""
    rivals = [do(step, values)]
    candidates = [(rivals[0] * factor + 7).normalize(decimal_context(9)) for factor in (2, 3, 5)]
    for kind, steps in misreadings(step, len(values) + 1).items():
        if kind == fault:
            candidates = [do(each, values) for each in steps]
            break
        rivals += [do(each, values) for each in steps]

    def is_clear(value):
        margin = max(abs(value) / 100, 2 * Decimal(10) ** min(value.as_tuple().exponent, 0))
        return all(abs(value - rival) > margin for rival in rivals if rival.is_finite())

    clear = [value for value in candidates if value.is_finite() and is_clear(value)]
    assume(clear)
    return rng.choice(clear)


def executed(item, rng, fault=None, at=None):
    """The lines of the trace, and its last value."""
    procedure, x, y = unpack(item)
    values = [Decimal(str(x)), Decimal(str(y))]
    show = rng.choice(NUMBER_STYLES)
    lines = []
    for number, step in enumerate(procedure.steps, 1):
        values.append(planted_value(fault, step, values, rng) if number == at else do(step, values))
        assume(values[-1].is_finite())
        left, symbol, right = step
        names = {"n": number, "v": number + 2, "i": left, "j": right}
        numbers = {"a": show(values[left - 1]), "b": show(values[right - 1]), "r": show(values[-1])}
        signs = {"op": symbol, "sign": SIGNS[symbol], "tex": TEX[symbol]}
        lines.append(rng.choice(NOTATIONS).format(**names, **numbers, **signs))
    return lines, show(values[-1])


def graded(item, lines, answer, rng):
    return grade(item, rng.choice(["\n", "\n\n", "\r\n"]).join([*lines, f"<answer>{answer}</answer>"]))


@seeded
@given(items, st.randoms(use_true_random=True))
def test_a_correct_trace_has_no_error(item, rng):
    scores = graded(item, *executed(item, rng), rng)
    assert (scores["outcome"], scores["first_error_step"], scores["traced_steps"]) == (
        "correct",
        None,
        item.steps,
    )
    assert not (scores["premature_answer"] or scores["extra_steps"] or scores["looping"])


@seeded
@given(items, st.sampled_from([*MISREADINGS, "arithmetic_slip"]), st.randoms(use_true_random=True))
def test_a_wrong_value_is_found_with_its_type(item, fault, rng):
    at = rng.randint(1, item.steps)
    scores = graded(item, *executed(item, rng, fault, at), rng)
    assert (scores["first_error_step"], scores["first_error_type"], scores["traced_steps"]) == (at, fault, at)


@seeded
@given(items, st.randoms(use_true_random=True))
def test_stopping_early_is_found(item, rng):
    lines, answer = executed(item, rng)
    kept = rng.randint(1, item.steps - 1)
    scores = graded(item, lines[:kept], answer, rng)
    assert (scores["first_error_step"], scores["first_error_type"]) == (kept + 1, "stopped_early")
    assert scores["premature_answer"] and scores["under_executed"]


@seeded
@given(items, st.randoms(use_true_random=True))
def test_a_skipped_step_is_found(item, rng):
    lines, answer = executed(item, rng)
    at = rng.randint(1, item.steps - 1)
    del lines[at - 1]
    assume(not any(f"S{at + 2} is" in line for line in lines))  # that would give it a value after all
    scores = graded(item, lines, answer, rng)
    assert (scores["first_error_step"], scores["first_error_type"]) == (at, "skipped_step")
