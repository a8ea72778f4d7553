"""Planted checkpoints against their positions, and the figures of the paper's breakdowns."""

from dataclasses import replace
from math import inf, log

import polars as pl
import pytest

from analysis.answers import Horizon, HorizonQuestion, Study, Trend
from analysis.positions import axis_of
from analysis.report.chapters import chapter
from analysis.statistics.series import by_position
from suites.errors import InputError
from tests.analysis.runs import HOSTILE, make_run, with_columns, with_status

SLIPS = {"./c/step-1000": 0.001, "./c/step-20": 0.04, "./c/step-100": 0.02, "base": 0.3, "other": 0.01}
IN_ORDER = ["base", "./c/step-20", "./c/step-100", "./c/step-1000"]


def series(slips=SLIPS, **given):
    run = make_run(slips, lengths=(5, 15, 25, 45), samples=100)
    return replace(run, axis=axis_of({label: [label] for label in slips}, given))


def pictures(results):
    sections = chapter(results).sections
    return {each.caption.name: each for one in sections for each in (*one.pictures, *one.more_pictures)}


def drawn(picture):
    """The points of each line."""
    return [line.get_xydata().tolist() for line in picture.figure.axes[0].lines]


def test_the_frame_holds_each_checkpoints_planted_horizon_accuracy_and_failures():
    frame = by_position(series(base=0))
    assert frame.select("position", "model").rows() == list(zip([0, 20, 100, 1000], IN_ORDER, strict=True))
    assert (frame["horizon"][0], frame["horizon"][3]) == (-inf, inf)
    for row in frame[1:3].iter_rows(named=True):
        holds = 1 - SLIPS[row["model"]]
        accuracy = sum(holds**steps for steps in (5, 15, 25, 45)) / 4
        assert row["horizon_low"] < log(0.5) / log(holds) < row["horizon_high"]
        assert row["correct_low"] < accuracy < row["correct_high"] and row["correct_n"] == 800
        assert row["share_step_error_low"] < 0.7 * (1 - accuracy) < row["share_step_error_high"]


def test_a_checkpoint_that_has_had_only_the_short_items_does_not_lead():
    unfinished = (pl.col("model") == "./c/step-20") & (pl.col("steps") > 5)
    run = with_status(series(), unfinished | (pl.col("model") == "./c/step-1000"), "missing")
    frame = by_position(run)
    assert frame.select("missing", "correct_n").rows() == [(600, 200), (0, 200), (800, 0)]
    assert frame["correct"][0] < frame["correct"][1] and frame["correct"][2] is None
    caption = pictures(run)["accuracy_by_position"].caption
    assert caption.stamp == "(partial run)" and "lengths that all these models have" in str(caption.notes)


def test_the_figures_show_the_frames_numbers_and_name_what_they_leave_out():
    run = series(base=0)
    frame, found, written = by_position(run), pictures(run), chapter(run)
    assert drawn(found["accuracy_by_position"]) == [frame.select("position", "correct").to_numpy().tolist()]
    curve, below, beyond = drawn(found["horizon_by_position"])
    assert curve[1:3] == frame[1:3].select("position", "horizon").to_numpy().tolist()
    assert (below, beyond) == ([[0, 5]], [[1000, 45]])
    assert [y for _, y in drawn(found["outcome_by_position"])[1]] == frame["share_step_error"].to_list()
    assert found["horizon_by_position"].caption.notes[-1].endswith("in no series: other.")
    assert "goes from <5 at 0 to >45 at 1,000" in written.findings[0].points[0]
    assert [each for each in written.run_tables.sample.models if each != "other"] == IN_ORDER


def test_a_search_is_never_pooled_and_gives_shares_of_its_failures():
    run = series({"./c/step-1": 0.2, "./c/step-2": 0.02})
    chose = pl.when(pl.col("model") == "./c/step-1").then(pl.col("steps") < 25).otherwise(pl.col("steps") > 5)
    trend = Trend("unclear", 0, 1)
    found = [
        Horizon("./c/step-1", "trace", "unmeasured", None, 0, None, False, "model", trend, 400, 1, 0, 0),
        Horizon("./c/step-2", "trace", "within", 11.0, 9.0, 13.0, True, "model", trend, 600, 1, 0, 0),
    ]
    study = Study(
        "horizon", HorizonQuestion("correct", 0.8, 1.25, 1, 64, "accuracy", "steps"), horizons=found
    )
    run = replace(run, rows=run.rows.filter(chose), study=study)
    frame = by_position(run)
    assert frame.select("horizon", "horizon_high", "steps", "correct_n").rows() == [
        (None, inf, 15, 200),
        (11, 13, 15, 200),
    ]
    assert (
        frame["failure_share_step_error"] + frame["failure_share_under_executed"]
    ).to_list() == pytest.approx([1, 1])
    figure = pictures(run)["horizon_by_position"].figure
    assert figure.axes[0].get_ylabel().startswith("80% horizon")


def test_models_with_no_position_get_no_section_and_a_clear_error():
    run = series({"a": 0.1, "b": 0.2})
    assert not [name for name in pictures(run) if name.endswith("by_position")]
    with pytest.raises(InputError, match=r"models\.NAME\.position"):
        by_position(run)


@pytest.mark.parametrize("count", [2, 7])
def test_each_breakdown_and_the_answers_position_has_a_figure(count):
    run = make_run({f"{HOSTILE}{index}": 0.02 for index in range(count)}, samples=10)
    found = pictures(with_columns(run, correct=pl.col("look_back") == 1, position=pl.col("steps") * 2.0))
    assert [[x for x, _ in line] for line in drawn(found["accuracy_by_look_back"])][-1] == [1, 0]
    assert drawn(found["answer_position_by_length"])[-1] == [pytest.approx([n, n / 50]) for n in (5, 15, 25)]
    names = [text.get_text() for text in found["accuracy_by_look_back"].figure.legends[0].texts]
    assert len(names) == count + (count > 6) and all(name.isprintable() for name in names)
