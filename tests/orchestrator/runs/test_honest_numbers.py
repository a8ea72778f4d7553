"""Runs whose rows, read naively, would give a number that misleads."""

import csv

import pytest

import stepsweep
from analysis.gate import Rule, judge
from analysis.statistics.sample import Sample
from analysis.tables.run_tables import RunTables
from orchestrator import cli
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.items import items_of
from orchestrator.store.merge import consolidate
from orchestrator.store.rows import Row, generation_id, rows_to_table
from providers.failures import Failure
from suites.base import Generation
from suites.errors import InputError
from tests.orchestrator.logs.samples import lines, table

MODEL = ["models=[endpoint]", "models.endpoint.model=m", "models.endpoint.base_url=http://127.0.0.1:9/v1"]
DATASET = ["suite.inputs=[int_1_10]", "suite.operations=[add]", "suite.look_back=[1]"]
PROCEDURE = "function(x, y):\nLet S1 = x\nLet S2 = y\nStep 1: S3 = S1 + S2\nFinal Step: Return S3"


def damage_responses(file):
    group = shards.pq.ParquetFile(file).metadata.row_group(0)
    column = next(each for each in map(group.column, range(99)) if each.path_in_schema == "response")
    content = bytearray(file.read_bytes())
    content[column.data_page_offset + column.total_compressed_size - 5] ^= 0xFF
    file.write_bytes(content)


def plan_of(folder, *overrides):
    return Plan(resolve(compose_tree([*MODEL, *DATASET, *overrides])), Folder.at(folder))


def sweep(folder, *overrides, spoil=lambda row, item: True):
    """Stores a right answer for each job that the plan hands out, and returns how many there were.

    `spoil` may change the row, or return False for a request that never came back.
    """
    plan = plan_of(folder, *overrides)
    plan.record()
    queue, items, rows, sent = plan.model_plans()[0].queue, items_of(plan.items), [], 0
    while jobs := queue.take(1):
        item, key = items[jobs[0]], plan.items["item_key"][jobs[0]].as_py()
        place = ("m", "arithmetic", item.dataset, item.item_id, key, item.steps, "trace", 0)
        row = Row(generation_id("m", key, "trace", 0), *place, prompt="Add.")
        row.input_tokens, row.output_tokens, row.cost_usd = 100, 20, 0.001
        row.finish(Generation(f"<answer>{plan.config.suite.reference(item)[-1].value}</answer>"))
        rows += [row] * (spoil(row, item) is not False)
        queue.record(jobs[0], row.status == "ok" or None)
        sent += 1
    shards.write(plan.folder, shards.WORKING, [rows_to_table(rows)])
    consolidate(plan.folder)
    return sent


def test_a_resume_counts_the_scores_that_are_cached_and_grades_none(tmp_path):
    grid = ["suite.steps=[5]", "suite.samples=3"]
    sweep(tmp_path, *grid)
    (before,) = plan_of(tmp_path, *grid).model_plans()
    StoredRun.open(tmp_path).scored()
    (after,) = plan_of(tmp_path, *grid).model_plans()
    assert [(each.stored, each.graded, each.correct) for each in (before, after)] == [(3, 0, 0), (3, 3, 3)]


def half_fail(row, item):
    if item.steps == 15 and item.sample % 2:
        row.fail(Failure.SERVER_ERROR, "HTTP 500")


def half_in_flight(row, item):
    return item.steps != 15 or item.sample % 2 == 1


@pytest.mark.parametrize(("spoil", "counts"), [(half_fail, (40, 0)), (half_in_flight, (0, 40))])
def test_a_narrower_grid_does_not_hide_failures_at_a_length_that_is_still_reported(tmp_path, spoil, counts):
    sweep(tmp_path, "suite.steps=[5,15]", "suite.samples=80", spoil=spoil)
    assert sweep(tmp_path, "suite.steps=[5]", "suite.samples=80") == 0
    status = stepsweep.open_run(tmp_path).status()
    assert (status["failed"], status["left"], status["outside_grid"], status["finished"]) == (
        *counts,
        40,
        False,
    )
    results = results_of(StoredRun.open(tmp_path))
    assert not judge(results, Rule())[0].passed
    assert judge(results, Rule(up_to=5))[0].passed
    assert sweep(tmp_path, "suite.steps=[5,15]", "suite.samples=80") == 40
    assert stepsweep.open_run(tmp_path).status()["finished"]


def test_a_grid_that_was_far_too_large_can_be_narrowed_and_finished(tmp_path):
    sweep(tmp_path, "suite.steps=[5,15]", "suite.samples=50", spoil=lambda row, item: item.sample < 20)
    sweep(tmp_path, "suite.steps=[5]", "suite.samples=10")
    status = stepsweep.open_run(tmp_path).status()
    assert (status["done"], status["finished"]) == (40, True)


def test_a_length_where_everything_failed_can_be_dropped(tmp_path):
    sweep(
        tmp_path,
        "suite.steps=[5,15]",
        spoil=lambda row, item: item.steps == 5 or row.fail(Failure.REJECTED, "long"),
    )
    sweep(tmp_path, "suite.steps=[5]")
    assert stepsweep.open_run(tmp_path).scores()["steps"].unique().to_list() == [5]


