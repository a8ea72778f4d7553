"""Pairs and labels from a sweep on the training split, and how such a run is marked."""

import json
from unittest.mock import patch

import polars as pl
import pytest

import stepsweep
from orchestrator.cli import main
from suites import split
from tests.orchestrator.studies.asking import SMALL, model_for
from tests.orchestrator.training.test_worked import LOAN

ARITHMETIC = ["suite=arithmetic", *SMALL, "suite.steps=[6]", "suite.samples=8"]
SUITES = {
    "arithmetic": [*ARITHMETIC, "strategies=[trace,stepwise]", "stepwise.votes=1", "stepwise.chunk_steps=2"],
    "procbench": ["suite=procbench", "suite.tasks=[sort,rotate]", "suite.steps=[6]", "suite.samples=4"],
    "workflow": ["suite=custom", f"suite.path={LOAN}", "suite.samples=1", "suite.edge_cases=false"],
    "runbook": ["suite=runbook", "suite.steps=[6]", "suite.samples=8"],
}


def swept(folder, keys, error_rate=0.12):
    with patch.object(split, "HELD_OUT", 2), model_for(*keys, error_rate=error_rate) as server:
        return stepsweep.sweep(*server.overrides, f"out={folder}")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {name: swept(folder / name, [*keys, "suite.split=train"]) for name, keys in SUITES.items()}


def by_generation(rows):
    return {(row["strategy"], row["dataset"], row["item_id"]): row for row in rows}


@pytest.mark.parametrize("name", SUITES)
def test_a_pair_sets_the_reply_with_the_first_error_against_a_flawless_one(runs, name):
    wrong = runs[name].generations().filter(pl.col("first_error_step").is_not_null()).collect()
    pairs = by_generation(stepsweep.training_data("pairs", run=runs[name]))
    assert pairs.keys() == by_generation(wrong.to_dicts()).keys() and pairs
    for key, row in by_generation(wrong.to_dicts()).items():
        pair = pairs[key]
        (chosen,), (rejected,) = pair["chosen"], pair["rejected"]
        assert chosen != rejected and pair["model"] == "sim-m"
        if name == "runbook":
            calls_before = sum(message["role"] == "tool" for message in pair["prompt"])
            assert calls_before == (row["first_error_call"] or row["tool_calls"] + 1) - 1
            assert chosen["tool_calls"][0]["function"]["name"] in row["permitted_calls"]
            assert pair["tools"][0]["type"] == "function"
        elif row["turns"]:
            assert (
                rejected["content"]
                == json.loads(row["turns"])[(row["first_error_step"] - 1) // 2]["response"]
            )
        else:
            assert (pair["prompt"][-1]["content"], rejected["content"]) == (row["prompt"], row["response"])


@pytest.mark.parametrize("name", SUITES)
def test_labels_are_true_up_to_the_first_error_and_end_with_it(runs, name):
    stored = by_generation(runs[name].generations().collect().to_dicts())
    labelled = by_generation(stepsweep.training_data("labels", run=runs[name]))
    assert labelled.keys() == stored.keys()
    for key, row in labelled.items():
        first = stored[key]["first_error_step"]
        # The answer is judged too. In ProcBench it is the last step.
        every = stored[key]["steps"] + (name != "procbench")
        assert row["labels"] == ([True] * (first - 1) + [False] if first else [True] * every)
        assert len(row["completions"]) == len(row["labels"])
        if name != "runbook":
            assert all(step in stored[key]["response"] for step in row["completions"])
        if name == "arithmetic":
            assert "Step 6" in row["prompt"]
            assert all(step.startswith(f"Step {at}:") for at, step in enumerate(row["completions"][:6], 1))


def test_a_training_run_never_passes_for_an_evaluation(runs, tmp_path, capsys):
    run = runs["procbench"]
    assert set(run.table()["strategy"]) == {"standard@split=train"}
    assert run.items()["item_id"].str.starts_with("train-").all()
    assert main(["report", run.path, "--tables"]) == 0
    assert "Training split" in capsys.readouterr().out
    main(["export", run.path, export := str(tmp_path / "rows.parquet")])
    evaluation = swept(tmp_path / "evaluation", SUITES["procbench"])
    (log := tmp_path / "log.jsonl").write_text('{"prompt": "a", "response": "b"}\n')
    for refused, message in [
        (lambda: stepsweep.gate(run, min=0.01), "a gate needs evaluation items"),
        (lambda: stepsweep.gate(evaluation, baseline=export), "a gate needs evaluation items"),
        (lambda: stepsweep.horizon("models=[sim_01]", "suite.split=train"), "is an evaluation"),
        (lambda: stepsweep.import_generations(evaluation, run), "suite.s"),
        (lambda: stepsweep.import_generations(run, log), "may hold evaluation items"),
        (lambda: swept(run.path, SUITES["procbench"]), "suite.split"),
        (lambda: stepsweep.training_data("pairs", run=evaluation), "holds evaluation items"),
        (lambda: stepsweep.training_data("labels", run=evaluation), "holds evaluation items"),
    ]:
        with pytest.raises(stepsweep.InputError, match=message):
            refused()
    assert stepsweep.resume(run).status()["finished"]


def test_a_pair_has_the_runs_own_prompt_and_is_refused_once_that_has_changed(tmp_path):
    (system := tmp_path / "system.txt").write_text("Be exact.")
    run = swept(tmp_path / "run", [*ARITHMETIC, "suite.split=train", f"prompt.system={system}"], 0.9)
    assert main(["datasets", str(tmp_path), "--training", "pairs", "--run", run.path]) == 0
    first = json.loads((tmp_path / "pairs.jsonl").read_text().splitlines()[0])
    assert first["prompt"][0] == {"role": "system", "content": "Be exact."}
    system.write_text("Be quick.")
    with pytest.raises(stepsweep.InputError, match="cannot be made again"):
        stepsweep.training_data("pairs", run=run)
