"""What the report says and draws, without rendering it."""

import math
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from shutil import copytree

import polars as pl
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import stepsweep
from analysis.colours import outcome_colour
from analysis.report import chapters, figures
from analysis.report.findings import findings
from analysis.statistics.sample import Sample
from analysis.statistics.scores import table
from analysis.tables.display import percent
from analysis.tables.run_tables import RunTables
from analysis.tables.summary import print_summary
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.measures import Column, Subset
from tests.analysis.runs import FIFTEEN, make_run, with_columns

SAMPLE = pl.col("sample")


def said(run):
    return [" ".join([each.text, *each.points]) for each in findings(RunTables(Sample(run)))]


def test_ties_and_counts_are_stated():
    kinds = pl.when(SAMPLE < 6).then(pl.format("kind{}", SAMPLE % 3))
    run = with_columns(make_run(lengths=[5], datasets=1), first_error_type=kinds)
    assert "is a tie of kind0, kind1 and kind2 (2 each of 6)" in " ".join(said(run))


def test_a_second_scoring_is_a_finding_only_where_it_differs_from_the_headline():
    run = make_run(datasets=1)
    run = with_columns(run, soundness=pl.lit("sound"))
    for score, mentions in ((run.measures.headline, 0), ("looping", 1)):
        measures = replace(run.measures, subset=Subset("Ours", "soundness", "sound", score))
        assert sum(each.startswith("Ours") for each in said(replace(run, measures=measures))) == mentions


def test_each_finding_names_its_strategy_and_gains_are_given_under_both_scorings():
    run = make_run({"a": 0.02, "b": 0.05}, strategies={"trace": 1, "chunked": 0.1})
    subset = Subset("sound", "soundness", "sound", "looping")
    found = said(replace(run, measures=replace(run.measures, subset=subset, published=None)))
    assert all("trace" in each for each in found)
    assert [each.split(" on ")[0] for each in found[-2:]] == [
        f"Against trace, in {s}" for s in ("accuracy", "looping")
    ]


def test_models_are_ranked_on_the_items_that_they_share():
    run = make_run({"good": 0.02, "bad": 0.05}, lengths=(5, 60, 90), samples=200)
    run = replace(run, rows=run.rows.filter((pl.col("model") == "good") | (pl.col("steps") == 5)))
    assert Sample(run).models == ["good", "bad"]
    assert any("that they share, models range in accuracy from good" in each for each in said(run))


def test_a_horizon_claims_no_more_than_its_interval():
    few = make_run({"a": 0}, lengths=(2, 25), samples=2)
    text = " ".join(said(few))
    assert RunTables(Sample(few)).overview().rows[0][-2:] == ["unknown", ">25"]
    assert "where it falls to 90%, so that is unknown" in text and "still holds 90%" not in text
    assert "still holds 90% at 25 steps" in " ".join(said(make_run({"a": 0}, lengths=(2, 25))))


def test_a_step_that_few_reached_is_not_coloured():
    table = RunTables(Sample(make_run({"a": 0.2}, lengths=[40], datasets=1))).errors_by_step(1)
    reached = table.data["reached"].to_list()
    assert [shade is None for (shade,) in table.shades] == [count < 10 for count in reached]
    assert min(reached) < 10 <= max(reached)


def test_one_rounding_and_one_colour():
    assert {percent(share) for share in (63 / 80, sum([1 / 80] * 63), 1 - 17 / 80)} == {"78.8"}
    (picture,) = figures.mix_by_length(RunTables(Sample(make_run())), "outcome")
    drawn = [
        "#{:02X}{:02X}{:02X}".format(*(round(255 * part) for part in each.get_facecolor()[:3]))
        for each in picture.figure.axes[0].patches
    ]
    assert drawn == list(map(outcome_colour, ("correct", "under_executed", "step_error")))


@pytest.mark.parametrize(
    ("changes", "drawn"), [({}, True), ({"variant": "sound"}, False), ({"look_back": (1,)}, False)]
)
def test_the_papers_stars_appear_only_on_its_own_datasets(changes, drawn):
    published = ArithmeticSuite(ArithmeticSettings(**changes)).measures.published
    run = make_run()
    sample = Sample(replace(run, measures=replace(run.measures, published=published)))
    assert figures.comparable_figures(sample) == ({5: 0.61} if drawn else {})


def test_several_runs_share_one_figure_whose_axes_fit():
    runs = [
        replace(make_run({"m": slip}, samples=300), name=name)
        for name, slip in (("old", 0.004), ("new", 0.001))
    ]
    (picture,) = chapters.side_by_side([chapters.chapter(run) for run in runs]).pictures
    (axes,) = picture.figure.axes
    assert {text.get_text() for text in axes.texts} == {"old", "new"} and axes.get_ylim()[0] > 0.7


def test_the_names_of_many_lines_do_not_overlap():
    (axes,) = figures.accuracy_by_length(RunTables(Sample(make_run(FIFTEEN)))).figure.axes
    heights = sorted(text.get_position()[1] for text in axes.texts if "%" not in text.get_text())
    points = (pl.Series(heights).diff().drop_nulls() * axes.bbox.height * 72 / axes.figure.dpi).min()
    assert len(heights) == 17 and points >= 8.5


