"""The tables of a probe's answer and of a prescription. A search's is `RunTables.overview`."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from analysis.answers import Advice, Study
from analysis.questions import probe_words
from analysis.questions.prescribe_words import amount, setting_in_words, setting_named
from analysis.statistics.vote_planning import confidence
from analysis.tables import display
from analysis.tables.display import NOTHING, Row, Table, percent
from analysis.tables.run_tables import RunTables
from suites.measures import is_simulated

READABLE_ONLY = "Replies that could not be read are in no rate."
_WAYS = {"model": pl.String, "way": pl.String, **dict.fromkeys(("value", "low", "high"), pl.Float64)}
_SETTINGS = {
    **dict.fromkeys(("model", "strategy", "setting", "verdict", "cost_unit"), pl.String),
    **dict.fromkeys(("right", "n"), pl.Int64),
    **dict.fromkeys(("value", "low", "cost", "cost_per_correct"), pl.Float64),
}
CHOSEN, PASSES, NOT_SHOWN, PREDICTED = "chosen", "passes", "not shown to pass", "predicted only"


def four_ways(run_tables: RunTables, study: Study) -> Table:
    """How often each model was right when it was asked again for the steps that it had got wrong."""
    rates = {each.model: each.diagnosis.rates for each in study.probes if each.diagnosis}
    found = [(model, way, *rate) for model, own in rates.items() for way, rate in own.items()]
    data = pl.DataFrame(found, _WAYS | {"items": pl.Int64}, orient="row")
    cells = {
        (row["model"], row["way"]): f"{display.estimate(row)} n={row['items']:,}" for row in data.to_dicts()
    }
    rows = [[model, *(cells.get((model, way), NOTHING) for way in probe_words.CONDITIONS)] for model in rates]
    said = [f"Every one of these steps had gone wrong before. Here n counts steps. {READABLE_ONLY}"]
    title, header = "Right when asked again", list(probe_words.CONDITIONS.values())
    return run_tables.table("four_ways", title, ["model"], header, rows, data, said)


def by_kind_of_step(run_tables: RunTables) -> Table:
    is_right = pl.when(pl.col("outcome") != "unreadable").then(run_tables.headline.value)
    metric = replace(run_tables.headline, name="right", title="Right when asked again", value=is_right)
    table = run_tables.grid("kind", replace(metric, partial=True))
    return replace(table, notes=[*table.notes, READABLE_ONLY])


def settings(run_tables: RunTables, study: Study) -> Table:
    """Each setting that was tried at the target's length, or that was only predicted."""
    found = [row for advice in study.advice for row in _settings_of(study, advice)]
    data = pl.DataFrame(found, _SETTINGS)
    rows = [
        [
            row["model"],
            row["setting"],
            row["verdict"],
            NOTHING if row["n"] is None else f"{row['right']:,} of {row['n']:,}",
            percent(row["value"]),
            percent(row["low"]),
            *(_cost(row, name) for name in ("cost", "cost_per_correct")),
        ]
        for row in data.iter_rows(named=True)
    ]
    header = ["verdict", "right", "percent", "lower limit", "cost of a result", "of a correct one"]
    level = percent(confidence(max((each.contenders for each in study.advice), default=1)))
    said = [
        f"A setting passes when the lower limit of its {level}% interval reaches the target. "
        "An item with no verdict counts as wrong."
    ]
    table = run_tables.table("settings", "Settings", ["model", "setting"], header, rows, data, said)
    return replace(table, simulated=any(map(is_simulated, data["model"])))


def answer_tables(run_tables: RunTables) -> list[Table]:
    """Those that give the answer of the run's question, if it has one."""
    study = run_tables.sample.results.study
    if study is None:
        return []
    if study.searched_for:
        return [run_tables.overview()] if run_tables.sample.count("ok") else []
    return [settings(run_tables, study) if study.prescribed_for else four_ways(run_tables, study)]


def _settings_of(study: Study, advice: Advice) -> Iterator[Row]:
    taken = study.decision.take if study.decision else None
    may_be_chosen = study.decision is None or (taken is not None and taken.model == advice.model)
    target = study.prescribed_for.target if study.prescribed_for else 1
    names = {"model": advice.model, "cost_unit": advice.unit}
    for each in filter(None, (advice.plain, *(measured for _, measured in advice.failed), advice.measured)):
        passes = (
            each.low >= target
            if each is advice.plain
            else each is advice.measured and advice.status == "confirmed"
        )
        is_chosen = may_be_chosen and each == advice.passing
        yield names | {
            "strategy": each.strategy,
            "setting": setting_named(each.strategy),
            "verdict": CHOSEN if is_chosen else PASSES if passes and advice.passing else NOT_SHOWN,
            "right": each.right,
            "n": each.n,
            "value": each.right / each.n,
            "low": each.low,
            "cost": each.cost / each.n,
            "cost_per_correct": each.cost_per_correct,
        }
    if (untried := advice.prescription) and not advice.measured:
        setting = setting_in_words(untried.chunk_steps, untried.votes)
        yield names | {
            "setting": setting,
            "verdict": PREDICTED,
            "value": untried.success,
            "cost": untried.cost,
        }


def _cost(row: Row, name: str) -> str:
    return NOTHING if row[name] is None else amount(row[name], row["cost_unit"])
