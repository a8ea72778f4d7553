"""Formulas, helpers, `elif`, `stop` and optional inputs, from the file to the grade."""

import asyncio
import json
import random
from functools import cache
from pathlib import Path

import pytest

from suites.base import Generation
from suites.errors import InputError
from suites.probing import ALONE, ProbedStep
from suites.strategies import stepwise
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from tests.suites.workflow.scripting import simulated_scores

TAX = Path(__file__).parents[3] / "examples" / "workflows" / "tax"
HEAD = """name: parts
inputs:
  x: number
  bonus: {type: number, default: 5, description: Paid once}
  note: {type: text, optional: true}
  lines: {type: list, default: [], of: {type: record, fields: {off: {type: number, optional: true}}}}
"""
BANDS = """steps:
  - {name: total, instruction: Add the bonus to x., value: x + bonus}
  - {let: before, value: total}
  - {stop: total < 0, instruction: Stop if total is negative.}
  - {if: total > 100, instruction: If above 100, steps: [{let: rate, instruction: The rate is 3., value: 3}]}
  - {elif: total > 10, instruction: If above 10, steps: [{let: rate, instruction: The rate is 2., value: 2}]}
  - else: [{let: rate, instruction: The rate is 1., value: 1}]
  - {name: total, instruction: Multiply total by the rate., value: total * rate}
  - {name: gain, instruction: Say by how much total has grown., value: total - before}
cases: [{x: 200}, {x: 20, bonus: 0}, {x: 1, bonus: null}, {x: -9}]
"""


def one_step(value, formulas="{}", case="{x: 2}"):
    step = f'{{name: y, instruction: Do it., value: "{value}"}}'
    return f"{HEAD}formulas: {formulas}\nsteps:\n  - {step}\ncases: [{case}]\n"


def answers(suite):
    return [suite.record(item)["answer"] for item in suite.items()]


def by_steps(suite, item):
    async def ask(request):
        return suite.simulate(request, {}, random.Random(0))

    return asyncio.run(stepwise.make(suite, stepwise.StepwiseSettings(votes=1)).run(item, ask))


@pytest.mark.parametrize(
    ("formulas", "value", "answer"),
    [
        ("{net: x - 1}", "net * 10 + net()", "11"),
        ("{'less(a, b)': a - b}", "less(9, less(x, 1)) * 2", "16"),
        ("{net: x - 1, twice(x): net + x}", "twice(100)", "101"),
        ("{scaled(k): 'sum(n * k for n in [1, 2])'}", "sum(scaled(n) for n in [10])", "30"),
        ("{net: x - 1}", "sum(net for net in [7])", "7"),
        ("{paid: x + bonus}", "paid + sum(bonus for bonus in [10])", "17"),
        ("{}", "given(bonus) or given(note) or len(lines) > 0", "false"),
    ],
)
def test_a_formula_means_the_same_wherever_it_is_used(load, formulas, value, answer):
    assert answers(load(one_step(value, formulas))) == [answer]


def test_a_field_may_be_left_out(load):
    text = one_step(
        "sum(each.off for each in lines if given(each.off))", case="{x: 1, lines: [{}, {off: 3}]}"
    )
    assert answers(load(text)) == ["3"]


