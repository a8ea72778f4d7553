"""Drawn inputs reach every branch and both sides of each threshold, and leave the random items alone."""

import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from analysis.statistics.sample import Sample
from analysis.tables import notes
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from suites.runbook.settings import RunbookSettings
from suites.runbook.suite import RunbookSuite
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite
from suites.workflow_language.values import from_json
from tests.orchestrator.studies.asking import model_for

RUNS = Path(__file__).parents[2] / "store" / "runs"
CODES = ", ".join(f"c{number}" for number in range(900))
INPUTS = """
name: rare
inputs:
  a: {type: integer, min: 0, max: 1000000}
  b: {type: integer, min: 0, max: 1000000}
  price: {type: number, min: 0, max: 90000}
  day: {type: date, min: 1950-01-01, max: 2049-12-31}
  code: {type: text, choices: [CODES]}
  extra: {type: integer, min: 0, max: 1000000, optional: true}
  lines: {type: list, max_length: 6, of: {type: integer, min: 0, max: 100000}}
steps:
  - {name: start, instruction: Start., value: a}
""".replace("CODES", CODES)
HIT = "[{name: hit, instruction: Say 1., value: 1}]"


def branch(condition, steps=HIT):
    return f'{{if: "{condition}", instruction: If so, steps: {steps}}}'


def step(name, value):
    return f'{{name: {name}, instruction: Work it out., value: "{value}"}}'


def workflow(*parts):
    return INPUTS + "".join(f"  - {part}\n" for part in parts)


def inputs_of(suite):
    return [from_json(item.data["inputs"]) for item in suite.items()]


RARE = {
    "equality": [branch("a == 765432")],
    "three equalities": [branch("a == 17 and b == 999998 and price == 123.45")],
    "nested": [branch("a == 17", f"[{branch('b > 999990', '[' + branch('price < 0.02') + ']')}]")],
    "derived": [step("net", "round(price * 0.83, 2) - 12"), branch("net == 40000")],
    "tied together": [branch("a + b == 1000", f"[{branch('a - b == 10')}]")],
    "multiples": [branch("31 * a + 47 * b == 1234567")],
    "remainder": [branch("a % 9973 == 7 and a > 500000")],
    "remainder, then a band": [branch("a % 21 <= 1", f"[{branch('460 < a < 466')}]")],
    "square": [branch("a * a == 152399025")],
    "narrow band": [branch("500000.25 < a + price < 500000.27")],
    "membership": [branch("a in [4242, 99]")],
    "date": [branch("day + 30 == '2024-02-29'")],
    "parts of a date": [branch("year(day) == 2024 and month(day) == 2 and day(day) == 29")],
    "choice": [branch("code == 'c777' and a == 5")],
    "optional": [branch("given(extra) and extra == 31337")],
    "sum of a list": [branch("sum(lines) >= 599999")],
    "count in a list": [branch("len([n for n in lines if n > 99990]) >= 4")],
    "flags": [
        step("p", "a == 5"),
        step("q", "b == 6"),
        step("r", "price > 89999.9"),
        branch("p and q and r"),
    ],
    "label": [step("band", "'top' if a > 999995 else 'low'"), branch("b == 3 and band == 'top'")],
    "score": [step("score", "(1 if a < 9 else 0) + (1 if b < 9 else 0)"), branch("score >= 2")],
    "after a stop": ['{stop: "a != 424242", instruction: Stop unless so.}', HIT[1:-1]],
}


@pytest.mark.parametrize("parts", RARE.values(), ids=RARE)
def test_a_rare_branch_is_reached(load, parts):
    suite = load(workflow(*parts), samples=1)
    assert {suite.optional_steps(item)["hit"] for item in suite.items()} == {True, False}


def test_a_threshold_is_met_exactly_and_missed_by_the_least_amount(load):
    suite = load(workflow(step("net", "round(price * 0.83, 2)"), step("big", "net > 5000.07")), samples=1)
    nets = {round(each["price"] * Decimal("0.83"), 2) for each in inputs_of(suite)}
    assert {Decimal("5000.07"), Decimal("5000.08")} <= nets


@pytest.mark.parametrize("condition", ["a >= 300000 and b < 9", "b < 9 and a >= 300000"])
def test_a_threshold_is_tested_where_the_rest_of_its_condition_lets_it_decide(load, condition):
    found = inputs_of(load(workflow(branch(condition)), samples=1))
    assert {299999, 300000} <= {each["a"] for each in found if each["b"] < 9}


def test_each_argument_of_min_is_taken(load):
    found = inputs_of(load(workflow(step("capped", "min(a, 999998)")), samples=1))
    assert max(each["a"] for each in found) > 999998


def test_edge_cases_meet_the_requirement(load):
    found = inputs_of(load(workflow(branch("a == 765432")) + "require: b > a\n", samples=1))
    assert all(each["b"] > each["a"] for each in found) and 765432 in {each["a"] for each in found}


