"""Runs of simulated models, as each release stored them. They are never made again."""

import json
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest
from aiohttp import web

import stepsweep
from orchestrator.cli import main
from orchestrator.config.suite_loading import load_suite
from orchestrator.planning.plan import Plan
from orchestrator.runs.run import StoredRun
from orchestrator.store.check_log import checks_so_far
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import FORMAT_VERSION
from orchestrator.store.merge import upgrade
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.simulation import follow_ups
from tests.orchestrator.harness import serving, stored_config
from tests.orchestrator.store.faults import cut_short

RUNS = Path(__file__).parents[2] / "store" / "runs"
# Done, failed and left. Version 0.1 wrote those in format-1.
RELEASED = {
    "format-1/arithmetic": (24, 7, 5),
    "format-1/procbench": (4, 0, 0),
    "format-1/custom": (10, 0, 0),
    "format-1/manual": (4, 0, 0),
    "format-1-by-0.2/arithmetic": (10, 0, 0),
    "format-1-by-0.2/procbench": (3, 1, 0),
    "format-1-by-0.2/manual": (3, 1, 0),
    "format-1-by-0.2/workflow-drawn": (3, 1, 1),
    "format-1-by-0.2/workflow-listed": (4, 1, 1),
    "format-1-by-0.2/conversation": (0, 1, 1),
    "format-1-by-0.2/horizon": (32, 0, 0),
    "format-1-by-0.2/probe": (22, 0, 0),
    "format-1-by-0.2/prescribe": (78, 0, 0),
    "format-1-by-0.2/import": (11, 1, 0),
    "format-1-by-0.2/batch": (0, 0, 3),
    "format-2/arithmetic": (4, 1, 1),
    "format-2/procbench": (3, 1, 0),
    "format-2/manual": (3, 1, 0),
    "format-2/workflow": (4, 1, 1),
    "format-2/runbook": (1, 0, 3),
}
LIVE = [name for name in RELEASED if not name.endswith(("import", "batch"))]


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    """The workflow files are absent, since reading a run must not need them."""
    monkeypatch.chdir(tmp_path)
    return lambda name, *ignored: shutil.copytree(RUNS / name, tmp_path / "run", ignore=lambda *_: ignored)


def counts(run):
    status = stepsweep.open_run(run).status()
    return status["done"], status["failed"], status["left"]


def on_disk(run, subfolder):
    files = list(run.glob(f"{subfolder}/*.parquet"))
    return pl.read_parquet(files) if files else pl.DataFrame()


@contextmanager
def simulating(run):
    suite = load_suite(
        StoredRun.open(run).manifest.suite.get("probed_suite") or StoredRun.open(run).manifest.suite
    )
    app, server = make_app(partial(follow_ups.respond, suite), Behaviour()), SimpleNamespace(requests=0)

    async def count(request, _):
        server.requests += request.method == "POST"

    app.on_response_prepare.append(count)
    with serving(app) as server.url:
        yield server


def at(url, run):
    names = (
        name
        for entry in StoredRun.open(run).manifest.models.values()
        for name in entry.source.get("models", ())
    )
    return [*(f"models.{name}.base_url={url}" for name in names), "ray.workers=null"]


def test_the_current_format_has_a_stored_run():
    assert f"format-{FORMAT_VERSION}/arithmetic" in RELEASED


@pytest.mark.parametrize("name", RELEASED)
def test_it_opens_whole_and_unchanged(copy_of, name):
    run = copy_of(name, "scores")
    assert counts(run) == RELEASED[name]
    rows, stored = stepsweep.open_run(run).generations().collect(), on_disk(run, "generations")
    assert len(rows) == len(stored)
    if len(stored):
        stored = stored.drop("row_id", "supersedes", strict=False).sort("generation_id")
        assert rows.select(stored.columns).sort("generation_id").equals(stored)
    assert rows["cause"].count() == RELEASED[name][1]
    if (columns := RUNS / f"{name}.columns").exists():
        assert set(columns.read_text().split()) <= set(rows.columns)
    assert (run / "run.json").read_bytes() == (RUNS / name / "run.json").read_bytes()


