from pathlib import Path
from shutil import copytree

import polars as pl
import pytest

from analysis.tables.summary import print_summary
from orchestrator.cli import main
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from tests.analysis.runs import make_run, with_status
from tests.analysis.simulation import simulate

REAL_RUN = Path(__file__).parents[2] / "data/smollm2-run"


def test_fourteen_models_fit_one_screen_in_one_table(printed):
    settings = ArithmeticSettings(("int_1_10",), ("mixed",), (2,), samples=2)
    faults = {f"sim-{number:02}": {"error_rate": number / 300} for number in range(1, 15)}
    lines = printed(print_summary, simulate(ArithmeticSuite(settings), faults)).splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 80
    rows = [line for line in lines if line.startswith("sim-")]
    assert len(rows) == 14 and "step_error" in rows[-1] and "▁" in rows[-1]
    assert all(
        word in " ".join(lines) for word in ("steps_correct", "horizon", "first wrong step", "Simulated")
    )


@pytest.mark.parametrize(("models", "points"), [(["sim-mine"], 10), (["sim-one", "sim-two"], 8)])
def test_the_curve_of_the_papers_ten_lengths_stays_on_one_line(printed, models, points):
    settings = ArithmeticSettings(("int_1_10",), ("add",), (1,), samples=4)
    run = simulate(ArithmeticSuite(settings), {model: {"error_rate": 0.05} for model in models})
    lines = printed(print_summary, run).splitlines()
    title = next(place for place, line in enumerate(lines) if line.startswith("By steps"))
    lengths = [word for word in lines[title + 1].split() if word.isdigit()]
    assert (lengths[0], lengths[-1]) == ("5", "95") and len(lengths) >= points


def test_unfinished_work_is_bounded(printed):
    text = printed(print_summary, with_status(make_run({"a": 0}), pl.col("sample") < 5, "failed"), width=200)
    assert "Partial run: 30 failed" in text and "counted wrong or right: a 90.0 or 100.0" in text


def test_the_full_tables_are_one_flag_away(tmp_path, printed, capsys):
    run = copytree(REAL_RUN, tmp_path / "run")
    summary = printed(print_summary, results_of(StoredRun.open(run)))
    assert main(["report", str(run), "--tables"]) == 0 and not (run / "report").exists()
    assert "Scores by look-back" in capsys.readouterr().out and "Scores by look-back" not in summary