def test_a_horizon_past_the_longest_length_is_given_by_its_lower_limit_everywhere(printed):
    run = make_run({"a": 0.012}, lengths=(2, 40), samples=15)
    (row,) = RunTables(Sample(run)).horizons_of(RunTables(Sample(run)).headline).filter(level=0.5).to_dicts()
    low = int(row["low"])
    assert 2 < low < 40 < row["value"] and f"holds 50% to at least {low} steps" in " ".join(said(run))
    assert RunTables(Sample(run)).overview().rows[0][-1] == f">{low}"
    assert f" >{low} " in printed(print_summary, run)


def two_scorings():
    """Of 100: 30 that accuracy counts as right, 25 that only the diagnosis does, and 45 with neither."""
    run = make_run({"a": 0}, lengths=(5, 25), datasets=1)
    long = pl.col("steps") == 25
    outcome = pl.when(SAMPLE < 15).then(pl.lit("self_corrected")).when(~long & (SAMPLE < 40))
    outcome = outcome.then(pl.lit("correct")).otherwise(pl.lit("step_error"))
    looped = long & (SAMPLE >= 30)
    scores = {**run.measures.scores, "truncated": Column(bool, "cut off")}
    run = replace(run, measures=replace(run.measures, scores=scores, flags=("looping", "truncated")))
    return with_columns(run, correct=SAMPLE < 15, outcome=outcome, looping=looped, truncated=looped)


def test_failures_are_those_that_accuracy_counts_as_wrong(printed):
    run = two_scorings()
    commonest = "a tie of scoring_differs and step_error (25 each of 70)"
    assert f"wrong by accuracy, the commonest failure is {commonest}" in " ".join(said(run))
    sections = {each.title: each for each in chapters.chapter(run).sections}
    (example,) = sections["Each model"].examples
    assert example.title == f"a: 70 of 100 wrong, most often {commonest}"
    assert example.why_chosen.endswith("the commonest failure is looping (20 of 35).")
    assert (example.row["steps"], example.row["looping"]) == (25, True)
    (picture,) = sections["How generations fail"].pictures
    assert picture.figure.axes[0].patches[0].get_data().values[::2] == pytest.approx([0.3, 0.3])
    assert "Correct means right by accuracy." in picture.caption.notes

    never_right = with_columns(make_run({"a": 0}), correct=False)
    assert "scoring_differs (300 of 300)" in printed(print_summary, never_right, 120)


def test_each_fold_is_named_for_what_it_holds():
    folds = [
        each.fold for each in chapters.chapter(make_run(strategies={"x": 1, "y": 2})).sections if each.more
    ]
    assert folds == [
        "Each model at each length; gains over x; accuracy on sound items",
        "The share of each outcome and flag, by model, steps and look-back",
        "Its chance at each step, and its kinds",
        "Every score, by model, steps and look-back",
        "Spent per correct answer",
    ]


def colours_of(picture):
    return {text.get_text(): text.get_color() for text in picture.figure.axes[0].texts}


def test_a_strategy_keeps_its_colour_where_another_has_no_line():
    run = make_run(strategies={"trace": 1, "answer_only": 2, "chunked": 0.5})
    scores = {**run.measures.scores, "steps_correct": Column(bool, "every step correct")}
    run = replace(run, measures=replace(run.measures, scores=scores, published=None))
    run = with_columns(run, steps_correct=pl.when(pl.col("strategy") != "answer_only").then("correct"))
    answers, steps = map(colours_of, chapters.chapter(run).sections[0].pictures)
    assert len(set(answers.values())) == 3 and len(steps) == 2 and steps.items() < answers.items()


def test_checkpoints_have_a_colour_each_and_stand_in_their_own_order():
    steps = {f"step{500 * number}": 0.05 / number for number in range(1, 13)}
    run = make_run(steps | {"best": 0})
    sample = Sample(run)
    assert sample.models == table(run)["model"].to_list() == ["best", *steps]
    drawn = colours_of(figures.accuracy_by_length(RunTables(sample)))
    assert len({drawn[name] for name in sample.models} - {"black"}) == 13


def test_the_api_gives_the_figures_of_a_real_run(tmp_path):
    run = stepsweep.open_run(copytree(Path(__file__).parents[2] / "data/smollm2-run", tmp_path / "run"))
    drawn = run.figures()
    assert all(isinstance(each, Figure) for each in drawn.values())
    assert {text.get_text() for text in drawn["steps_correct_by_length"].axes[0].texts} == set(
        run.scores()["model"]
    )
    assert {axes.get_title() for axes in drawn["outcome_by_model"].axes} == set(run.scores()["model"])


def test_a_small_horizon_keeps_its_tenths_and_its_interval_everywhere(printed):
    run = with_columns(make_run(lengths=(4, 5), samples=500), correct=pl.col("steps") == 4)
    assert "4.5 (4.0 to 5.0)" in printed(print_summary, run)
    assert RunTables(Sample(run)).overview().rows[0][-1] == "4.5 (4.0 to 5.0)"
    assert "falls to 50% at about 4.5 steps (interval 4.0 to 5.0)" in " ".join(said(run))


@pytest.mark.parametrize("suite", ["arithmetic", "procbench", "manual", "runbook"])
def test_no_two_outcomes_of_a_suite_look_alike(suite):
    outcomes = resolve_suite(compose_tree([f"suite={suite}"])).measures.outcomes
    colours = [to_rgb(outcome_colour(each)) for each in outcomes]
    assert min(math.dist(*pair) for pair in combinations(colours, 2)) > 0.2
