import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from suites.base import Generation
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from tests.suites.workflow.scripting import converse

FILE = """\
name: order
tables:
  fees: {bulk: 0, small order: 4.50}
inputs:
  prices: {type: list, of: number}
cases:
  - prices: [1000.25, 20]
steps:
  - {name: net_sum, instruction: Start at 0., value: 0}
  - for: price
    in: prices
    instruction: For each price
    steps:
      - {name: tax, instruction: Take 10 percent in cents., value: "round(price / 10, 2)"}
      - {name: net_sum, instruction: Add price and tax., value: net_sum + price + tax}
  - {name: large, instruction: Is it over 1100?, value: net_sum > 1100}
  - if: large
    instruction: If so
    steps:
      - {name: kind, instruction: It is bulk., value: "'bulk'"}
    else:
      - {name: warning, instruction: Warn., value: 1}
      - {name: kind, instruction: It is a small order., value: "'small order'"}
  - {name: total, instruction: Add the fee., value: "net_sum + fees[kind]"}
"""
RIGHT = """\
net_sum = 0
tax[1] = 100.03
net_sum[1] = 1100.28
tax[2] = 2
net_sum[2] = 1122.28
large = true
kind = bulk
total = 1122.28
<answer>1122.28</answer>"""
# Grading must need nothing but the item.
GRADER = WorkflowSuite(WorkflowSettings())


@pytest.fixture
def item(load):
    return next(load(FILE).items())


def diagnosis(scores):
    return tuple(
        scores[name] for name in ("outcome", "first_error_step", "first_error_name", "first_error_type")
    )


def flags(scores):
    return {name for name in GRADER.measures.flags if scores[name]}


