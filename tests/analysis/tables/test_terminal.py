import io
from dataclasses import replace

import polars as pl
import pytest
from rich.console import Console

from analysis.overview import print_tables
from analysis.statistics.sample import Sample
from analysis.tables.run_tables import RunTables
from suites.measures import Column
from tests.analysis.runs import FIFTEEN, HOSTILE, MEASURES, make_run, with_columns, with_status


def flowing(text):
    return " ".join(text.split())


@pytest.mark.parametrize("slips", [{"small": 0.02}, FIFTEEN, {"long-" * 30: 0.02, "b": 0.01}])
def test_every_figure_is_whole_at_80_columns(printed, slips):
    run = make_run(slips, samples=10)
    text = printed(print_tables, run)
    assert max(map(len, text.splitlines())) <= 80
    exhibits = RunTables(Sample(run))
    for table in (*exhibits.summary_tables(), exhibits.overview()):
        for row in table.rows:
            assert all(cell in text for cell in row[table.labels :])


def test_a_rate_comes_with_its_count_and_interval(printed):
    run = with_columns(make_run(lengths=[5], samples=50), correct=pl.col("sample") < 31)
    text = flowing(printed(print_tables, run))
    assert "small 100 62.0 (52.2-70.9)" in text
    assert not any(word in text.lower() for word in ("simulated", "partial", "unfinished", "average"))


def test_simulation_averaging_and_gains_are_stated(printed):
    text = printed(
        print_tables, make_run({"sim-a": 0.01, "b": 0.02}, strategies={"x": 0.5, "y": 1}, repeats=2)
    )
    for title in ("Scores by model", "Scores by steps", "Scores by look-back", "Gain over x", "With repeats"):
        assert f"{title} (simulated)" in text
    assert "Averages weigh 2 models equally" in text


def test_a_partial_run_gives_accuracy_both_ways(printed):
    run = with_columns(make_run(lengths=[5], samples=50), correct=pl.col("sample") < 20)
    text = flowing(printed(print_tables, with_status(run, pl.col("sample") >= 40, "failed")))
    assert "small 80 50.0 (" in text
    assert "small 80 20 0 40.0 60.0" in text
    assert "Partial run: 20 failed and 0 missing" in text


def test_skipped_is_not_unfinished(printed):
    run = replace(with_status(make_run(), pl.col("sample") >= 40, "skipped"), precision=0.05)
    text = flowing(printed(print_tables, run))
    assert "60 skipped" in text
    assert "known to 5.0 points either way" in text
    assert "partial" not in text.lower()


@pytest.mark.parametrize("rows", [0, 300])
def test_nothing_scored(printed, rows):
    run = with_status(make_run(), pl.lit(True), "missing")
    bare = run.rows.head(rows).drop(*run.measures.scores, "generation_id", "error", "cost_usd")
    assert "Nothing has been scored" in printed(print_tables, replace(run, rows=bare))


def test_names_are_neither_markup_nor_escape_codes(printed):
    text = printed(print_tables, make_run({HOSTILE: 0.01}), width=300)
    assert HOSTILE.replace("\x1b", "\\x1b") in text
    assert "\x1b" not in text


def test_an_ascii_pipe():
    pipe = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_tables(make_run({"modèle": 0.01}), Console(file=pipe))
    assert b"mod\\xe8le" in pipe.buffer.getvalue()


def test_groups_that_differ_in_another_axis_say_so(printed):
    axes = {**MEASURES.axes, "operation": Column(str, "Operation")}
    run = replace(make_run(datasets=4), measures=replace(MEASURES, axes=axes))
    dataset = pl.col("look_back")
    crossed = with_columns(run, look_back=dataset % 2, operation=(dataset > 2).cast(pl.String))
    uneven = with_columns(run, look_back=dataset % 2, operation=(dataset > 3).cast(pl.String))
    assert "also differ" not in printed(print_tables, crossed)
    assert "by look-back also differ in their mix of operation" in printed(print_tables, uneven)
