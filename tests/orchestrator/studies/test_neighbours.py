"""Searches of a series of checkpoints, and what `compare` and `gate` make of two horizons."""

import json
import shutil
import signal
from dataclasses import replace

import polars as pl
import pytest

import stepsweep
from analysis.compare import Side, compare
from analysis.gate import Rule, judge
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from tests.analysis.runs import with_status
from tests.orchestrator.harness import models
from tests.orchestrator.studies.asking import SMALL, model_for

ROUGH = ("horizon.precision=1.6", "horizon.longest=60", "report=false")
# Their horizons are 3.1, 13.5 and 17 steps.
FIRST, SECOND, THIRD = (f"sim-step-{step}" for step in (9, 10, 11))
ERROR_RATES = {FIRST: 0.2, SECOND: 0.05, THIRD: 0.04}


def checkpoints(server, *labels):
    names = zip(("endpoint", *labels[1:]), labels, strict=True)
    rates = (
        f"+models.{name}.extra_body.simulate.faults.error_rate={ERROR_RATES[label]}" for name, label in names
    )
    return [*models(server, *labels), *rates]


def started_from(run):
    entries = StoredRun.open(run).manifest.models
    return {
        label: [each.model for one in entry.started_from.values() for each in one]
        for label, entry in entries.items()
    }


@pytest.fixture(scope="module")
def server():
    with model_for(*SMALL) as serving:
        yield serving


@pytest.fixture(scope="module")
def searched(server, tmp_path_factory):
    out = tmp_path_factory.mktemp("series") / "run"
    return stepsweep.horizon(*SMALL, *ROUGH, *checkpoints(server, SECOND, FIRST), f"out={out}")


@pytest.fixture(scope="module")
def results(searched):
    return results_of(StoredRun.open(searched.path))


def only(results, label):
    """As a baseline, it is then the counterpart of any model."""
    return replace(results, rows=results.rows.filter(model=label), study=results.study.of_models([label]))


def test_a_checkpoint_waits_for_the_one_before_and_says_so(searched):
    assert searched.finished and started_from(searched.path) == {FIRST: [], SECOND: [FIRST]}
    leaning = {each["model"]: each["before_leaning"] for each in searched.entries()}
    assert leaning[FIRST] is None and leaning[SECOND]["low"] < 13.5 < leaning[SECOND]["high"]
    assert str(searched).count("started from its neighbours") == 1


