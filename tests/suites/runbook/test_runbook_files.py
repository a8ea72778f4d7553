"""A team's runbook file: what it can say, and what is refused."""

import json
import re

import pytest

from suites.errors import InputError
from suites.runbook.case import RunbookCase
from suites.runbook.prompts import task
from tests.suites.runbook.playing import play, right_run, scores, suite_of

HEAD = """name: desk
inputs: {order: {type: integer, min: 1000, max: 9999}, paid: {type: number, min: 5, max: 900}}
shown: [order]
tools:
  get: {reads: {order: integer}, returns: {paid: paid}}
  pay: {writes: {order: integer, amount: number, why: text}, optional: [why], returns: {receipt: token()}}
steps:
"""
GET = "{call: get, with: {order: order}, as: sale, instruction: Get it.}"
PAY = "{call: pay, with: {order: order, amount: sale.paid}, as: done, instruction: Pay it.}"


def steps(*lines):
    return HEAD + "".join(f"  - {line}\n" for line in lines)


def nested(depth, any_order, step):
    for name in "abc"[:depth]:
        step = f"{{for: {name}, in: range(60), any_order: {any_order}, instruction: Each, steps: [{step}]}}"
    return step


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (steps(GET, PAY.replace("sale.paid", "paid")), 9, "paid, which the agent cannot see"),
        (steps(PAY, GET), 8, "sale is not an input"),
        (steps(GET, PAY.replace("sale.paid", "sale.total")), 9, "no entry 'total'"),
        (steps(GET.replace("call: get", "call: gett")), 8, "Did you mean get?"),
        (steps(GET.replace("{order:", "{number:")), 8, "get has no parameter number"),
        (steps(GET.replace("order}", "order + 1}")), 8, "not found"),
        (steps(GET, PAY.replace("order: order", "order: sale.paid / 7")), 9, "must be of type integer"),
        (steps(GET, PAY.replace("paid}", "paid, why: \"'goodwill'\"}")), 9, "never told"),
        (steps(f"any_order: [{GET}, {PAY}]"), 8, "uses sale, which another gives"),
        (steps(f"optional: [{GET}]", PAY), 9, "sale has no value"),
        (steps(f"one_of: [{GET}, {GET.replace('sale', 'other')}]", PAY), 9, "sale has no value"),
        (steps(f"{{if: order < 0, instruction: If, steps: [{GET}]}}"), 8, "no call is required"),
        (steps(GET, "any_order: [{stop: true}]"), 9, "cannot hold `stop`"),
        (steps(GET) + "report: {total: sale.total}\n", 9, "no entry 'total'"),
        (steps(GET, PAY).replace("token()}}", "token()}, fails: [{error: Down.}]}"), 9, "no step deals with"),
        (
            steps(f"{{while: order > 0, max_passes: 5, instruction: While, steps: [{GET}]}}"),
            8,
            "after 5 passes",
        ),
        (steps(f"{{for: n, in: range(600), instruction: Each, steps: [{GET}, {GET}]}}"), 8, "1,000 calls"),
        (
            steps(f"{{for: n, in: range(201), any_order: true, instruction: Each, steps: [{GET}]}}"),
            8,
            "200 passes",
        ),
        (
            steps(GET, f"{{for: n, in: range(40), any_order: true, instruction: Each, steps: [{PAY}]}}"),
            9,
            "over 64 ways",
        ),
        (steps(nested(3, "true", GET)), 8, "go on too long"),
        (steps(nested(2, "true", GET.replace("order}", "order + a * 200 + b}"))), 8, "at most 200 calls"),
        (steps(nested(3, "false", "{let: x, value: 1}")), 8, "go on too long"),
        (steps(GET).replace("{reads:", "{sets: {paid: 1}, reads:"), 5, "only reads"),
        (steps(GET).replace("{reads:", "{writes: {}, reads:"), 5, "either `reads` or `writes`"),
        (steps(GET).replace("why: text", "why: words"), 6, "unknown type words"),
        (steps(GET).replace("[order]", "[ordre]"), 3, "Did you mean order?"),
    ],
)
def test_a_runbook_that_cannot_be_solved_is_refused_with_its_line(tmp_path, text, line, said):
    with pytest.raises(InputError, match=rf"(?s)runbook.yaml, line {line}: .*{re.escape(said)}"):
        list(suite_of(tmp_path, text, samples=3).items())


def first_item(folder, text, **settings):
    suite = suite_of(folder, text + "cases: [{order: 1234, paid: 50}]\n", **settings)
    return suite, next(suite.items())


