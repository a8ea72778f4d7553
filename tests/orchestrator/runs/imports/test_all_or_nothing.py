"""An import that a kill or a full disk ends, at each of its changes to the run's files."""

import shutil

import pytest

import stepsweep
from tests.orchestrator.logs.samples import imported, inspect_log, inspect_sample, lines, table
from tests.orchestrator.store.faults import cut_short


def state(run):
    try:
        status = stepsweep.open_run(run).status()
    except stepsweep.InputError:
        return None
    return status["done"], status["failed"], status["left"], sorted(status["models"])


@pytest.mark.parametrize(
    ("source", "full_disk"),
    [("logs", False), ("logs", True), pytest.param("run", False, marks=pytest.mark.slow), ("run", True)],
)
def test_a_run_has_all_of_an_import_or_none_of_it(tmp_path, source, full_disk):
    error = inspect_sample(0, error={"message": "Bad gateway"}, output={})
    imported(tmp_path, inspect_log(tmp_path / "a.eval", [error], planned=[1, 2]))
    retried = inspect_log(tmp_path / "b.eval", [inspect_sample(0), inspect_sample(1)], created="2027-02-01")
    sources = [retried, lines(tmp_path / "log.jsonl", table("RW"))]
    if source == "run":
        imported(tmp_path / "other", *sources)
        sources = [tmp_path / "other/run"]
    before, after = (0, 1, 1, ["openai/m"]), (4, 0, 0, ["imported", "openai/m"])
    copies = list(
        cut_short(tmp_path / "run", lambda run: stepsweep.import_generations(run, *sources), full_disk)
    )
    states = list(map(state, copies))
    made = states.index(after)
    assert made > 3 and states == [before] * made + [after] * (len(states) - made)
    for copy, added in ((copies[made - 1], 3), (copies[made], 0)):
        assert stepsweep.import_generations(copy, *sources).added == added and state(copy) == after


def test_a_first_import_that_fills_the_disk_leaves_no_run(tmp_path):
    imported(tmp_path, lines(tmp_path / "log.jsonl", table()))
    source = shutil.move(tmp_path / "run", tmp_path / "source")
    (tmp_path / "run").mkdir()
    copies = list(cut_short(tmp_path / "run", lambda run: stepsweep.import_generations(run, source), True))
    assert {str(state(copy)) for copy in copies} == {"None", "(6, 0, 0, ['imported'])"}
    assert stepsweep.import_generations(copies[4], tmp_path / "log.jsonl").added == 6