def test_compare_gives_the_ratio_of_the_horizons_without_their_lean(searched, capsys):
    first, second = (searched.study.horizon_of(each, "trace") for each in (FIRST, SECOND))
    found = stepsweep.compare(searched.path, models=[FIRST, SECOND]).ratio
    assert found.value == second.before_leaning.horizon / first.horizon
    assert 1 < found.low < 13.5 / 3.1 < found.high and found.shared_items >= 32
    assert main(["compare", searched.path, "--models", SECOND, FIRST]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert f"B's horizon is shorter than A's: B's is {1 / found.value:.3f} times A's" in said


@pytest.mark.parametrize(
    ("question", "task", "named"),
    [
        ({"level": 0.8}, {}, r"horizon.level \(0.5 against 0.8\)"),
        ({"score": "steps_correct"}, {}, "horizon.score"),
        ({}, {"datasets": ["other"]}, r"datasets \(int_10_100-mixed-lb1 against other\)"),
        ({}, {"suite.tolerance": 0.5, "the grader": "another"}, r"suite.tolerance \(\S+ against 0.5\)\."),
    ],
)
def test_horizons_of_different_things_are_refused_by_name(results, question, task, named):
    study = replace(results.study, searched_for=replace(results.study.searched_for, **question))
    other = replace(results, study=study, task={**results.task, **task})
    with pytest.raises(stepsweep.InputError, match=named):
        compare(Side(results, FIRST), Side(other, SECOND))
    with pytest.raises(stepsweep.InputError, match=named):
        judge(other, Rule(baseline=results))
    assert compare(Side(results, FIRST), Side(other, SECOND), results.measures.headline).ratio is None


def test_the_gate_passes_a_longer_horizon_and_fails_a_shorter_one(results):
    (longer,) = judge(results, Rule(SECOND, baseline=only(results, FIRST)))
    (shorter,) = judge(results, Rule(FIRST, baseline=only(results, SECOND), max_drop=0.3))
    assert longer.passed and not shorter.passed
    assert shorter.ratio.high == pytest.approx(1 / longer.ratio.low)
    for up_to, passes in ((5, True), (30, False)):
        assert judge(results, Rule(SECOND, up_to=up_to, baseline=only(results, FIRST)))[0].passed == passes
    assert not judge(results, Rule(SECOND, baseline=replace(only(results, FIRST), study=None)))[0].passed


@pytest.mark.parametrize("status", ["missing", "failed"])
def test_a_row_that_either_side_lost_fails_the_gate_at_any_length(results, status):
    run, baseline = only(results, SECOND), only(results, FIRST)
    longest = pl.int_range(pl.len()) == pl.col("steps").arg_max()
    for ours, theirs in (
        (with_status(run, longest, status), baseline),
        (run, with_status(baseline, longest, status)),
    ):
        (verdict,) = judge(ours, Rule(baseline=theirs, up_to=2))
        assert [each.text for each in verdict.checks if not each.passed and "unfinished" in each.text]


def test_an_export_is_a_baseline_and_the_ratio_is_in_the_json_and_the_page(searched, tmp_path, capsys):
    export, page = tmp_path / "baseline.parquet", tmp_path / "gate.md"
    assert main(["export", searched.path, str(export)]) == 0
    capsys.readouterr()
    gate = ["gate", searched.path, "--model", SECOND, "--baseline", str(export), "--json"]
    assert main([*gate, "--max-drop", "0.5", "--markdown", str(page)]) == 0
    (verdict,) = json.loads(capsys.readouterr().out)["verdicts"]
    assert verdict["ratio"]["value"] == 1 and 0.5 < verdict["ratio"]["low"] < 0.98
    assert "**Horizon:** 1.00 times the baseline's (95% interval: 0." in page.read_text()
    assert main(gate) == 1


@pytest.mark.slow
def test_later_checkpoints_and_dropped_ones_change_no_other_answer(searched, server, tmp_path):
    run = shutil.copytree(searched.path, tmp_path / "run")
    before, sent = [FIRST, SECOND], len(server.requests)
    again = stepsweep.horizon(*SMALL, *ROUGH, *checkpoints(server, SECOND, FIRST, THIRD), f"out={run}")
    third = again.study.horizon_of(THIRD, "trace")
    assert again.study.of_models(before).horizons == searched.horizons
    assert len(server.requests) - sent == third.generations and started_from(run)[THIRD] == [SECOND, FIRST]

    assert main(["drop", str(run), "--model", SECOND, "--yes"]) == 0
    (run / "study.json").unlink()
    assert results_of(StoredRun.open(run)).study.horizon_of(THIRD, "trace") == third
    alone = stepsweep.horizon("horizon.neighbours=false", f"out={run}")
    assert alone.finished and not any(each.before_leaning for each in alone.horizons)


@pytest.mark.slow
def test_a_series_of_agents_is_searched_and_compared_on_runbooks(tmp_path):
    with model_for("suite=runbook") as server:
        answer = stepsweep.horizon(
            "suite=runbook", *ROUGH, *checkpoints(server, FIRST, SECOND), f"out={tmp_path}"
        )
    assert answer.finished and started_from(tmp_path)[SECOND] == [FIRST]
    found = stepsweep.compare(tmp_path, models=[FIRST, SECOND]).ratio
    assert 1 < found.low < 13.5 / 3.1 < found.high and found.shared_items >= 32


@pytest.mark.slow
def test_a_series_that_is_interrupted_while_one_waits_goes_on_and_sends_nothing_twice(tmp_path):
    def interrupt(_request, _reply):
        if len(server.requests) == 70:  # in the first checkpoint's second round
            signal.raise_signal(signal.SIGINT)

    with model_for(*SMALL, change=interrupt) as server:
        asked = (*SMALL, *ROUGH, *checkpoints(server, FIRST, SECOND), f"out={tmp_path}")
        with pytest.raises(KeyboardInterrupt):
            stepsweep.horizon(*asked)
        assert len(stepsweep.open_run(tmp_path).scores().filter(model=SECOND)) == 32
        answer = stepsweep.horizon(f"out={tmp_path}")
    assert answer.finished and started_from(tmp_path)[SECOND] == [FIRST]
    assert len(server.requests) == sum(each.generations for each in answer.horizons)
