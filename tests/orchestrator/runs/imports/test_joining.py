"""Joining runs and exports."""

import shutil
from pathlib import Path

import polars as pl
import pytest

import stepsweep
from analysis.gpu_use import PoolRecord
from orchestrator.cli import main
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import POOL, pool_records
from orchestrator.store.spend import spent_so_far
from stepsweep import InputError, import_generations
from tests.orchestrator.harness import grid, models
from tests.orchestrator.logs.samples import counts, imported, inspect_log, inspect_sample, lines, table
from tests.orchestrator.sweeping import simulating, sweep_with

RELEASED = Path(__file__).parents[3] / "store/runs/format-1-by-0.2"


@pytest.fixture(scope="module")
def server():
    with simulating() as serving:
        yield serving


def sweep(out, server, model, *overrides, samples=3):
    priced = models(server, model, price__input=1, price__output=2)
    return sweep_with(out, [*priced, *grid(samples), *overrides])


@pytest.fixture(scope="module")
def made(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("made")
    for name in "ab":
        sweep(folder / name, server, f"sim-{name}")
    return folder


@pytest.fixture
def runs(made, tmp_path):
    return [shutil.copytree(made / name, tmp_path / name) for name in "ab"]


def spent(run):
    return pytest.approx(spent_so_far(Folder.at(run)).total)


def generations(*runs):
    frames = (stepsweep.open_run(run).generations().collect() for run in runs)
    return pl.concat(frames).sort("generation_id")


def lose_rows(run):
    shutil.rmtree(run / "generations")


def test_a_joined_run_keeps_each_sweeps_gpu_time_once(runs):
    records = [PoolRecord(0, 10), PoolRecord(20, 50)]
    for run, record in zip(runs, records, strict=True):
        Folder.at(run).new_record(POOL)(record)
    for _ in range(2):
        import_generations(*runs)
    assert pool_records(Folder.at(runs[0])) == records


def test_a_joined_run_has_every_row_and_counts_each_spend_once(runs, tmp_path):
    a, b = runs
    rows, total = generations(a, b), spent(a).expected + spent(b).expected
    assert import_generations(a, b).added == 3
    again = import_generations(*map(stepsweep.open_run, runs))
    assert (again.added, again.known, again.warnings) == (0, 3, ())
    assert import_generations(tmp_path / "new", b, a).added == 6
    for run in (a, tmp_path / "new"):
        assert generations(run).equals(rows) and spent(run) == total > 0


def test_a_joined_model_resumes_with_nothing_sent_twice(runs, server):
    a, b = runs
    lose_rows(b)
    import_generations(a, b)
    assert stepsweep.open_run(a).status()["left"] == 3
    before = server.requests
    stepsweep.resume(a, yes=True)
    assert stepsweep.open_run(a).status()["done"] == 6 and server.requests == before + 3


def test_one_models_grids_are_joined_and_what_both_made_is_named(runs, server, tmp_path):
    a, _ = runs
    sweep(tmp_path / "wider", server, "sim-a", samples=5)
    result = import_generations(a, tmp_path / "wider")
    assert (result.added, result.known) == (2, 3) and "3 generations were made both" in result.warnings[0]
    status = stepsweep.open_run(a).status()
    assert (status["done"], status["finished"]) == (5, True)


@pytest.mark.parametrize(
    ("override", "named"), [("suite.seed=7", "suite.seed=7"), ("decoding.max_tokens=99", "max_tokens=99")]
)
def test_a_setting_that_differs_is_refused_by_name_and_nothing_is_joined(
    runs, server, tmp_path, override, named
):
    a, b = runs
    sweep(tmp_path / "other", server, "sim-a", override)
    assert main(["export", str(tmp_path / "other"), str(tmp_path / "other.csv")]) == 0
    rows, total = generations(a), spent(a)
    for other in ("other", "other.csv"):
        with pytest.raises(InputError, match=named):
            import_generations(a, b, tmp_path / other)
    assert generations(a).equals(rows) and spent(a).expected == total
    assert list(stepsweep.open_run(a).status()["models"]) == ["sim-a"]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_an_export_is_imported_whole_and_its_model_goes_on(runs, server, tmp_path, suffix):
    (a, b), file = runs, tmp_path / f"b.{suffix}"
    rows, total = generations(a, b), spent(a).expected + spent(b).expected
    assert main(["export", str(b), str(file)]) == 0
    assert [import_generations(a, source).added for source in (file, file, b)] == [3, 0, 0]
    assert generations(a).equals(rows) and spent(a) == total
    import_generations(tmp_path / "new", file)
    before = server.requests
    assert len(sweep(tmp_path / "new", server, "sim-b", samples=4).ok) == 4 and server.requests == before + 1


def test_text_that_a_csv_export_guards_comes_back_as_it_was(tmp_path):
    texts = ["=1+1", "- a\nb\n", "", " NA ", "'quoted'"]
    imported(tmp_path, lines(tmp_path / "log.jsonl", [table("R", response=text)[0] for text in texts]))
    assert main(["export", str(tmp_path / "run"), str(tmp_path / "run.csv")]) == 0
    import_generations(tmp_path / "new", tmp_path / "run.csv")
    assert generations(tmp_path / "new").equals(generations(tmp_path / "run"))
    assert import_generations(tmp_path / "run", tmp_path / "run.csv").added == 0


def test_what_an_export_lacks_is_missing_until_its_run_is_joined(runs, tmp_path):
    b, file = runs[1], tmp_path / "b.parquet"
    assert main(["export", str(b), str(file)]) == 0
    pl.read_parquet(file).head(1).write_parquet(file)
    import_generations(tmp_path / "run", file)
    assert counts(tmp_path) == (1, 0, 2)
    import_generations(tmp_path / "run", b)
    assert counts(tmp_path) == (3, 0, 0)


def test_an_export_of_the_last_release_needs_only_its_suites_settings(runs, tmp_path):
    (a, b), file = runs, tmp_path / "b.parquet"
    stepsweep.open_run(b).generations().collect().drop("cause", "doubt").write_parquet(file)
    assert import_generations(b, file).added == 0
    total = spent(a).expected + spent(b).expected
    assert [import_generations(a, file).added for _ in range(2)] == [3, 0] and spent(a) == total
    settings = [each for each in grid(3) if each.startswith("suite.")]
    assert import_generations(tmp_path / "new", file, *settings).added == 3


def test_runs_of_imported_logs_keep_every_day_and_each_log_once(tmp_path):
    days = [lines(tmp_path / f"day{day}.jsonl", table(marks)) for day, marks in enumerate(["RR", "RW", "WW"])]
    failed = inspect_log(tmp_path / "a.eval", [inspect_sample(0)], planned=[1, 2, 3])
    retried = inspect_log(tmp_path / "b.eval", [inspect_sample(0), inspect_sample(1)], planned=[1, 2, 3])
    imported(tmp_path, *days[:2], failed)
    imported(tmp_path / "other", *days[1:], retried)
    for added in (3, 0):
        result = import_generations(tmp_path / "run", tmp_path / "other/run")
        assert (result.added, result.missing) == (added, 1)
    assert imported(tmp_path, *days, retried).added == 0 and counts(tmp_path) == (8, 0, 1)


@pytest.mark.parametrize("run", sorted(each.name for each in RELEASED.iterdir() if each.is_dir()))
def test_a_run_of_the_last_release_is_joined_whole_or_refused_as_a_study(run, tmp_path):
    source = shutil.copytree(RELEASED / run, tmp_path / "source")
    if '"command"' in (source / "run.json").read_text().partition('"identity"')[2].partition("}")[0]:
        with pytest.raises(InputError, match="cannot be joined"):
            import_generations(tmp_path / "run", source)
        return
    import_generations(tmp_path / "run", source)
    before, after = (stepsweep.open_run(each).status() for each in (source, tmp_path / "run"))
    assert after | {"run": before["run"]} == before
    assert generations(tmp_path / "run").equals(generations(source))
