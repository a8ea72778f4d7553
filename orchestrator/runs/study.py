"""study.json: the question that made a run, and its answer."""

import msgspec
import polars as pl

from analysis.answers import IS_CONFIRMATION, IS_PILOT, Study
from orchestrator.runs.run import MISSING, StoredRun
from orchestrator.store.rows import FAILED, OK
from orchestrator.store.verdicts import is_not_resent, is_too_long
from providers.failures import Failure
from suites.base import digest

STUDY_FILE = "study.json"
QUESTIONS = ("horizon", "probe", "prescribe")


class _StoredStudy(msgspec.Struct):
    study: Study
    evidence: str | None = None  # a digest of the rows that the answer rests on; None until there is one


def study_of(run: StoredRun, rows: pl.DataFrame) -> Study | None:
    """The stored answer, worked out again if the rows have changed since. None if no question made the run.

    `rows` are the run's `grid_rows`.
    """
    if run.manifest.identity.get("command") not in QUESTIONS:
        return None
    record = _load(run)
    if record and record.evidence == _evidence(run, rows):
        return record.study
    from orchestrator.runs import answering  # it imports SciPy, which is slow

    return answering.answered(run, rows, record.study if record else answering.question_in_settings(run))


def stored_study(run: StoredRun) -> Study | None:
    """As it was last stored, for its question. Its answer may be out of date."""
    record = _load(run)
    return record.study if record else None


def save_study(run: StoredRun, study: Study, rows: pl.DataFrame | None = None) -> None:
    """Stores a question or, with the rows that it rests on, its answer."""
    record = _StoredStudy(study, None if rows is None else _evidence(run, rows))
    run.folder.write(STUDY_FILE, msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def is_waiting() -> pl.Expr:
    """The rows of a study that are yet to be sent, or that a resume sends again.

    Its answer accounts for every other failure. It needs all of a model's rows.
    """
    # A server that answers the model's other requests rejected this one for its prompt.
    answers_others = (pl.col("status") == OK).any().over("model")
    rejected = pl.col("cause").eq_missing(Failure.REJECTED.value) & answers_others
    pilot_is_over = IS_PILOT & IS_CONFIRMATION.any().over("model")
    is_final = is_not_resent() | is_too_long() | rejected | pilot_is_over
    return (pl.col("status") == MISSING) | ((pl.col("status") == FAILED) & ~is_final)


def _load(run: StoredRun) -> _StoredStudy | None:
    record = run.folder.load(STUDY_FILE, _StoredStudy, "the answer is worked out again from the run")
    return record if record and record.study.question == run.manifest.identity.get("command") else None


def _evidence(run: StoredRun, rows: pl.DataFrame) -> str:
    known = rows.select("model", "strategy", "repeat", "item_key", "status", "row_id")
    return digest(run.suite.scorer_version, known.sort(pl.all()).write_csv())
