"""Runbooks through the real commands, against a simulated server."""

import json
import shutil

import polars as pl
import pytest

import stepsweep
from analysis.marking import Marked
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.orchestrator.studies.asking import model_for
from tests.suites.runbook.playing import EXAMPLES
from tests.suites.runbook.test_runbook_files import GET, PAY, WORLD, steps


def test_a_resumed_attempt_replays_its_world_and_asks_nothing_twice(tmp_path):
    is_broken = True

    def fail_late(request, _):
        if is_broken and len(request.messages) > 7:
            raise ValueError("Not now.")

    with model_for("suite=runbook", change=fail_late) as server:
        run = stepsweep.sweep(*server.overrides, "suite.steps=[2,6]", "suite.samples=2", f"out={tmp_path}")
        assert run.status()["done"] == 2
        is_broken, before = False, len(server.requests)
        scores = stepsweep.resume(tmp_path, "retry_all=true").scores()
    assert (
        sorted(zip(scores["tool_calls"], scores["correct"], strict=True)) == [(2, True)] * 2 + [(6, True)] * 2
    )
    assert len([each for each in server.requests[before:] if len(each.messages) > 7]) == 2 * 3


def test_the_gate_names_the_branch_that_fell_and_the_one_that_no_item_reached(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases = [{"order": 10000 + n, "paid": 20, "days": 3, "fraud": n < 8, "gateway": "up"} for n in range(40)]
    (tmp_path / "desk.yaml").write_text(
        f"{(EXAMPLES / 'refund.yaml').read_text()}cases: {json.dumps(cases)}\n"
    )
    for out, faults in (("old", {}), ("new", {"fixed_error_rate": 1, "fixed_error_at": "escalate"})):
        with model_for("suite=runbook", "suite.path=desk.yaml", **faults) as server:
            stepsweep.sweep(*server.overrides, f"out={out}")
    (tmp_path / "desk.yaml").unlink()
    capsys.readouterr()
    assert main(["gate", "old"]) == 0
    assert "get_payment" in capsys.readouterr().out
    assert main(["gate", "new", "--baseline", "old"]) == 1
    assert "escalate" in capsys.readouterr().out


def test_the_viewer_marks_the_wrong_call_and_its_turn_despite_spare_reads(tmp_path):
    with model_for("suite=runbook", error_rate=0.15, extra_read_rate=0.4) as server:
        stepsweep.sweep(*server.overrides, "suite.steps=[10]", "suite.samples=10", f"out={tmp_path}")
    results = results_of(StoredRun.open(tmp_path))
    rows = results.rows.filter(pl.col("first_error_call") > pl.col("first_error_step"))
    assert len(rows)
    for row in rows.iter_rows(named=True):
        marked = Marked(row, results.detail(row["generation_id"]), results.measures)
        (wrong,) = (step.view for step in marked.steps if step.is_first_wrong)
        assert wrong.instruction.startswith(f"Call {row['first_error_call']} (") and wrong.expected
        assert marked.first_wrong_turn == row["first_error_call"]


def test_a_team_s_own_prompt_and_a_variant_reach_the_model(tmp_path):
    (tmp_path / "desk.yaml").write_text(
        steps(GET, PAY) + "system: Be careful.\nprompt: Refund order {order}.\n"
    )
    with model_for("suite=runbook", f"suite.path={tmp_path / 'desk.yaml'}", "suite.samples=2") as server:
        scores = stepsweep.sweep(
            *server.overrides, "variants.temperature=[0,0.5]", f"out={tmp_path / 'run'}"
        ).scores()
    assert scores["correct"].to_list() == [True] * 4 and scores["strategy"].n_unique() == 2
    system, user = server.requests[-1].messages[:2]
    assert (system.content, user.content[:13], len(user.content)) == ("Be careful.", "Refund order ", 18)


@pytest.mark.slow
def test_a_stranger_s_run_never_runs_its_world(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk.yaml").write_text(steps(GET, PAY))
    (world := tmp_path / "world.py").write_text(WORLD)
    with model_for(
        "suite=runbook", "suite.path=desk.yaml", "suite.world=world.py", "suite.samples=40", error_rate=0.2
    ) as server:
        stepsweep.sweep(*server.overrides, "suite.samples=6", "prompt.system=desk.yaml", "out=run")
        stepsweep.prescribe(*server.overrides, "prescribe.target=0.5", "prescribe.confirm=false", "out=help")
        main(["export", "run", "rows.jsonl"])
    world.write_text(f"open('ran', 'w').close()\n{WORLD}")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "someone_else"))
    for run in ("run", "help"):
        shutil.rmtree(tmp_path / run / "scores", ignore_errors=True)
        (tmp_path / run / "study.json").unlink(missing_ok=True)
        assert main(["status", run]) == main(["report", run, "--tables"]) == 0
        for line in (
            ["gate", run],
            ["compare", run, run],
            ["plan", "--run", run],
            ["import", run, "rows.jsonl"],
        ):
            main(line)
        assert main(["resume", run, "suite.samples=50"]) == main(["probe", run]) == 2
    assert f"import {world}" in capsys.readouterr().err and not (tmp_path / "ran").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"fixed_error_rate": 0.1}, "hard_step"),
        ({"error_rate": 0.004, "step_growth": 10}, "long_context"),
        ({"error_rate": 0.05, "imitation_rate": 1}, "imitation"),
    ],
)
def test_probe_names_the_planted_cause(tmp_path, faults, cause):
    with model_for("suite=runbook", **faults) as server:
        run = stepsweep.sweep(*server.overrides, "suite.steps=[24]", "suite.samples=50", f"out={tmp_path}")
        (probe,) = stepsweep.probe(run.path, "probe.draws=3").probes
    assert probe.diagnosis.causes == [cause]


@pytest.mark.slow
def test_prescribe_confirms_a_vote_that_doubles_no_write(tmp_path):
    with model_for("suite=runbook", error_rate=0.06, error_types={"repeated_effect": 1}) as server:
        answer = stepsweep.prescribe(
            *server.overrides, "prescribe.steps=10", "prescribe.target=0.85", f"out={tmp_path}"
        )
    (advice,) = answer.advice
    assert advice.status == "confirmed" and advice.prescription.votes > 1 and advice.plain.low < 0.85
    voted = stepsweep.open_run(tmp_path).scores().filter(strategy=advice.measured.strategy, correct=True)
    assert len(voted) == advice.measured.right and set(voted["tool_calls"]) == {10}
