"""What a caller of the workflow would get from a reply, and how the steps in it are read."""

import json

import pytest

from suites.base import Generation
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite

FORM = """\
name: form
inputs: {wages: number}
cases: [{wages: 1000}]
steps:
  - {name: line1, instruction: Enter the wages., value: wages}
  - {name: line2, instruction: Enter the credits., value: 0}
  - {name: net_pay, instruction: Add 200., value: line1 + line2 + 200}
  - {name: decision, instruction: Decide., value: "'approve'"}
  - {name: payout, instruction: Pay it., value: net_pay - 450}
"""
STEPS = {"line1": "1000", "line2": "0", "net_pay": "1200", "decision": "approve", "payout": "750"}
RIGHT = {"decision": "approve", "payout": 750}
OBJECT, DENIAL = json.dumps(RIGHT), json.dumps({"decision": "deny", "payout": 0})


def grader(folder, text):
    (folder / "form.yaml").write_text(text)
    suite = WorkflowSuite(WorkflowSettings(path=folder / "form.yaml"))
    (item,) = suite.items()
    return lambda reply, **more: suite.grade(item, Generation(reply, **more))


@pytest.fixture(scope="module")
def one_output(tmp_path_factory):
    return grader(tmp_path_factory.mktemp("one"), FORM)


@pytest.fixture(scope="module")
def two_outputs(tmp_path_factory):
    return grader(tmp_path_factory.mktemp("two"), FORM + "answer: [decision, payout]")


def lines(form):
    return "\n".join(form.replace("NAME", name).replace("VALUE", value) for name, value in STEPS.items())


NOT_GIVEN = [
    *(
        json.dumps(RIGHT | {"decision": each})
        for each in (
            *(["deny", "approve"], ["approve", "deny"], ["approve"], [["approve"]], "deny or approve"),
            *(
                {"value": ["deny", "approve"]},
                {"first": "deny", "second": "approve"},
                "approve?",
                "not approve",
            ),
            *("deny/approve", "deny -> approve", "approve, probably", "rejected option = approve", None),
        )
    ),
    *(
        json.dumps(RIGHT | {"payout": each})
        for each in (
            [0, 750],
            {"max": 750},
            {"value": 750, "unit": "thousand"},
            [{"value": 1}, {"value": 750}],
        )
    ),
    *(
        json.dumps({key: RIGHT})
        for key in (
            "rejected_option",
            "alternative",
            "example",
            "if_approved",
            "previous_result",
            "not_chosen",
        )
    ),
    json.dumps({"result": {"draft": RIGHT}}),
    json.dumps({"decision": "approve", "rejected_option": {"payout": 750}}),
    json.dumps({"decision": None, "result": RIGHT}),
    json.dumps({"Decision": "deny"} | RIGHT),
    f'{{"options": [{DENIAL}, {OBJECT}]}}',
    f'{{"results": [{DENIAL}, {OBJECT}]}}',
    f"[{DENIAL}, {OBJECT}]",
    f"[{OBJECT}, {DENIAL}]",
    f"{DENIAL} or {OBJECT}",
    f'{{"rejected_option": {OBJECT}, "decision": "de',
    f'{{"decision": deny, "rejected_option": {OBJECT}}}',
    f'{{"decision": "deny", other: {OBJECT}}}',
    OBJECT[:-1],
    *(
        f"Decision: {decision}\nPayout: {payout}"
        for decision, payout in (
            *(("approve, or deny", 750), ("approve (or deny)", 750), ("approve, unless it is late", 750)),
            *(
                ("approve", "750, maybe more"),
                ("approve", "750 (at least)"),
                ("approve", "750. Or maybe 800"),
                ("approve", "750 (x1000)"),
                ("approve", "750 (in thousands)"),
            ),
        )
    ),
    "Rejected decision: approve\nPayout: 750",
    "Decision: approve\nIf it were covered, payout: 750",
]


@pytest.mark.parametrize("form", ["{}", "<answer>{}</answer>"])
@pytest.mark.parametrize("reply", NOT_GIVEN)
def test_a_value_that_a_caller_would_not_get_is_wrong(two_outputs, form, reply):
    assert not two_outputs(form.format(reply))["final_correct"]