FORMS = {
    "as asked": RIGHT,
    "unnumbered passes": RIGHT.replace("[1]", "").replace("[2]", ""),
    "unnumbered and restated": RIGHT.replace("tax[2]", "So far net_sum = 1100.28\ntax[2]")
    .replace("tax[1] = ", "tax = 100.025\ntax = ")
    .replace("[1]", "")
    .replace("[2]", ""),
    "prose": RIGHT.replace(" = ", " is "),
    "prose before a value": RIGHT.replace("kind =", "Since large is true, and net_sum is big: kind ="),
    "chains": RIGHT.replace("[1] = 1100", "[1] = net_sum + price + tax = 0 + 1000.25 + 100.03 = 1100"),
    "chain over lines": RIGHT.replace("total = ", "total = net_sum + 0\n  = 1122.28 + 0\n  = "),
    "markdown": RIGHT.replace("tax[1] = 100.03", "2. **Tax[1]** = **$100.03**").replace(
        "kind = bulk", '- `kind = "Bulk"`'
    ),
    "money": RIGHT.replace("1122.28", "€1,122.28").replace("= 2\n", "= 2.00 euros.\n"),
    "colons": RIGHT.replace(" = ", ": ").replace("true", "Yes"),
    "table": "\n".join(f"| {line.replace(' = ', ' | working | ')} |" for line in RIGHT.splitlines()),
    "latex": RIGHT.replace("net_sum[1] = 1100.28", r"\( \text{net\_sum}[1] = 1{,}100.28 \)"),
    "remarks": RIGHT.replace("100.03\n", "100.025 → 100.03 (as 5 = half)\n")
    .replace("true", "true (1122.28 > 1100)")
    .replace("bulk", "bulk, since it is large")
    .replace("= 2\n", "= 2.000, rounded to 2.00\n"),
    "one line": RIGHT.replace("\n", ", ", 5),
    "restated first": RIGHT.replace("total =", "total = net_sum + fee\ntotal =").replace(
        "kind =", "kind: see\nkind ="
    ),
    "revised": RIGHT.replace("tax[2] = 2", "tax[2] = 3\nNo, wait.\ntax[2] = 2"),
    "summary": RIGHT.replace("<answer>", "So net_sum = 1122.28\ntax[1] = 100.03\n<answer>"),
    "branch not taken": RIGHT.replace("kind =", "warning = N/A\nkind ="),
    "draft in reasoning": f"<think>kind = maybe small\ntax[1] = 7\n</think>{RIGHT}",
    "trace in reasoning": "<think>" + RIGHT.replace("total =", "</think>total ="),
    "answer ends the line": RIGHT.replace("total = 1122.28\n", "total = "),
    "crlf": RIGHT.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("reply", FORMS.values(), ids=FORMS)
def test_a_right_reply_in_any_form(item, reply):
    scores = GRADER.grade(item, Generation(reply))
    assert (diagnosis(scores), flags(scores)) == (("correct", None, None, None), set())
    assert scores["all_steps_correct"]


def carried(old, new):
    return RIGHT.replace(old, new).replace("1122.28", "1122.27").replace("1100.28", "1100.27")


WRONG = RIGHT.replace("<answer>1122.28", "<answer>5")
FAILURES = {
    "a cent": (carried("100.03", "100.02"), ("step_error", 2, "tax", "rounding"), set()),
    "lucky": (RIGHT.replace("tax[2] = 2", "tax[2] = 9"), ("correct", 4, "tax", "wrong_value"), {"lucky"}),
    "misreported": (WRONG, ("wrong_answer", None, None, None), set()),
    "skipped": (
        WRONG.replace("tax[1] = 100.03\n", ""),
        ("under_executed", 2, "tax", "skipped_step"),
        {"under_executed"},
    ),
    "stopped": (
        RIGHT[: RIGHT.index("tax[2]")] + "<answer>1100.28</answer>",
        ("premature_answer", 4, "tax", "stopped_early"),
        {"premature_answer", "under_executed"},
    ),
    "a pass too many": (
        WRONG.replace("large", "tax[3] = 1\nlarge"),
        ("extra_steps", None, None, None),
        {"extra_steps"},
    ),
    "wrong branch": (
        WRONG.replace("kind = bulk", "warning = 1"),
        ("extra_steps", 7, "kind", "wrong_branch"),
        {"extra_steps", "under_executed"},
    ),
    "impossible look-up": (WRONG.replace("bulk", "huge"), ("step_error", 7, "kind", "wrong_value"), set()),
    "no answer": (RIGHT.split("<")[0], ("missing_answer", None, None, None), {"missing_answer"}),
    "no trace": ("<answer>5</answer>", ("no_trace", None, None, None), {"no_trace"}),
    "corrected": (
        WRONG + "<answer>1122.28</answer>",
        ("self_corrected", None, None, None),
        {"self_corrected"},
    ),
    "echo": (WRONG + "<answer>5</answer>" * 20, ("wrong_answer", None, None, None), {"looping"}),
}


@pytest.mark.parametrize(("reply", "expected", "raised"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_placed_and_classed(item, reply, expected, raised):
    scores = GRADER.grade(item, Generation(reply))
    assert (diagnosis(scores), flags(scores)) == (expected, raised)


def test_steps_after_a_slip_are_judged_on_the_models_own_path(item):
    reply = RIGHT.split("net_sum[2]")[0] + (
        "net_sum[2] = 122.28\nlarge = false\nwarning = 1\nkind = Small order\n"
        "total = 126.78\n<answer>126.78</answer>"
    )
    scores = GRADER.grade(item, Generation(reply))
    assert (diagnosis(scores), flags(scores)) == (("step_error", 5, "net_sum", "wrong_value"), set())
    views = GRADER.explain(item, Generation(reply))
    assert [view.verdict for view in views] == ["ok"] * 4 + ["wrong"] + ["ok"] * 4 + ["wrong"]
    assert (views[4].instruction, views[4].expected) == ("net_sum[2]: Add price and tax.", "1122.28")
    assert [(view.expected, view.follows) for view in views[5:8]] == [
        ("true", "false"),
        ("", "1"),
        ("bulk", "small order"),
    ]
    assert views[8].expected == views[9].expected != views[8].follows == "126.78"
    assert [view.follows for view in views[:5]] == [None] * 5


def test_a_value_that_the_cap_cut_off_is_not_a_wrong_value(item):
    scores = GRADER.grade(item, Generation(RIGHT[: RIGHT.index("22.28")], finish_reason="length"))
    assert diagnosis(scores) == ("missing_answer", 5, "net_sum", "stopped_early")
    assert scores["truncated"]


def test_a_value_that_the_cap_cut_off_on_the_first_line_is_not_read(load):
    suite = load("name: one\ninputs: {}\nsteps: [{name: x, instruction: Do it., value: 123456}]\n")
    (item,) = suite.items()
    generation = Generation("x = 12345", finish_reason="length")
    assert suite.explain(item, generation)[0].verdict == "missing"
    assert suite.grade(item, generation)["first_error_type"] is None


def test_an_answer_only_in_the_reasoning_does_not_reach_the_caller(item):
    scores = GRADER.grade(item, Generation("", reasoning=RIGHT))
    assert (scores["first_correct"], scores["final_correct"]) == (True, False)


@pytest.mark.parametrize(
    ("step", "answer", "right"),
    [
        ("value: 1234567.89", "1,234,567.890", True),
        ("value: 1234567.89", "1234567.88", False),
        ("value: 5", "5 million", False),
        ("value: 5", "5, or 6", False),
        ("value: -5", "−$5", True),
        ("value: 5", "-5", False),
        ("value: 2 / 3", "0.66667", True),
        ("value: 2 / 3", "0.67", False),
        ("value: 2 / 3, tolerance: 0.01", "0.67", True),
        ("value: 1 < 2", "Yes.", True),
        ("value: 1 < 2", "1", False),
        ("value: \"'hold'\"", '**"Hold"**', True),
        ("value: \"'hold'\"", "result = hold", True),
        ("value: \"'hold'\"", "hold, then approve", False),
        ("value: \"'hold'\"", "hold (manager)", False),
        ("value: \"'hold'\", match_case: true", "Hold", False),
        ("value: \"'l’été'\"", "l'e\u0301te\u0301", True),
        ("value: \"'007'\"", "7", False),
        ("value: \"'a=b'\"", "a=b", True),
        ("value: \"''\"", '""', True),
    ],
)
def test_what_matches(load, step, answer, right):
    suite = load(f"name: one\ninputs: {{}}\nsteps:\n  - {{name: result, instruction: Do it., {step}}}\n")
    (item,) = suite.items()
    assert suite.grade(item, Generation(f"<answer>{answer}</answer>"))["final_correct"] == right


@pytest.mark.parametrize(
    ("strategy", "rule"), [("trace", "one line of the form"), ("answer_only", "no steps")]
)
def test_strategies(item, strategy, rule):
    generation, prompt = converse(GRADER, strategy, item, lambda _: "<answer>1122.28</answer>")
    assert rule in prompt
    assert GRADER.grade(item, generation)["final_correct"]
    assert GRADER.grade(item, Generation(prompt))["outcome"] == "missing_answer"


@pytest.mark.parametrize(
    "unit", ["tax = 1, ", "tax[1]", "(", "9", "\n= 1", "a\\_", "tax = (a) (\n", "<answer>1</answer>"]
)
def test_a_long_loop_is_graded(item, unit):
    assert GRADER.grade(item, Generation("tax = " + unit * (200_000 // len(unit))))["looping"]


PIECES = [
    *RIGHT.split(),
    *"\n ,()|:",
    "<answer>",
    "</answer>",
    "1e999999999999",
    "1e-99999999",
    "0/0",
    "</think>",
]


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(PIECES), max_size=20).map("".join), st.sampled_from(["tax[1] = ", "<answer>"])
)
def test_any_text_gets_every_score(item, text, start):
    generation = Generation(f"{start}{text}</answer>")
    assert GRADER.grade(item, generation).keys() == GRADER.measures.scores.keys()
    assert GRADER.explain(item, generation)[-1].expected == "1122.28"
