"""First errors by the name of their step, where replies are JSON objects that leave some steps out."""

import json

import pytest

import stepsweep
from orchestrator.cli import main

WORKFLOW = """
name: fee
inputs:
  amount: {type: integer, min: 1, max: 999}
cases: cases.csv
steps:
  - {name: base, instruction: Double the amount., value: amount * 2}
  - {name: net, instruction: Add 1 to base., value: base + 1}
  - if: amount > 30
    instruction: If the amount is above 30
    steps:
      - {name: net, instruction: Add 5 to net., value: net + 5}
      - {name: extra, instruction: Triple the amount., value: amount * 3}
  - {name: total, instruction: Add 100 to base., value: base + 100}
answer: [total]
"""


def reply(amount):
    """`base` is wrong in 10 of 40, and `extra` in 5 of the 10 that reach it."""
    base = 2 * amount + (amount <= 10)
    extra = {"extra": 3 * amount + (amount > 35)} if amount > 30 else {}
    return json.dumps({"base": base, **extra, "total": base + 100})


def test_each_step_has_its_count_and_its_rate_for_each_time_that_it_ran(tmp_path):
    amounts = range(1, 41)
    (tmp_path / "fee.yaml").write_text(WORKFLOW)
    (tmp_path / "cases.csv").write_text("id,amount\n" + "".join(f"c{each},{each}\n" for each in amounts))
    log = (json.dumps({"amount": each, "model": "m", "response": reply(each)}) for each in amounts)
    (tmp_path / "log.jsonl").write_text("\n".join(log))
    suite = ["suite=custom", f"suite.path={tmp_path}/fee.yaml"]
    assert main(["import", f"{tmp_path}/run", f"{tmp_path}/log.jsonl", *suite]) == 0

    tables = stepsweep.report(tmp_path / "run", tables=True).tables
    assert tables["first_error_by_name"]["name", "errors", "n", "value"].rows() == [
        ("extra", 5, 10, 0.5),
        ("base", 10, 40, 0.25),
    ]
    share = tables["scores_by_model"].filter(metric="first_error_name_base")["value"]
    assert share.to_list() == pytest.approx([0.25])