def test_a_draft_does_not_stand_in_for_a_last_object_that_hedges(two_outputs):
    assert not two_outputs(f'{OBJECT}\nOn reflection:\n{{"decision": ["deny", "approve"]}}')["final_correct"]


@pytest.mark.parametrize(
    "reply",
    [
        *(json.dumps({key: RIGHT}) for key in ("result", "final_answer", "output", "Response")),
        json.dumps(RIGHT | {"rejected_option": json.loads(DENIAL)}),
        json.dumps({"rejected_option": json.loads(DENIAL), "result": RIGHT}),
        json.dumps(RIGHT | {"payout": {"value": 750, "unit": "USD"}, "why": "x" * 5_000}),
        json.dumps({"steps": [{"name": name, "value": value} for name, value in STEPS.items()]}),
        f"{DENIAL}\nNo, that is wrong:\n{OBJECT}",
        "Decision: approve (it was not late)\nFinal payout: $750.00, after the deductible",
        "It was not late. Decision: approve\nPayout: 750. If you disagree, write to us.",
        "| Output | Value | Note |\n|---|---|---|\n| Decision | approve | in time |\n| Payout | 750 | 2 |",
    ],
)
def test_a_value_that_a_caller_would_get_is_right(two_outputs, reply):
    assert two_outputs(reply)["final_correct"]


@pytest.mark.parametrize("form", ["```json\n{}\n```", "```\n{}\n```\nThat is all }}", "Again: {}"])
@pytest.mark.parametrize(
    "before",
    [
        *(
            'I will reply as {"decision": ... and so on.',
            '{"decision": "deny", "payout": 0',
            '{"decision',
            '{"',
        ),
        *(
            '{"a": {"b": {"c": [1, 2',
            'The set {"basic", "plus" applies.',
            '{"why": "it was',
            "{{{",
            '{"a": 1,',
        ),
        *('<think>{"decision":</think>', 'He is 6" tall {"x": 5" wide', '{"a":' * 3_000 + " oops"),
    ],
    ids=lambda text: text[:30],
)
def test_an_object_is_found_after_a_brace_that_was_never_closed(two_outputs, before, form):
    assert two_outputs(f"{before}\n{form.format(OBJECT)}")["final_correct"]