def test_stopping_early_and_formulas_come_from_the_workflow_language(tmp_path):
    text = steps(GET, "{stop: small(sale.paid), instruction: Stop if it is small.}", PAY)
    _, item = first_item(tmp_path, text + "formulas: {small(amount): amount < 100}\n")
    get, pay = ("get", {"order": 1234}), ("pay", {"order": 1234, "amount": 50})
    assert (item.steps, scores(item, [get])["outcome"]) == (1, "correct")
    assert scores(item, [get, pay])["outcome"] == "wrong_branch"


def test_a_free_argument_that_names_the_record_is_filled_in_the_reference(tmp_path):
    _, item = first_item(tmp_path, steps("{call: get, instruction: Get it.}"))
    assert right_run(item)[0] == [("get", {"order": 1234})]


def test_a_table_that_only_tools_use_is_hidden(tmp_path):
    text = steps(GET, PAY.replace("paid}", "paid * rates.eu}")).replace("{paid: paid}", "{paid: secret.fee}")
    _, item = first_item(tmp_path, text + "tables: {rates: {eu: 2}, secret: {fee: 777}}\n")
    assert '"eu": 2' in task(RunbookCase.of(item)) and "777" not in task(RunbookCase.of(item))
    assert right_run(item)[0][1] == ("pay", {"order": 1234, "amount": 1554})


SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "integer"}, "amount": {"type": "number"}, "memo": {"type": "string"}},
    "required": ["order", "amount", "memo"],
}


@pytest.mark.parametrize(
    "declared",
    [
        [{"type": "function", "function": {"name": "pay", "description": "Pays.", "parameters": SCHEMA}}],
        [{"type": "function", "name": "pay", "description": "Pays.", "parameters": SCHEMA}],
        [{"name": "pay", "description": "Pays.", "input_schema": SCHEMA}],
        {"tools": [{"name": "pay", "description": "Pays.", "inputSchema": SCHEMA}]},
    ],
)
def test_a_team_s_own_schemas_reach_the_agent_unchanged(tmp_path, declared):
    (tmp_path / "tools.json").write_text(json.dumps(declared))
    text = re.sub(r"writes: .*optional: \[why\]", "writes: {}", steps(GET, PAY)) + "schemas: tools.json\n"
    suite, item = first_item(tmp_path, text)
    tool = suite.worlds.start(item).tools[1]
    assert (tool.name, tool.description, tool.parameters) == ("pay", "Pays.", SCHEMA)
    paying = {"order": 1234, "amount": 50}
    found = scores(item, [("get", {"order": 1234}), ("pay", paying), ("pay", paying | {"memo": "Anything."})])
    assert (found["outcome"], found["bad_calls"]) == ("correct", 1)


@pytest.mark.parametrize(
    "content", ["{", "[1]", '[{"name": 3}]', '[{"name": "pay", "parameters": {"required": 1}}]']
)
def test_a_bad_file_of_schemas_is_refused(tmp_path, content):
    (tmp_path / "tools.json").write_text(content)
    with pytest.raises(InputError, match=r"tools\.json must be a JSON list of tools"):
        first_item(tmp_path, steps(GET) + "schemas: tools.json\n")


WORLD = """
class World:
    def start(self, case, seed):
        return {str(case["order"]): case["paid"]}

    def call(self, state, name, arguments):
        order = str(arguments["order"])
        if name == "pay":
            state[order] -= arguments["amount"]
        return {"paid": state[order]}, state
"""


def test_a_class_can_be_the_world_and_grading_does_not_need_it(tmp_path):
    (world := tmp_path / "world.py").write_text(WORLD)
    suite, item = first_item(tmp_path, steps(GET, PAY, GET), world=world)
    get, pay = ("get", {"order": 1234}), ("pay", {"order": 1234, "amount": 50})
    attempts = [
        play(item, calls, suite=suite)
        for calls in ([("get", {"order": 1}), get, pay, get], [get, get, pay], [pay, get])
    ]
    results = [json.loads(call["result"]) for call in attempts[0].notes["log"]["calls"]]
    assert results == [{"error": "not found"}, {"paid": 50}, {"paid": 0}, {"paid": 0}]
    world.unlink()
    found = [suite_of(tmp_path, "", world=world).grade(item, each) for each in attempts]
    assert [each["outcome"] for each in found] == ["correct", "stopped_early", "skipped_prerequisite"]
    assert [each["state_correct"] for each in found] == [True, True, True]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = (", "Cannot load"),
        ("class Other: ...", "must define a class World"),
        (WORLD.replace("-=", "/= 0 *"), "ZeroDivisionError"),
    ],
)
def test_a_class_that_does_not_work_is_refused(tmp_path, source, said):
    (world := tmp_path / "world.py").write_text(source)
    with pytest.raises(InputError, match=said):
        first_item(tmp_path, steps(GET, PAY), world=world)