def test_a_branch_that_cannot_be_reached_is_named_by_its_own_line(load):
    same = branch("a > 700000")
    text = workflow(same, branch("a < 500000", f"\n    [{same}]"))
    suite = load(text, samples=1)
    (note,) = suite.coverage(suite.items()).notes
    assert note.endswith(
        f"line {text.count(chr(10))}: `if: a > 700000`: no inputs were found that take this branch."
    )


def test_inputs_on_which_the_procedure_fails_are_reported_and_are_no_item(load, caplog):
    suite = load(workflow(step("share", "b / (a - 765432) if a >= 765432 else 0")), samples=1)
    assert 765432 not in {each["a"] for each in inputs_of(suite)}
    assert re.search(r'line 13: step share: it divides by zero.*"a": 765432', caplog.text)


def test_a_larger_grid_holds_a_smaller_and_the_random_items_are_the_same_without_edges(load):
    text = workflow(branch("a == 765432"), branch("b > 990000", f"[{step('high', 'b')}]"))

    def items(**settings):
        return {item.item_id: item.data for item in load(text, **settings).items()}

    small, large, plain = items(samples=2), items(samples=9), items(samples=9, edge_cases=False)
    assert small.items() <= large.items() and plain.items() < large.items() and small == items(samples=2)
    assert max(Counter(each["inputs"] for each in large.values()).values()) == 1


def test_a_search_or_a_confirmation_gets_no_edge_cases(load):
    offered = load(workflow(branch("a == 765432")), samples=3).by_length()
    assert offered.lengths == [1]
    assert [item.item_id for item in offered.draw(1, range(5))] == [f"1-{place}" for place in range(5)]


def test_a_released_run_keeps_its_items_and_gains_none():
    run = StoredRun.open(RUNS / "format-1-by-0.2" / "workflow-drawn")
    stored = dict(run.items().select("item_id", "data").iter_rows())
    suite = WorkflowSuite(WorkflowSettings(path=RUNS / "workflows" / "invoice.yaml", samples=1))
    fresh = {item.item_id: item for item in suite.items()}
    assert stored.keys() < fresh.keys()
    assert all(json.loads(data) == fresh[name].data for name, data in stored.items())


def test_plan_counts_each_step_and_a_summary_sets_edge_cases_apart(tmp_path):
    path = tmp_path / "rare.yaml"
    parts = [branch("a == 765432"), step("unused", "b + 1"), step("total", "start + 1")]
    path.write_text(workflow(*parts))
    keys = ["suite=custom", f"suite.path={path}", "suite.samples=6"]
    with model_for(*keys) as server:
        asked = [*server.overrides, f"out={tmp_path / 'run'}"]
        plan = stepsweep.plan(*asked)
        run = stepsweep.sweep(*asked)
    assert plan.steps.select("step", "items", "decides").rows() == [
        ("start", 8, 8),
        ("hit", 1, 0),
        ("unused", 8, 0),
        ("total", 8, 8),
    ]
    assert any("2 edge cases" in note for note in plan.notes)
    assert len(run.scores().filter(pl.col("drawn_as") == "edge case")) == 2
    said = " ".join(notes.warnings(Sample(results_of(StoredRun.open(tmp_path / "run")))))
    assert "include 2 edge cases" in said and "100.0% without them and 100.0% on them" in said


def test_a_runbook_reaches_a_rare_branch_behind_a_tool_and_a_table(tmp_path):
    (tmp_path / "fees.csv").write_text("start,fee\n" + "".join(f"{10 * n},{n}\n" for n in range(800)))
    (tmp_path / "runbook.yaml").write_text("""
name: refund
inputs: {order: {type: integer, min: 1, max: 999}, paid: {type: number, min: 5, max: 8000}}
shown: [order]
table_files: {fees: {file: fees.csv, columns: {start: number, fee: number}, from: start}}
formulas: {less_fee(amount): "amount - fees[amount].fee"}
tools:
  get_order: {reads: {order: integer}, returns: {paid: paid}}
  refund: {writes: {amount: number}}
  escalate: {writes: {}}
steps:
  - {call: get_order, with: {order: order}, as: sale, instruction: Look up the order.}
  - {if: sale.paid > 9000, instruction: If above 9000, steps: [{stop: true}]}
  - {elif: sale.paid == 777.77, instruction: If 777.77, steps: [{call: escalate, instruction: Escalate.}]}
  - else: [{call: refund, with: {amount: less_fee(sale.paid)}, instruction: Refund it less the fee.}]
""")
    suite = RunbookSuite(RunbookSettings(path=tmp_path / "runbook.yaml", samples=3))
    items = list(suite.items())
    coverage = suite.coverage(items)
    assert {each.step: each.items for each in coverage.steps}["escalate"] == 1
    assert [note.partition("line ")[2] for note in coverage.notes] == [
        "13: `if: sale.paid > 9000`: no inputs were found that take this branch."
    ]
    assert max(len(item.data["runbook"]) for item in items) < 3000