@pytest.mark.parametrize(
    "unit", ['{"', '{"a":', '{"a": x ', '{"a":[', '{"a":1},', "| line1 ", "|-|\n", "Line "]
)
def test_a_long_broken_reply_is_graded(two_outputs, unit):
    assert not two_outputs(unit * (100_000 // len(unit)))["final_correct"]


@pytest.mark.parametrize(
    ("value", "right", "wrong"),
    [
        (
            "2365114.27 / 9",
            [
                "262,790.47",
                "262790.474",
                "262790.5",
                "262,790",
                "262790.4744444444",
                "262790.4745",
                "2.6279e5",
            ],
            [
                "262,770.00",
                "262,790.00",
                "262,790.48",
                "262790.46",
                "262790.40",
                "262791",
                "262,800",
                "262790.484",
            ],
        ),
        (
            "-2 / 3",
            ["-0.6667", "-0.66666...", "-2/3", "-0.6666666666666666"],
            ["-0.6666", "-0.66669", "-0.67"],
        ),
        ("10000000 / 3", ["3333333.33", "3333333.333"], ["3333333.34", "3333333.30", "3333300"]),
    ],
)
def test_only_a_rounding_of_the_reference_is_right(tmp_path, value, right, wrong):
    graded = grader(
        tmp_path, f"name: n\ninputs: {{}}\nsteps: [{{name: share, instruction: Do., value: {value}}}]"
    )
    for column in ("final_correct", "steps_correct"):
        assert [n for n in right + wrong if graded(f"share = {n}\n<answer>{n}</answer>")[column]] == right


def table(header, row):
    return f"{header}\n{'|---' * (header.count('|') - 1)}|\n{lines(row)}"


TRACES = [
    table("| Step | Value | Note |", "| NAME | VALUE | see rule 3 |"),
    table("| Step | Result | Rule |", "| NAME | VALUE | 12 |"),
    table("| Step | Result | Running total |", "| NAME | VALUE | 99 |"),
    table("| # | Name | Working | **Value** | Checked |", "| 1 | `NAME` | 1 + 2 | **VALUE** | yes |"),
    table("| Value | Step |", "| VALUE | NAME |"),
    table("| Step | Value before | Value after | Why |", "| NAME | 7 | VALUE | it is so |"),
    table("| Step | Got | Comment |", "| [NAME] | VALUE | 5 |"),
    table("| Step | Line | Note |", "| 1 | NAME = VALUE | fine |"),
    table("| Step | Value | Note |", r"| NAME | VALUE | a \| b |"),
    "Step | Value | Note\n--- | --- | ---\n" + lines("NAME | VALUE | 3"),
    lines("| NAME | VALUE | as the form says to do |"),
    f"| {' | '.join(STEPS)} |\n{'|:-:' * 5}|\n| {' | '.join(STEPS.values())} |",
    *(
        lines("NAME = VALUE").replace("line1", one).replace("line2", two).replace("net_pay", net)
        for one, two, net in (
            ("Line 1", "Line 2", "Net pay"),
            ("LINE_1", "line-2", "netPay"),
            ("**Line 1**", "Line #2", "net-pay"),
            ("line_{1}", "line₂", r"\text{Net Pay}"),
            (r"\text{Line 1}", r"\text{line}_2", r"net\_pay"),
            ("Line 1 (wages)", "- [Line 2]", "Net pay = Line 1 + Line 2 + 200"),
            ("Line 1", "Line 2", "Net pay: add 200 to line 1"),
        )
    ),
    lines("NAME := VALUE"),
    "| Step | Value | Note |\n" + lines("| NAME | VALUE | 7 |"),
    lines("| NAME | VALUE | ✓ |"),
    lines("| NAME | VALUE | ok |"),
    lines("NAME = VALUE").replace("= 0", "= -0-").replace("1200", r"1200 \text{ dollars}"),
]


@pytest.mark.parametrize("trace", TRACES)
def test_steps_are_read_in_tables_and_under_any_spelling(one_output, trace):
    assert one_output(f"{trace}\n\n<answer>750</answer>")["all_steps_correct"]
    slipped = one_output(f"{trace.replace('1200', '1300')}\n\n<answer>750</answer>")
    assert (slipped["first_error_name"], slipped["first_error_type"]) == ("net_pay", "wrong_value")


@pytest.mark.parametrize("name", ["Line 10", "Line 1a", "Line 1.5", "outline 1", "Line 11"])
def test_another_name_is_not_the_step(one_output, name):
    assert one_output(lines("NAME = VALUE").replace("line1", name))["first_error_name"] == "line1"


def test_a_right_value_in_another_column_earns_nothing(one_output):
    scores = one_output(table("| Step | Value | Expected |", "| NAME | 5 | VALUE |"))
    assert (scores["first_error_name"], scores["first_error_type"]) == ("line1", "wrong_value")


BOXED = [
    r"NAME = \boxed{VALUE}",
    r"$NAME = \fbox{VALUE}$",
    r"\[ \boxed{NAME = VALUE} \]",
    r"**NAME**: \boxed{\text{VALUE}}",
    "NAME = VALUE\n\\[\n\\boxed{VALUE}\n\\]",
    r"| NAME | \boxed{VALUE} |",
]


@pytest.mark.parametrize("ending", ["", "\nThe answer is \\boxed{750}.", "\n<answer>750</answer>"])
@pytest.mark.parametrize("form", BOXED)
def test_a_trace_that_boxes_each_step_is_correct(one_output, form, ending):
    scores = one_output(lines(form) + ending)
    assert (scores["outcome"], scores["premature_answer"], scores["all_steps_correct"]) == (
        "correct",
        False,
        True,
    )


def test_boxes_hide_no_early_wrong_or_missing_answer(one_output):
    trace = lines(BOXED[0])
    assert (
        one_output(trace.replace("\n", "\nThe answer is \\boxed{1000}\n", 1))["outcome"] == "self_corrected"
    )
    assert one_output(trace.replace("750", "751") + "\npayout = \\boxed{750}")["outcome"] == "self_corrected"
    cut = one_output("line1 = \\boxed{750}\nline2 = ", finish_reason="length")
    assert (cut["outcome"], cut["final_correct"]) == ("missing_answer", False)
    assert not one_output(f"{trace}\n<answer>750 or 751</answer>")["final_correct"]