DOUBLING = "{f0(a): a + a, " + ", ".join(f"f{n + 1}(a): f{n}(f{n}(a))" for n in range(9)) + "}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (one_step("f(1, 2)", "{f(a): a}"), r"line 9: step y, `value`: the formula f takes 1 argument"),
        (one_step("nett(1)", "{net(a): a}"), "line 9: .*no function nett. Did you mean net"),
        (one_step("f", "{f: y + 1}"), "line 9: .*the formula f, on line 7, uses y"),
        (one_step("1", "{f: bonu}"), "line 7: formula f: bonu is not .* Did you mean bonus"),
        (one_step("1", "{f: g, g: 1}"), "line 7: formula f: .*defined above it"),
        (one_step("1", "{f(a): f(a)}"), "line 7: formula f.*itself"),
        (one_step("1", "{f: 1 +}"), "line 7: formula f: .*is not an expression"),
        (one_step("1", "{min(a): a}"), "line 7: .*already a function min"),
        (one_step("1", "{x: 1}"), "line 7: x is already an input"),
        (one_step("1", DOUBLING), "line 7: formula f.*too long"),
        (one_step("note"), r"line 9: step y: note has no value.*given\(note\)"),
        (one_step("given(x + 1)"), r"line 9: .*given\(\) takes one name"),
        (one_step("1").replace("default: 5", "default: five"), "line 4: input bonus: default must be"),
        (one_step("1").replace("number, optional: true", "number, default: 1"), "line 6: .*whole inputs"),
        (HEAD + BANDS.replace("{if: total", "{elif: total"), "line 11: `elif` must come right after"),
        (HEAD + BANDS.replace("{elif: total > 10,", "{elif: totl > 10,"), "line 12: `elif`: totl is not"),
        (HEAD + BANDS.replace("{let: before", "{let: total"), "line 9: total is already a step"),
        (HEAD + BANDS.replace("{let: before", "{lett: before"), "line 9: .*Did you mean let"),
        (HEAD + BANDS.replace("total < 0", "true"), "line 11: this step can never run"),
        (HEAD + BANDS.replace(", instruction: Stop if total is negative.", ""), "line 10: .*needs `instr"),
        (HEAD + BANDS + "answer: gain\n", "line 10: `stop: total < 0`: step gain has not run"),
        (HEAD + BANDS + "answer: rate\n", "line 17: `answer` must name a step"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_mistake_is_reported_with_its_line(load, text, message):
    with pytest.raises(InputError, match=message):
        list(load(text).items())


def test_the_model_is_told_of_inputs_and_branches_and_asked_only_for_steps(load):
    suite = load(HEAD + BANDS)
    items = list(suite.items())
    assert answers(suite) == ["410", "20", "0", "-4"] and [item.steps for item in items] == [3, 3, 3, 1]
    prompt = suite.record(items[0])["prompt"]
    assert "- bonus: Paid once. Where it is left out, take 5.\n- note: It may be left out." in prompt
    assert "\n- Otherwise, if above 10:\n    - The rate is 2." in prompt and "\n- Otherwise:\n" in prompt
    assert "[rate]" not in prompt and "before" not in prompt
    assert suite.prompt_fields(items[0])["note"] == "(not given)"
    assert suite.optional_steps(items[3])["gain"] is False


@pytest.mark.parametrize(
    ("case", "reply", "expected"),
    [
        (1, "total = 20\nrate = 2\ntotal = 40\ngain = 20\n<answer>20</answer>", ("correct", None, None)),
        (1, "total = 20\ntotal = 60\ngain = 40\n<answer>40</answer>", ("step_error", "total", "wrong_value")),
        (1, "total = 20\n<answer>20</answer>", ("correct", "total", "stopped_early")),
        (3, "total = -4\ngain = 0\n<answer>0</answer>", ("extra_steps", "gain", "missed_stop")),
        (1, '{"total": [20, 40], "rate": 2, "gain": 20}', ("correct", None, None)),
        (3, '{"total": -4, "gain": 0}', ("correct", "gain", "missed_stop")),
    ],
)
def test_first_errors(load, case, reply, expected):
    suite = load(HEAD + BANDS)
    scores = suite.grade(list(suite.items())[case], Generation(reply))
    assert (scores["outcome"], scores["first_error_name"], scores["first_error_type"]) == expected


def test_several_outputs_given_alone_are_no_trace(load):
    suite = load(HEAD + BANDS.replace(", {x: -9}", "") + "answer: [total, gain]\n")
    scores = simulated_scores(suite, "answer_only", next(suite.items()), {})
    assert (scores["final_correct"], scores["first_error_name"]) == (True, None)


def test_step_by_step_a_request_keeps_what_a_helper_was_worked_out_from(load):
    suite = load(HEAD + BANDS)
    items = list(suite.items())
    assert all(suite.grade(item, by_steps(suite, item))["all_steps_correct"] for item in items)
    probed = ProbedStep(suite, items[0], 3)
    assert "total#1 = 205\ntotal#2 = 615" in probed.request(ALONE, [], None).messages[0].content
    assert probed.corruptible == []


def test_a_blank_cell_or_a_null_in_a_log_is_an_input_that_was_left_out(load, tmp_path):
    (tmp_path / "cases.csv").write_text("x,bonus,note,lines\n1,,NA,\n2,N/A,,[]\n")
    text = one_step("x + bonus").replace("[{x: 2}]", "cases.csv")
    suite = load(text)
    first, second = suite.items()
    assert [json.loads(each.data["inputs"]) for each in (first, second)] == [
        {"x": 1, "note": "NA"},
        {"x": 2, "lines": []},
    ]
    assert suite.logged_item("", {"x": 1, "bonus": None, "note": "NA"}) == first
    assert suite.logged_item(suite.record(second)["prompt"], {}) == second
    (tmp_path / "log.csv").write_text("x,bonus,note,lines,response\n1,,NA,,<answer>6</answer>\n")
    assert [each.item for each in suite.read_generations(tmp_path / "log.csv")] == [first]
    (tmp_path / "cases.csv").write_text("x,bonu,note,lines\n1,7,,\n")
    with pytest.raises(InputError, match="no column is named bonus"):
        list(load(text).items())


@cache
def worksheet():
    suite = WorkflowSuite(WorkflowSettings(path=TAX / "worksheet.yaml", cases=TAX / "cases.csv"))
    return suite, list(suite.items())


def test_the_worksheet_agrees_with_its_sheet_and_is_solved_in_one_call_and_by_steps():
    suite, items = worksheet()
    # 19,250 is taxable: 880 and 13% of 8,250, less the 1,900 withheld.
    assert (len(items), suite.record(items[0])["answer"]) == (16, "52.50")
    for item in items:
        assert simulated_scores(suite, "trace", item, {})["all_steps_correct"]
        assert suite.grade(item, by_steps(suite, item))["all_steps_correct"]
    assert all(each.decides for each in suite.coverage(items).steps)
