"""Sentences for a generation whose outcome would puzzle its reader. The report and the viewer show them."""

from analysis.results import Detail
from analysis.tables.display import Row, inline
from suites.measures import Measures
from suites.strategies import pilot
from suites.strategies.stepwise import STOPPED_NOTE

PILOT = (
    "A pilot row only measures how often a chunk goes wrong, for prescribe. It is graded up to its first "
    "wrong reply and has no answer after one, so it is no measure of accuracy."
)
_STOPPED = {
    "undecided": "Nobody won the last vote: no result got a large enough lead. The generation stopped there, "
    "and so has no answer.",
    "unreadable": "Nobody won the last vote: too many replies could not be read. The generation stopped "
    "there, and so has no answer.",
    "too_many_steps": "The model went on far past the item's last step, and was stopped with no answer.",
}


def sentences(row: Row, detail: Detail, measures: Measures) -> list[str]:
    if row["status"] != "ok":
        return []
    if is_pilot(row):
        return [PILOT]
    found = (
        _STOPPED.get(str((detail.notes or {}).get(STOPPED_NOTE))),
        _cut_off(row),
        _lucky(row, detail),
        _unsound(row, measures),
        _two_scorings(row, measures),
    )
    return [each for each in found if each]


def is_pilot(row: Row) -> bool:
    return str(row.get("strategy")).startswith(f"{pilot.NAME}@")


def _cut_off(row: Row) -> str | None:
    if not row.get("truncated"):
        return None
    if row.get("looping"):
        return "The model went into a loop, and repeated itself until its reply was cut off."
    return "The reply was cut off before the model had finished."


def _lucky(row: Row, detail: Detail) -> str | None:
    erred = row.get("steps_correct") is False and any(step.verdict == "wrong" for step in detail.steps)
    if not row.get("lucky", row["outcome"] == "correct" and erred):
        return None
    return (
        "The answer is right by luck: a step is wrong, but the error did not reach the answer. "
        "It does not count as having every step correct."
    )


def _unsound(row: Row, measures: Measures) -> str | None:
    subset = measures.subset
    if not subset or row[measures.headline] or not row.get("steps_correct"):
        return None
    if row.get(subset.axis) in (None, subset.value):
        return None
    return (
        f"Every step is right, and the answer still counts as wrong. The item is {row[subset.axis]}, not "
        f"{subset.value}: even flawless work can miss its reference."
    )


def _two_scorings(row: Row, measures: Measures) -> str | None:
    if (row["outcome"] == "correct") == bool(row[measures.headline]):
        return None
    title = inline(measures.scores[measures.headline].title)
    return (
        f"The outcome is {row['outcome']} by the suite's own diagnosis, which reads the first answer. "
        f"Accuracy is {title}, by which this counts as {'right' if row[measures.headline] else 'wrong'}."
    )
