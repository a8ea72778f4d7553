"""Runs of simulated models, as each released format stored them. They are never regenerated."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from orchestrator.planning.plan import Plan
from orchestrator.planning.resuming import stored_config
from orchestrator.store.folder import Folder

RUNS = Path(__file__).parents[2] / "store" / "runs"
# Done, failed and left.
RELEASED = {
    "format-1/arithmetic": (24, 7, 5),
    "format-1/procbench": (4, 0, 0),
    "format-1/custom": (10, 0, 0),
    "format-1/manual": (4, 0, 0),
}


def test_the_current_format_has_a_stored_run():
    assert "format-1/arithmetic" in RELEASED


@pytest.mark.parametrize("cached_scores", [True, False])
@pytest.mark.parametrize("name", RELEASED)
def test_it_opens_whole_with_every_column_that_it_had(tmp_path, name, cached_scores):
    ignored = shutil.ignore_patterns(*["scores"] * (not cached_scores))
    run = stepsweep.open_run(shutil.copytree(RUNS / name, tmp_path / "run", ignore=ignored))
    status = run.status()
    assert (status["done"], status["failed"], status["left"]) == RELEASED[name]
    rows = run.generations().collect().sort("generation_id")
    assert set((RUNS / f"{name}.columns").read_text().split()) <= set(rows.columns)
    stored = pl.read_parquet(RUNS / name / "generations").drop("row_id").sort("generation_id")
    assert rows.select(stored.columns).equals(stored)
    assert rows["cause"].count() == status["failed"]
    assert rows["outcome"].count() == status["done"]


# The custom run's workflow file is absent on purpose: reading a run must not need it, though resuming does.
@pytest.mark.parametrize("name", [name for name in RELEASED if "custom" not in name])
def test_resuming_it_would_make_only_what_it_lacks(tmp_path, name):
    copy = shutil.copytree(RUNS / name, tmp_path / "run")
    shares = Plan(stored_config(str(copy), [], None), Folder.at(copy)).model_plans()
    assert sum(len(share.queue) for share in shares) == sum(RELEASED[name][1:])


def test_axes_that_it_lacks_are_unknown_until_it_is_resumed(tmp_path):
    copy = shutil.copytree(RUNS / "format-1/arithmetic", tmp_path / "run")
    before = stepsweep.open_run(copy).generations().collect()
    assert set(before["forgiveness"]) == set(before["largest_value"]) == {"unknown"}
    Plan(stored_config(str(copy), [], None), Folder.at(copy)).record()
    after = stepsweep.open_run(copy).generations().collect()
    assert set(after["item_key"]) == set(before["item_key"])
    assert "0%" in set(after["forgiveness"]) and "unknown" not in set(after["largest_value"])