@pytest.mark.parametrize("name", LIVE)
def test_it_resumes_with_nothing_sent_twice(copy_of, name):
    run = copy_of(name)
    shutil.copytree(RUNS / "workflows", "workflows")
    before = StoredRun.open(run).stored().filter(status="ok")
    answered, checks = len(on_disk(run, "calls")), len(checks_so_far(Folder.at(run)))
    with simulating(run) as server:
        assert stepsweep.resume(run, *at(server.url, run)).status()["finished"]
    after = on_disk(run, "generations")
    new = after.join(before, on="row_id", how="anti")
    assert len(after) - len(new) == len(before) and len(new) == sum(RELEASED[name][1:])
    checking = sum(each.calls for each in checks_so_far(Folder.at(run))[checks:])
    assert server.requests == (new["calls"].sum() - answered + checking if len(new) else 0)
    assert StoredRun.open(run).manifest.format == FORMAT_VERSION


@pytest.mark.parametrize(("name", "workflow"), [("workflow-drawn", "invoice"), ("workflow-listed", "claims")])
def test_the_same_command_finds_it_in_the_default_folder_that_it_had(copy_of, name, workflow):
    shutil.copytree(RUNS / "workflows", "workflows")
    Path("runs").mkdir()
    run = copy_of(f"format-1-by-0.2/{name}").rename("runs/quickstart-0123abcd")
    command = ["models=[sim_13]", "suite=custom", f"suite.path=workflows/{workflow}.yaml", "suite.samples=1"]
    with simulating(run) as server:
        for _ in range(2):
            stepsweep.sweep(*command, f"model_defaults.base_url={server.url}")
    assert (server.requests, list(Path("runs").iterdir())) == (2, [run])


def test_a_waiting_batch_is_collected_and_not_sent_again(copy_of):
    run, app = copy_of("format-1-by-0.2/batch"), web.Application()
    replies, posted = json.loads((RUNS / "format-1-by-0.2/batch.vendor.json").read_text()), []

    async def vendor(request):
        if request.method == "POST":
            posted.append(request.path)
        return web.Response(text=replies.get(request.path, "{}"), content_type="application/json")

    app.router.add_route("*", "/{path:.*}", vendor)
    with serving(app) as url:
        status = stepsweep.resume(run, *at(url, run)).status()
    assert (status["done"], status["finished"], status["spent_usd"]["unconfirmed"], posted) == (
        3,
        True,
        0,
        [],
    )


def test_the_same_log_adds_nothing_to_a_released_import(copy_of):
    run = copy_of("format-1-by-0.2/import")
    shutil.copytree(RUNS / "workflows", "workflows")
    assert main(["import", str(run), "workflows/log.jsonl"]) == 0
    assert counts(run) == RELEASED["format-1-by-0.2/import"]


@pytest.mark.parametrize("full_disk", [False, True])
def test_a_conversion_that_is_cut_short_loses_nothing(copy_of, full_disk):
    def rows(run):
        return StoredRun.open(run).stored(["response"]).drop("file", "position").sort("row_id")

    run, formats = copy_of("format-1/arithmetic"), set()
    for copy in cut_short(run, lambda copy: upgrade(Folder.at(copy)), full_disk):
        assert rows(copy).equals(rows(run))
        formats.add(StoredRun.open(copy).manifest.format)
    assert formats == {1, FORMAT_VERSION}


def test_a_model_whose_config_format_1_lost_is_named_as_unfinished(copy_of, capsys):
    run = copy_of("format-1/arithmetic")
    manifest = json.loads((run / "run.json").read_text())
    lost = "sim-02"
    for tree in (manifest["source"], manifest["config"]):
        tree["models"] = {name: keys for name, keys in tree["models"].items() if name != "sim_02"}
    manifest["planned"] = [
        each | {"repeats": each["repeats"] + (each["model"] == lost)} for each in manifest["planned"]
    ]
    (run / "run.json").write_text(json.dumps(manifest))
    with simulating(run) as server:
        assert main(["resume", "run", *at(server.url, run), "report=false"]) == 1
    assert f"holds no config for {lost}" in capsys.readouterr().err


def test_axes_that_it_lacks_are_unknown_until_it_is_resumed(copy_of):
    copy = copy_of("format-1/arithmetic")
    before = stepsweep.open_run(copy).generations().collect()
    assert set(before["forgiveness"]) == set(before["largest_value"]) == {"unknown"}
    Plan(stored_config(str(copy), [], None), Folder.at(copy)).record()
    after = stepsweep.open_run(copy).generations().collect()
    assert set(after["item_key"]) == set(before["item_key"])
    assert "0%" in set(after["forgiveness"]) and "unknown" not in set(after["largest_value"])
