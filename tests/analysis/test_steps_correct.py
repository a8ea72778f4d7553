"""A model that gets every step right and loses its answers, as for want of a tag."""

import io
from dataclasses import replace

import polars as pl
from rich.console import Console

from analysis.compare import Side, compare, print_comparison
from analysis.gate import Rule, judge
from analysis.report import figures
from analysis.report.findings import findings
from analysis.statistics.sample import Sample
from analysis.tables.run_tables import RunTables
from suites.measures import Column
from tests.analysis.runs import MEASURES, make_run, with_columns

SCORES = MEASURES.scores | {"steps_correct": Column(bool, "steps correct")}
UNTAGGED = pl.col("model") == "untagged"
RUN = with_columns(
    replace(make_run({"untagged": 0, "tagged": 0}), measures=replace(MEASURES, scores=SCORES)),
    correct=~UNTAGGED,
    steps_correct=UNTAGGED | (pl.col("steps") < 25),
)


def test_the_steps_have_their_own_score_and_horizons_beside_accuracy():
    table = RunTables(Sample(RUN)).overview()
    rows = {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}
    assert (rows["untagged"]["50% horizon"], rows["untagged"]["its 50% horizon"]) == ("<5", ">25")
    assert rows["untagged"]["steps correct"].startswith("100.0")
    assert rows["tagged"]["50% horizon"] == ">25"
    assert rows["tagged"]["its 50% horizon"] == "20 (15.0 to 25)"


def test_the_report_has_their_curve_and_says_where_they_fall():
    tables = RunTables(Sample(RUN))
    assert figures.accuracy_by_length(tables, tables.main[1]).caption.name == "steps_correct_by_length"
    assert any(
        "by steps correct" in each.text and "50% at about 20" in each.points[0] for each in findings(tables)
    )


def test_a_comparison_tests_both():
    comparison = compare(Side(RUN, "tagged"), Side(RUN, "untagged"))
    assert comparison.overall["value"].item() == -1
    assert round(comparison.on_steps.overall["value"].item(), 3) == 0.333
    console = Console(file=io.StringIO(), width=200)
    print_comparison(comparison, console)
    assert "B is higher than A in steps correct" in console.file.getvalue()
    assert "A, on all its items: 90% horizon 16.0" in console.file.getvalue()


def test_the_gate_shows_them_and_judges_them_when_asked():
    (verdict,) = judge(RUN, Rule(model="tagged"))
    assert verdict.passed
    assert any("100.0% at 15, 0.0% at 25 steps" in note for note in verdict.notes)
    by_steps = {each.model: each.passed for each in judge(RUN, Rule(metric="steps_correct"))}
    assert by_steps == {"tagged": False, "untagged": True}


def test_a_run_that_shows_no_steps_has_no_such_columns():
    blank = with_columns(RUN, steps_correct=pl.lit(None, pl.Boolean))
    assert "steps correct" not in RunTables(Sample(blank)).overview().header
