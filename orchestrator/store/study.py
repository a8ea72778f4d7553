"""The question that made a run, and its answer."""

from math import inf

import polars as pl

from analysis.answers import HorizonQuestion, Study
from analysis.questions.horizon import horizon_of, outcomes
from analysis.results import CAUSE
from analysis.statistics.horizon_search import HorizonSearch
from orchestrator.fairness.fair_try import Cause
from orchestrator.store.rows import FAILED, OK
from orchestrator.store.run import StoredRun
from providers.failures import Failure
from providers.messages import FINISH_LENGTH
from suites.strategies import pilot
from suites.strategies.variants import VARIANT_MARK


def study_of(run: StoredRun, rows: pl.DataFrame) -> Study | None:
    """None for a run that no question made. `rows` are its `grid_rows`."""
    match run.manifest.identity.get("command"):
        case "horizon":
            return _searches(run, rows, _horizon_question(run))
        case "probe":
            return Study("probe")
        case "prescribe":
            names = sorted(set(rows["strategy"]))
            return Study(
                "prescribe", pilots=tuple(n for n in names if n.startswith(pilot.NAME + VARIANT_MARK))
            )
    return None


def is_too_long() -> pl.Expr:
    """The failed rows whose prompt did not fit the context."""
    return pl.col("cause").is_in([Cause.PROMPT_CUT, Failure.CONTEXT_EXCEEDED]).fill_null(False)


def search_outcomes(run: StoredRun, rows: pl.DataFrame, asked: HorizonQuestion) -> pl.DataFrame:
    """What a search learns from each of the run's `grid_rows`."""
    rows = rows.filter(pl.col("steps") <= asked.longest, ~pl.col("model").is_in(run.manifest.imported))
    marked = rows.with_columns(
        too_long=is_too_long(),
        out_of_context=pl.col("row_id").is_in(_out_of_context(run, rows).implode()),
        unmeasured=pl.when(status=FAILED)
        .then(CAUSE)
        .when(status=OK)
        .then(pl.lit("unscored"))
        .otherwise("status"),
    )
    return outcomes(marked, asked.score, run.suite.measures)


def _out_of_context(run: StoredRun, rows: pl.DataFrame) -> pl.Series:
    """The ids of the rows whose last reply was ended short of the cap, which only the context does."""
    cut = rows.filter(status=OK, finish_reason=FINISH_LENGTH)
    caps = {label: entry.identity.get("decoding.max_tokens") for label, entry in run.manifest.models.items()}
    # A conversation's own count is the sum over its calls, and the cap is on each call.
    last_call = pl.col("turns").str.json_path_match("$[-1].output_tokens").cast(pl.Int64)
    written = pl.when(pl.col("turns").is_null()).then("output_tokens").otherwise(last_call)
    is_short = written < 0.9 * pl.col("model").replace_strict(caps, return_dtype=pl.Int64)
    found = [batch.filter(is_short)["row_id"] for batch in run.with_text(cut, ["turns"])]
    return pl.concat([rows["row_id"].clear(), *found])


def _horizon_question(run: StoredRun) -> HorizonQuestion:
    settings = run.manifest.config["horizon"]
    lengths = [each for each in run.suite.by_length().lengths if each <= (settings["longest"] or inf)]
    score = settings["score"] or run.suite.measures.headline
    return HorizonQuestion(score, settings["level"], settings["precision"], lengths[0], lengths[-1])


def _searches(run: StoredRun, rows: pl.DataFrame, asked: HorizonQuestion) -> Study:
    search = HorizonSearch([asked.shortest, asked.longest], asked.level, asked.precision)
    series = search_outcomes(run, rows, asked).group_by("model", "strategy", maintain_order=True)
    found = (horizon_of(str(model), str(strategy), own, search, asked) for (model, strategy), own in series)
    return Study("horizon", asked, tuple(found))
