"""GPU-hours in `plan`, from a pilot."""

import shlex
import shutil

import numpy as np
import polars as pl
import pytest

import stepsweep
from analysis.gpu_use import PoolRecord, ReplicaRecord
from orchestrator.planning.estimates.pilot import lengths_of
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import POOL
from tests.orchestrator.harness import grid, reply, scripted
from tests.orchestrator.sweeping import sweep_with

ON_GPUS = ["models=[sim_01]", "models.sim_01.serve.gpus=2"]


def pilot_of(forecast):
    """Gives the words of the command that the forecast advises."""
    (command,) = (note for note in forecast.notes if note.startswith("stepsweep "))
    return shlex.split(command)[1:]


def replica(**changes):
    """It starts in 100 s, loses 20 s as it fills and empties, and writes 2 tokens a second when full."""
    held = {"began": 0, "ready": 100, "until": 200, "replies": 40, "output_tokens": 160}
    fields = {
        "gpus": 2,
        "node": "n",
        "devices": [],
        "card": "H100",
        "saturated_s": 50,
        "saturated_tokens": 100,
    }
    return ReplicaRecord(["sim-01"], **held | fields | changes)


def record(run, *replicas):
    Folder.at(run).new_record(POOL)(PoolRecord(0, 200, replicas=list(replicas)))


def store_replies(run, *overrides):
    """Each has 20 tokens, and every fourth reaches its cap."""

    async def script(*_):
        return reply(finish_reason="stop" if len(server.bodies) % 4 else "length")

    with scripted(script) as server:
        address = [f"models.sim_01.base_url={server.url}", "models.sim_01.limits.concurrency=1"]
        sweep_with(run, ["models=[sim_01]", *address, "score=false", *overrides])


@pytest.fixture(scope="module")
def replies(tmp_path_factory):
    store_replies(run := tmp_path_factory.mktemp("pilot"), *grid(40))
    return run


@pytest.fixture
def piloted(replies, tmp_path):
    return shutil.copytree(replies, tmp_path / "run")


def plan(run, *overrides):
    return stepsweep.plan(*ON_GPUS, *grid(1840), *overrides, f"out={run}")


def test_with_no_pilot_it_guesses_nothing_and_gives_the_pilots_command(tmp_path):
    forecast = plan(tmp_path, "suite.steps=[5,6,7]", "suite.samples=400", "repeats=2")
    assert forecast.gpu_hours["gpu_hours"].to_list() == forecast.table["seconds"].to_list() == [None]
    assert forecast.pools.is_empty() and "not measured" in forecast.tables()[1].rows[0]
    assert stepsweep.plan(*pilot_of(forecast)).left == 1002


def test_hours_are_the_projected_tokens_over_the_rate_of_a_full_server(piloted):
    record(piloted, replica(card="A100", saturated_tokens=10), replica(gpus=1), replica())
    forecast = plan(piloted, "ray.gpus=2")
    (row,) = forecast.gpu_hours.to_dicts()
    assert (row["sample"], row["tokens_per_reply"], row["capped"]) == (40, 20, 0.25)
    assert (row["card"], row["tokens_per_s"]) == ("H100", 2)
    work_s = 1800 * 20 / 2
    assert row["gpu_hours"] == pytest.approx(2 * (work_s + 120) / 3600)
    pools = forecast.pools
    assert pools["gpus"].to_list() == [2, 8, 16, 32, 64]
    assert pools["hours"].to_list() == pytest.approx([(work_s / n + 120) / 3600 for n in (1, 4, 8, 16, 32)])
    assert pools["billed_gpu_hours"].to_list() == pytest.approx((pools["gpus"] * pools["hours"]).to_list())
    assert pools["time_limit"].to_list() == ["5:45:00", "1:30:00", "1:00:00", "0:30:00", "0:30:00"]
    fixed = plan(piloted, "models.sim_01.serve.replicas=2").pools
    assert fixed["hours"].to_list() == pytest.approx([(work_s / 2 + 120) / 3600] * 4)


def test_a_slow_hosted_model_holds_the_pool(piloted):
    record(piloted, replica())
    with scripted() as server:
        hosted = [
            "models=[sim_01,endpoint]",
            "models.endpoint.model=m",
            f"models.endpoint.base_url={server.url}",
        ]
        sweep_with(piloted, [*hosted, *grid(40)])
    forecast = plan(piloted, *hosted, "models.endpoint.limits.rpm=5")
    assert forecast.pools["hours"].to_list() == pytest.approx([1800 / 5 / 60] * 4)
    assert any("use no GPU need 6.0 h" in note for note in forecast.notes)


@pytest.mark.parametrize(
    ("changes", "overrides", "pilot"),
    [
        ({"saturated_s": 0, "saturated_tokens": 0, "replies": 800}, [], "suite.samples=1640"),
        ({"gpus": 1}, [], "suite.samples=1040"),
        ({}, ["strategies=[trace,answer_only]"], "suite.samples=500"),
        # As after a stop: every pass over the grid lacks its longer replies.
        ({}, ["suite.steps=[5,50]", "suite.samples=600"], "suite.samples=500"),
    ],
    ids=["never full", "other GPUs", "a new strategy", "no finished pass"],
)
def test_what_the_pilot_did_not_measure_is_not_estimated(piloted, changes, overrides, pilot):
    record(piloted, replica(**changes))
    forecast = plan(piloted, *overrides)
    assert forecast.gpu_hours["gpu_hours"].to_list() == [None] and forecast.pools.is_empty()
    assert pilot_of(forecast)[-1] == pilot


def test_a_plan_of_a_run_counts_every_model_that_a_resume_would_finish(tmp_path):
    for name, samples in (("a", 5), ("b", 3)):
        with scripted() as server:
            keys = [f"model={name}", f"base_url={server.url}", "price={input:1,output:1}"]
            model = ["models=[endpoint]", *(f"models.endpoint.{key}" for key in keys)]
            sweep_with(tmp_path, [*model, *grid(samples), f"decoding.max_tokens={100 * samples}"])
    forecast = stepsweep.plan("suite.samples=10", run=tmp_path)
    assert forecast.table.select("model", "stored", "left").rows() == [("a", 5, 5), ("b", 3, 7)]
    assert forecast.table["usd"].sum() == pytest.approx(12 * 120e-6)
    assert any(note.startswith("2 models with a price") for note in forecast.notes)


def test_a_model_with_two_grids_has_one_row(tmp_path):
    store_replies(tmp_path, *grid(2))
    store_replies(tmp_path, *grid(3, steps=7), "strategies=[answer_only]")
    forecast = stepsweep.plan("suite.samples=10", run=tmp_path)
    assert forecast.table.select("stored", "left", "usd").rows() == [(5, 15, None)]


def test_the_range_holds_what_long_tailed_replies_come_to():
    random, held = np.random.default_rng(0), 0
    cells = pl.DataFrame({"strategy": "s", "dataset": "d", "steps": range(1, 501)})
    for _ in range(40):
        tokens = (cells["steps"].to_numpy() * random.lognormal(2, 0.8, (100, 500))).round()
        rows = pl.concat(cells.with_columns(output_tokens=pl.Series(each)) for each in tokens[:2])
        rows = rows.with_columns(status=pl.lit("ok"), finish_reason=pl.lit("stop"))
        lengths = lengths_of(rows, cells.with_columns(len=98))
        margin = 1.96 * lengths.variance**0.5
        held += abs(lengths.projected - tokens[2:].sum()) < margin < 0.15 * lengths.projected
    assert held >= 35
