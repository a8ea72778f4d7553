"""The table of a series of models, and what must be said beside it and its figures."""

from analysis.positions import SIZE, TOKENS
from analysis.statistics.sample import SHARED
from analysis.statistics.series import HORIZON, KEYS, Curves
from analysis.tables import display, notes
from analysis.tables.display import Table, capital, inline

_LARGE = ((1e12, "T"), (1e9, "B"), (1e6, "M"))


def position_table(curves: Curves) -> Table:
    sample, axis = curves.sample, curves.sample.results.axis
    labels = [axis.title, "model", *(["strategy"] if len(sample.strategies) > 1 else [])]
    rows = []
    for (_, position, *names), own in curves.estimates.group_by(KEYS, maintain_order=True):
        found = {row["metric"]: row for row in own.iter_rows(named=True)}
        cells = [position_text(position, axis.title), *names][: len(labels)]
        cells += [display.horizon(found.get(HORIZON))] if sample.has_lengths else []
        cells.append(f"{found.get(curves.scores[0].name, {}).get('n', 0):,}")
        rows.append([*cells, *(display.estimate(found.get(each.name)) for each in curves.scores)])
    header = [*labels, f"{display.level(curves.level)} horizon"] if sample.has_lengths else labels
    header = [*header, "n", *(each.title + at_length(curves) for each in curves.scores)]
    return Table(
        "by_position",
        capital(f"models by {axis.title}"),
        header,
        rows,
        curves.estimates,
        len(labels),
        [*notes.horizons(sample), *score_notes(curves), "The CSV file also has each kind of failure."],
        bool(sample.simulated),
        bool(sample.unfinished),
    )


def position_text(position: float, kind: str) -> str:
    """Sizes are written as names have them, such as 1.7B."""
    for scale, letter in _LARGE:
        if kind in (SIZE, TOKENS) and position >= scale:
            return f"{position / scale:g}{letter}"
    return f"{position:,.12g}"


def at_length(curves: Curves) -> str:
    unit = curves.sample.measures.length_title
    return "" if curves.steps is None else f" at {display.length(curves.steps, unit)}"


def score_notes(curves: Curves) -> list[str]:
    if curves.steps is not None:
        title = inline(curves.scores[0].title)
        return [f"Each search chose its own lengths, so {title} is given at the one that most of them tried."]
    if curves.sample.cells[SHARED].all():
        return []
    return ["Rates are over the datasets and lengths that all these models have."]
