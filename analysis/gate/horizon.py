"""Checks that a search's horizon has not fallen against that of the baseline's search."""

from collections.abc import Iterator

from analysis import compare_horizons
from analysis.compare import Series
from analysis.gate import evidence
from analysis.gate.verdicts import Check, Rule, too_few
from analysis.statistics import metrics
from analysis.statistics.horizon_ratio import Ratio
from analysis.statistics.metrics import Metric
from analysis.tables import display
from suites.errors import InputError


def checks(series: Series, before: Series, metric: Metric, rule: Rule) -> Iterator[Check]:
    """At least one of the two is a search. `max_drop` is a share of the baseline's horizon."""
    if not (series.search and before.search):
        searched, other = ("run", "baseline") if series.search else ("baseline", "run")
        yield Check(
            False,
            f"The {searched} is a search and the {other} is not, so they have no figure in common. "
            "Make both with stepsweep horizon, or both with a sweep.",
        )
        return
    if difference := compare_horizons.why_incomparable(before, series):
        raise InputError(difference)
    if metric.name != (score := series.sample.searched_score):
        raise InputError(f"These horizons are of {score}, not {metric.name}. Leave --metric out.")
    # A search rests on every length, so no row of the baseline is out of scope.
    rows = before.rows.collect()
    yield from evidence.finished(before, rows, metrics.find(before.sample, metric.name), "The baseline")
    for subject, side, found in (("The run", series, series.search), ("The baseline", before, before.search)):
        if found.unmeasured:
            causes = display.listed(found.unmeasured)
            yield Check(False, f"{subject} has generations with no verdict: {causes}.")
        if found.generations < rule.min_samples:
            yield too_few(subject, found.generations, rule)
        yield from (Check(True, text, is_warning=True) for text in compare_horizons.caveats(side, subject))
        yield from (Check(True, text) for text in compare_horizons.without_lean(side, subject))
    yield _fall(compare_horizons.ratio_of(before, series), before, metric, rule)


def _fall(ratio: Ratio, before: Series, metric: Metric, rule: Rule) -> Check:
    least = 1 - rule.max_drop
    passed = ratio.low >= least
    multiple = compare_horizons.amount(ratio, "the baseline's")
    text = (
        f"Against {before}, with its {before.horizons(metric)}: the horizon is {multiple}; "
        f"a fall of more than {display.percent(rule.max_drop)}% is {'' if passed else 'not '}ruled out."
    )
    if not passed and ratio.low and (ratio.value or 0) > least:
        text += (
            f" These searches rule out only a fall of more than {display.percent(1 - ratio.low)}%. "
            "Allow that with --max-drop, or search both sides with a smaller horizon.precision."
        )
    return Check(passed, text, ratio=ratio)
