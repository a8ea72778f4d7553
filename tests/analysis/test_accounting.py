"""Whatever shows a run gives the same figures, and says what they leave out."""

from dataclasses import replace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from analysis.gate import Rule, judge, print_verdicts
from analysis.report.chapters import chapter
from analysis.statistics import efficiency, hazard, horizons
from analysis.statistics.sample import Sample
from analysis.statistics.scores import table
from analysis.tables.summary import print_summary
from analysis.viewer.selection import Selector
from tests.analysis.runs import make_run, with_columns, with_status

SAMPLE = pl.col("sample")


@pytest.fixture
def everywhere(printed):
    def texts(run):
        shown = [printed(print_summary, run), printed(print_verdicts, judge(run, Rule()))]
        return [" ".join(text.split()) for text in (*shown, " ".join(chapter(run).warnings))]

    return texts


def test_copies_of_some_items_move_no_figure():
    run = with_status(make_run({"a": 0.02, "b": 0.025}), SAMPLE == 3, "failed")
    often = run.rows.filter(pl.col("correct"), SAMPLE < 9, model="b")
    copied = replace(run, rows=pl.concat([run.rows, *(often.with_columns(repeat=n) for n in range(1, 40))]))
    once, many = Sample(run), Sample(copied)
    assert many.models == once.models
    for figures in (hazard.per_step, hazard.by_step, horizons.horizons, efficiency.per_correct):
        assert_frame_equal(
            figures(many).select("value", "low", "high"),
            figures(once).select("value", "low", "high"),
            abs_tol=0.001,
            rel_tol=0.02,
        )
    for by in (["model"], ["steps"], ["model", "look_back"]):
        assert_frame_equal(
            *(
                table(each, by).select(
                    "correct", "outcome_step_error", "position", "counted_wrong", "counted_right"
                )
                for each in (run, copied)
            )
        )
    seen = [
        [row["accuracy"][0].split()[0] for row in Selector(each, list).progress] for each in (run, copied)
    ]
    assert seen[0] == seen[1]


def test_a_rate_knows_what_became_of_every_generation(everywhere):
    run = with_columns(
        make_run({"a": 0}, [5], samples=10, datasets=1),
        correct=SAMPLE < 4,
        doubt=pl.when(SAMPLE.is_between(3, 5)).then(pl.lit("silent")),
    )
    run = with_status(with_status(run, SAMPLE == 8, "failed"), SAMPLE == 9, "missing")
    (row,) = table(run).to_dicts()
    assert (row["ok"], row["doubted"], row["failed"], row["missing"]) == (8, 2, 1, 1)
    assert (row["counted_wrong"], row["correct"], row["counted_right"]) == pytest.approx((0.4, 0.5, 0.8))
    texts = everywhere(run)
    assert all("at fault: 2 silent" in text for text in texts)
    assert "the unfinished and the replies in doubt counted wrong or right: a 40.0 or 80.0" in texts[0]


def test_two_snapshots_under_one_name_are_named(everywhere):
    served = pl.when(SAMPLE < 10).then(pl.lit("deepseek-r1")).otherwise(pl.lit("deepseek-r1-0528"))
    run = with_columns(make_run({"r1": 0}, [5]), served_model=served)
    assert all("20 from deepseek-r1, 80 from deepseek-r1-0528" in text for text in everywhere(run))


def test_conversations_that_filled_the_context_are_named(everywhere):
    run = with_columns(
        make_run(lengths=[5]), finish_reason=pl.when(SAMPLE == 0).then(pl.lit("context_exceeded"))
    )
    assert all("Ran out of context, and scored as cut off: 2" in text for text in everywhere(run))