@pytest.mark.parametrize("pilot", [["suite.samples=20"], ["suite.samples=200", "savers.precision=0.1"]])
def test_a_pilot_only_helps_early_stopping(tmp_path, pilot):
    grid = ["suite.inputs=[float_1_10]", "suite.steps=[5]"]
    full = [*grid, "suite.samples=2000", "savers.precision=0.05"]
    alone = sweep(tmp_path / "alone", *full)
    first = sweep(tmp_path / "piloted", *grid, *pilot)
    after = sweep(tmp_path / "piloted", *full)
    assert 0 < after <= alone < 200
    assert sweep(tmp_path / "piloted", *full) == 0
    status = stepsweep.open_run(tmp_path / "piloted").status()
    assert (status["done"], status["skipped"], status["finished"]) == (
        first + after,
        2000 - first - after,
        True,
    )


def test_stopped_loops_are_in_the_cost_of_a_right_answer_and_marked_as_estimated(tmp_path):
    def half_loop(row, item):
        if item.sample % 2:
            row.input_tokens = row.output_tokens = row.cost_usd = None
            row.finish(Generation("1" * 6000, finish_reason="loop"))

    prices = ["model_defaults.price.input=0", "model_defaults.price.output=10"]
    sweep(tmp_path, "suite.steps=[5]", "suite.samples=20", *prices, spoil=half_loop)
    table = RunTables(Sample(results_of(StoredRun.open(tmp_path)))).per_correct()
    spent = dict(table.data.select("metric", "value").iter_rows())
    assert (spent["output_tokens"], spent["cost_usd"]) == (6020, pytest.approx(0.061))
    assert "estimated" in table.title
    assert "10 stopped loops" in table.notes[-1]


@pytest.mark.parametrize(
    "suite",
    [
        ["suite=arithmetic", "suite.samples=91001"],
        ["suite=procbench", "suite.samples=100000"],
        ["suite=manual", "suite.samples=20000000"],
    ],
)
def test_a_grid_past_the_limit_is_refused_before_any_item_is_drawn(tmp_path, monkeypatch, suite):
    config = resolve(compose_tree([*MODEL, *suite]))
    monkeypatch.setattr(type(config.suite), "items", lambda _: pytest.fail("it drew the items"))
    with pytest.raises(InputError, match="the limit is 50,000,000"):
        Plan(config, Folder.at(tmp_path))


def test_a_damaged_run_that_cannot_be_written_ends_in_one_message(tmp_path, monkeypatch, capsys):
    sweep(tmp_path / "run", "suite.steps=[5]", "suite.samples=200")
    (file,) = (tmp_path / "run/generations").iterdir()
    damage_responses(file)

    def refuse(*_):
        raise StorageError("Read-only file system.")

    # Tests may run as root, whom permissions do not stop.
    monkeypatch.setattr(Folder, "write", refuse)
    monkeypatch.setattr(Folder, "move", refuse)
    assert cli.main(["export", str(tmp_path / "run"), str(tmp_path / "rows.csv")]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert "is damaged, and the run cannot be written" in message


def imported(tmp_path, *labels):
    with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [(label, PROCEDURE, 1, at, f"<answer>{at + 1}</answer>") for at, label in enumerate(labels)]
        csv.writer(file).writerows([("model", "algorithm", "x", "y", "response"), *rows])
    assert cli.main(["import", str(tmp_path / "run"), str(tmp_path / "rows.csv")]) == 0
    return stepsweep.open_run(tmp_path / "run")


def test_labels_that_look_the_same_are_one_model(tmp_path):
    run = imported(tmp_path, "caf\u00e9 7b", "cafe\u0301 7b", "caf\u00e9\u00a07b", "caf\u00e9  7b\u200b")
    assert run.scores()["model"].to_list() == ["caf\u00e9 7b"] * 4
    with pytest.raises(InputError, match="looks the same"):
        plan_of(tmp_path / "run", 'models.endpoint.label="cafe\u0301 7b"')


def test_a_drop_gets_past_a_damaged_file_and_counts_its_rows_as_lost(tmp_path):
    run = imported(tmp_path, "dropped", "kept")
    (file,) = (tmp_path / "run/generations").iterdir()
    damage_responses(file)
    stepsweep.drop(run, model="dropped")
    status = run.status()
    assert (list(status["models"]), status["lost_imports"]) == (["kept"], 1)


def test_status_offers_no_resume_for_an_imported_failure(tmp_path, capsys):
    log = lines(tmp_path / "log.jsonl", table("R") + table("W", error="Request timed out"))
    assert cli.main(["import", str(tmp_path / "run"), str(log)]) == 0
    assert cli.main(["status", str(tmp_path / "run")]) == 0
    shown = capsys.readouterr().out
    assert "1 failed with logged" in shown and "retry_all" not in shown


def test_a_damaged_list_of_imports_is_not_read_as_an_empty_one(tmp_path):
    run = imported(tmp_path, "m")
    (tmp_path / "run/imported.parquet").write_bytes(b"PAR1")
    with pytest.raises(StorageError, match=r"imported\.parquet is damaged"):
        run.status()


def test_lost_imports_are_reported_until_they_are_imported_again(tmp_path):
    run = imported(tmp_path, "m", "m", "m")
    (file,) = (tmp_path / "run/generations").iterdir()
    file.write_bytes(file.read_bytes()[:500])
    for _ in range(2):
        status = run.status()
        assert (status["done"], status["lost_imports"], status["finished"]) == (0, 3, False)
    status = imported(tmp_path, "m", "m", "m").status()
    assert (status["done"], status["finished"]) == (3, True)
