"""The reports of the three questions, from answers that are made up to reach each kind of case."""

from dataclasses import replace

import polars as pl
import pytest

from analysis.answers import (
    Advice,
    Diagnosis,
    Horizon,
    HorizonQuestion,
    Measured,
    PilotFindings,
    PrescribeQuestion,
    Prescription,
    Probe,
    ProbeRate,
    Study,
    Trend,
)
from analysis.questions.deciding import decide
from analysis.questions.wording import paragraphs
from analysis.report.chapters import chapter
from suites.measures import Column
from tests.analysis.runs import make_run, with_columns, with_status

ASKED = PrescribeQuestion(20, 0.8, "trace", 20, 12, confirm=True)
PILOT, VOTED = "pilot@chunk_steps=4", "stepwise@chunk_steps=4,votes=2"
SETTING = Prescription(4, 2, success=0.99, cost=0.002)


def texts(axes):
    return [each.get_text() for each in axes.texts]


def test_a_horizon_is_drawn_only_where_it_was_measured():
    def found(model, place, horizon, low, high):
        return Horizon(
            model, "trace", place, horizon, low, high, True, "model", Trend("unclear", 0, 1), 9, 9, 0, 0
        )

    horizons = (found("a", "within", 14, 11, 18), found("b", "beyond", None, 21, None))
    horizons += (found("c", "unmeasured", None, 6, None),)
    run = make_run({"a": 0.05, "b": 0.01, "c": 0}, samples=5)
    run = with_status(run, (pl.col("model") == "c") & (pl.col("steps") > 5), "failed")
    study = Study(
        "horizon", HorizonQuestion("correct", 0.5, 1.25, 1, 25, "accuracy", "steps"), horizons=horizons
    )
    (picture,) = chapter(replace(run, study=study)).evidence.pictures
    above, below = picture.figure.axes
    assert texts(below) == [">21", "14.0 (11.0 to 18.0)", "unmeasured (6.0 to >25)"]
    (crosses,) = (line for line in above.lines if line.get_marker() == "x")
    assert crosses.get_xydata().tolist() == [[15, 0], [25, 0]]


def test_a_probe_shows_the_four_ways_and_no_findings_of_a_sweep():
    ways = {"alone": 0.9, "right_history": 0.8, "corrupted_history": 0.3, "as_it_was": 0.2}
    rates = {way: ProbeRate(value, value - 0.1, value + 0.1, 40) for way, value in ways.items()}
    probes = (Probe("a", "trace", 40, diagnosis=Diagnosis(["imitation"], rates, {}, None, None)), Probe("b"))
    run = with_columns(make_run({"a": 0.01}, strategies=dict.fromkeys(ways, 1)), kind=pl.lit("add"))
    run = with_columns(run, doubt=pl.lit("silent"))
    measures = replace(run.measures, axes={"kind": Column(str, "kind")}, breakdowns=(), subset=None)
    written = chapter(replace(run, measures=measures, study=Study("probe", probes=probes)))
    assert written.answer[0][0] == "Why a fails: it imitates its own errors." and not written.findings
    assert [each.title for each in written.sections] == ["Kinds of step", "Replies in doubt"]
    assert any(each.startswith("In doubt, and taken as the model's own") for each in written.warnings)
    (picture,) = written.evidence.pictures
    assert [bar.get_width() for bar in picture.figure.axes[0].patches] == pytest.approx(list(ways.values()))


def test_the_chosen_setting_is_marked_and_pilots_are_left_out():
    def advice(model, unit, cost):
        plain, voted = Measured("trace", 20, 30, 0.49, cost / 4), Measured(VOTED, 30, 30, 0.88, cost)
        return Advice(model, "confirmed", unit, PilotFindings(), SETTING, 30, voted, plain=plain)

    given = (advice("dear", "usd", 6), advice("cheap", "usd", 0.3), advice("free", "tokens", 9000))
    study = Study(
        "prescribe",
        prescribed_for=replace(ASKED, volume=10),
        advice=given,
        pilots=(PILOT,),
        decision=decide(given, 10),
    )
    run = make_run(dict.fromkeys(("dear", "cheap", "free"), 0.02), [20], 5, {PILOT: 1, "trace": 1, VOTED: 0})
    written = chapter(replace(run, study=study))
    (table,), (picture,) = written.evidence.tables, written.evidence.pictures
    assert [row[2] for row in table.rows[1::2]] == ["passes", "chosen", "passes"]
    assert {row[2] for row in table.rows[::2]} == {"not shown to pass"}
    dollars, tokens = picture.figure.axes
    assert [line.get_xydata().tolist() for line in dollars.lines if line.get_marker() == "*"] == [[[0.01, 1]]]
    assert tokens.get_xlabel().startswith("tokens")
    cells = [
        cell
        for each in written.sections
        for one in each.more
        for row in (one.header, *one.rows)
        for cell in row
    ]
    assert VOTED in cells and not any(PILOT in cell for cell in cells)


def test_a_run_of_pilots_alone_shows_a_prediction_and_no_scores():
    advice = Advice("a", "predicted", "usd", PilotFindings(), SETTING, 30)
    study = Study("prescribe", prescribed_for=ASKED, advice=(advice,), pilots=(PILOT,))
    written = chapter(replace(make_run({"a": 0.02}, [20], 5, {PILOT: 1}), study=study))
    assert not (written.sections or written.findings or written.examples)
    assert written.evidence.tables[0].rows[0][2:5] == ["predicted only", "-", "99.0"]
    assert "only the pilot's prediction" in " ".join(written.evidence.pictures[0].caption.notes)
    assert written.evidence.pictures[0].figure.legends
    assert any("These are pilots" in each for each in written.warnings)


@pytest.mark.parametrize(
    ("level", "ends", "words"),
    [
        (0.5, (4.5, 4.47, 4.53), "50% at about 4.5 steps (95% interval: 4.4 to 4.6)"),
        (0.5, (20.1, 19.96, 20.3), "50% at about 20 steps (95% interval: 19.9 to 21)"),
        (0.999, (1200.4, 1000.0, 1500.0), "99.9% at about 1,200 steps (95% interval: 1,000 to 1,500)"),
    ],
)
def test_a_search_is_worded_with_its_own_level_and_an_interval_rounded_outwards(level, ends, words):
    found = Horizon("a", "trace", "within", *ends, True, "model", Trend("unclear", 0, 1), 9, 9, 0, 0)
    asked = HorizonQuestion("correct", level, 1.25, 1, 10_000, "accuracy", "steps")
    assert paragraphs(Study("horizon", asked, horizons=(found,)))[0][0] == f"a falls to {words}."
