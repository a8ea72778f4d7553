"""The gate on a real workflow, from logs and sweeps, as a team would run it."""

import json

import pytest

import stepsweep
from orchestrator.cli import main

WORKFLOW = """
name: fees
{source}
steps:
  - {{name: base, instruction: {wording}, value: amount * 2}}
  - if: amount > 9000
    instruction: If the amount is over 9000
    steps:
      - {{name: audit, instruction: Add 5., value: base + 5}}
      - {{name: total, instruction: Add 1., value: audit + 1}}
    else:
      - if: amount > 8000
        instruction: If it is over 8000
        steps:
          - {{name: total, instruction: Add 7., value: base + 7}}
        else:
          - {{name: total, instruction: Add 3., value: base + 3}}
answer: total
"""
LISTED = "inputs: {amount: {type: integer}}\ncases: cases.csv"
# The side path has the length of the common one, and the long path has a step more.
COMMON, SIDE, LONG = list(range(1, 301)), list(range(8001, 8006)), list(range(9001, 9006))
EVERY = COMMON + SIDE + LONG


def total(amount):
    return amount * 2 + (6 if amount > 9000 else 7 if amount > 8000 else 3)


@pytest.fixture
def logged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(name, amounts, wrong=(), wording="Double the amount.", reply=None):
        (tmp_path / "cases.csv").write_text(
            "amount\n" + "".join(f"{each}\n" for each in dict.fromkeys(amounts))
        )
        (tmp_path / "fees.yaml").write_text(WORKFLOW.format(source=LISTED, wording=wording))
        reply = reply or (lambda amount: {"total": total(amount) + (amount in wrong)})
        lines = ({"model": "m", "amount": each, "response": json.dumps(reply(each))} for each in amounts)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert main(["import", name, f"{name}.jsonl", "suite=custom", "suite.path=fees.yaml"]) == 0
        return name

    return make


def said(result):
    return "\n".join([*result.table["check"], *(note for each in result.verdicts for note in each.notes)])


def test_a_case_weighs_the_same_however_often_it_was_logged(logged):
    run = logged("run", [1] * 3000 + COMMON[1:40], wrong=COMMON[1:])
    result = stepsweep.gate(run)
    assert not result and "2.50%" in said(result) and "n=3,039 on 40 items" in said(result)
    row = stepsweep.open_run(run).table().row(0, named=True)
    figures = [row[name] for name in ("final_correct", "counted_wrong", "counted_right", "outcome_correct")]
    assert figures == pytest.approx([1 / 40] * 4)
    assert row["final_correct_high"] == pytest.approx(0.129, abs=0.001)
    assert set(stepsweep.report(run, tables=True).tables["repeats"]["value"].round(3)) == {0.025}


def test_replies_that_show_no_steps_do_not_have_right_steps(logged, capsys):
    run = logged(
        "run", COMMON[:100], reply=lambda a: {"base": a * 2, "total": total(a)} if a <= 40 else {"total": 0}
    )
    result = stepsweep.gate(run, metric="steps_correct")
    assert not result and "40.00%" in said(result) and "steps_correct in 60 generations" in said(result)
    assert stepsweep.open_run(run).table().select("steps_correct", "steps_correct_n").row(0) == (0.4, 100)
    main(["report", run, "--tables"])
    assert "counted as wrong: steps_correct in 60" in " ".join(capsys.readouterr().out.split())


@pytest.mark.slow
def test_no_path_may_fall_or_be_left_out(logged):
    old = logged("old", EVERY)
    for name, amounts, wrong, message in [
        ("long", EVERY, LONG, "3 steps fell from 100.0% to 0.0%, on 5 items"),
        ("side", EVERY, SIDE[:3], 'total #2 ("Add 7.") fell from 100.0% to 40.0%'),
        ("no-long", COMMON + SIDE, (), "Left out: 3 steps, where the baseline has 5 items"),
        ("no-side", COMMON + LONG, (), "Left out: the path through total #2"),
        ("thinned", COMMON + LONG + SIDE[:1], (), "fell from 100.0% to 20.0%"),
    ]:
        result = stepsweep.gate(logged(name, amounts, wrong), baseline=old, max_drop=0.05)
        assert not result and message in said(result), name
    assert stepsweep.gate("no-long", baseline=old, up_to=2)
    assert stepsweep.gate(old, baseline="no-long"), "a new rare path is flawless"
    assert not stepsweep.gate("long", baseline="no-long")


def test_a_rare_path_passes_with_the_rest_unless_it_is_plainly_bad(logged):
    amounts = COMMON[:110] + SIDE + LONG
    result = stepsweep.gate(logged("flawless", amounts), min=0.8)
    assert result and "2, 3 steps, judged together" in said(result)
    for name, wrong, message in [
        ("long", LONG[:3], "too low to be judged"),
        ("side", SIDE, "plainly below 80"),
    ]:
        result = stepsweep.gate(logged(name, amounts, wrong), min=0.8)
        assert not result and message in said(result)


def test_a_reworded_workflow_pairs_with_its_baseline(logged):
    old, new = logged("old", EVERY), logged("new", EVERY[::-1], wording="Multiply the amount by two.")
    assert not set(stepsweep.open_run(old).items()["item_key"]) & set(
        stepsweep.open_run(new).items()["item_key"]
    )
    assert stepsweep.gate(new, baseline=old)
    assert stepsweep.compare(old, new).overall["items"].item() == len(EVERY)


def test_the_sweep_and_the_gate_name_the_steps_that_no_item_reached(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    drawn = "inputs: {amount: {type: integer, min: 1, max: 8900}}"
    (tmp_path / "fees.yaml").write_text(WORKFLOW.format(source=drawn, wording="Double it."))
    main(
        [
            "suite=custom",
            "suite.path=fees.yaml",
            "suite.samples=60",
            "models=[sim_01]",
            "out=run",
            "report=false",
        ]
    )
    message = 'No item reached 2 steps, which no figure covers: audit; total #1 ("Add 1.").'
    assert message in " ".join(capsys.readouterr().out.split())
    assert message in said(stepsweep.gate("run"))
