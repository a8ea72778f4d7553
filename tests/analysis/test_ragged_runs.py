"""A run can be interrupted anywhere, and grown unevenly. Whatever is left must still be described."""

import re
from dataclasses import replace

import polars as pl
import pytest

from analysis.gate import Rule, judge
from analysis.overview import print_tables
from analysis.report import charts, write_report
from analysis.statistics.scores import table
from analysis.tables.summary import print_summary
from tests.analysis.runs import make_run, undrawn, with_status

IS_A, IS_TRACE, IS_SHORT = pl.col("model") == "a", pl.col("strategy") == "trace", pl.col("steps") == 5
RUN = make_run({"a": 0.05, "b": 0.1}, [5, 15], samples=3, strategies={"trace": 1, "other": 1}, repeats=2)
GAPS = {
    "all but one row": pl.int_range(pl.len()) > 0,
    "the baseline strategy": IS_TRACE,
    "models that share no cell": IS_A == IS_SHORT,
    "strategies that share no item": IS_TRACE == IS_SHORT,
    "every second repeat": pl.col("repeat") == 1,
}


@pytest.mark.parametrize(
    ("gap", "planned"), [*((gap, True) for gap in GAPS), ("models that share no cell", False)]
)
def test_gaps(gap, planned, printed, tmp_path, monkeypatch):
    # Charts are still built, but laying them out and saving them is nearly all of a report's time.
    monkeypatch.setattr(charts, "files_of", undrawn)
    monkeypatch.setattr(charts.ConstrainedLayoutEngine, "execute", lambda *_: None)
    run = (
        with_status(RUN, GAPS[gap], "missing") if planned else replace(RUN, rows=RUN.rows.filter(~GAPS[gap]))
    )
    scored = run.rows.filter(status="ok").height
    for text in (
        printed(print_summary, run),
        printed(print_tables, run),
        write_report([run], tmp_path).read_text(),
    ):
        assert f"{scored} of {run.rows.height} generation" in text
        assert ("Partial run" in text) == planned
        assert not re.search(r"\b(nan|NaN|None|inf)\b", text)
    assert table(run, ["steps"])["ok"].sum() == scored
    assert not any(verdict.passed for verdict in judge(run, Rule(baseline=RUN)))
