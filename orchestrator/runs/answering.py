"""Gathers from a run what its question's answer rests on. The rounds and every reader use this one way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from functools import cache
from math import inf
from typing import Any

import msgspec
import polars as pl

from analysis.answers import IS_PILOT, Advice, HorizonQuestion, PrescribeQuestion, Probe, Study
from analysis.questions import probe
from analysis.questions.deciding import decide
from analysis.questions.horizon import horizon_of, outcomes
from analysis.questions.piloting import LONGEST_ITEM
from analysis.questions.prescribe import Adviser, Wanted
from analysis.results import Detail, Results
from analysis.statistics.horizon_curves import Start, Tally
from analysis.statistics.horizon_search import HorizonSearch
from analysis.statistics.vote_planning import Pilot, pooled
from orchestrator.runs.run import StoredRun
from orchestrator.runs.study import is_waiting
from orchestrator.store.manifest import ModelEntry, Neighbour
from orchestrator.store.rows import OK
from orchestrator.store.verdicts import is_too_long
from providers.messages import FINISH_CONTEXT, FINISH_LENGTH
from suites.base import Suite
from suites.errors import InputError
from suites.strategies.call_by_call import CallByCall
from suites.strategies.pilot import PilotNotes
from suites.strategies.prescribed import setting_of
from suites.strategies.stepwise import StepwiseSettings
from suites.turns import turns_of


def horizon_question(suite: Suite[Any], settings: Mapping[str, Any], lengths: list[int]) -> HorizonQuestion:
    """`settings` are the `horizon.*` keys, and `lengths` those on offer."""
    measures = suite.measures
    score = settings["score"] or measures.headline
    return HorizonQuestion(
        score,
        settings["level"],
        settings["precision"],
        shortest=lengths[0],
        longest=lengths[-1],
        score_title=measures.scores[score].title,
        unit=measures.length_title,
        neighbours=settings.get("neighbours", True),
    )


def prescribe_question(suite: Suite[Any], config: Mapping[str, Any], steps: int) -> PrescribeQuestion:
    """`config` has the sections `prescribe` and `stepwise`."""
    settings, usual = config["prescribe"], asdict(StepwiseSettings())
    changed = [key for key in ("redraws", "temperature") if config["stepwise"][key] != usual[key]]
    return PrescribeQuestion(
        steps,
        settings["target"],
        plain=suite.default_strategies[0],
        pilot_steps=min(steps, LONGEST_ITEM) if suite.steps_are_alike else steps,
        largest_chunk=1 if isinstance(suite, CallByCall) else settings["largest_chunk"],
        confirm=settings["confirm"],
        stepwise=tuple(f"stepwise.{key}={config['stepwise'][key]}" for key in changed),
        volume=settings.get("volume"),
    )


def question_in_settings(run: StoredRun) -> Study:
    """The question of a run that has no study.json, from the settings that it was made with."""
    config, identity = run.manifest.config, run.manifest.identity
    if identity["command"] == "prescribe":
        return Study(
            "prescribe", prescribed_for=prescribe_question(run.suite, config, identity["prescribe.steps"])
        )
    if identity["command"] == "probe":
        return Study("probe")
    try:
        on_offer = run.suite.by_length().lengths
    except InputError:  # the suite's own files are not here, and a run is read without them
        on_offer = sorted(set(run.items(without=["data"])["steps"]))
    lengths = [each for each in on_offer if each <= (config["horizon"]["longest"] or inf)]
    return Study("horizon", horizon_question(run.suite, config["horizon"], lengths))


def answered(run: StoredRun, rows: pl.DataFrame, study: Study) -> Study:
    """The study's question with what the run's `grid_rows` say to it."""
    labels = _asked_models(run)
    if asked := study.searched_for:
        search = HorizonSearch([asked.shortest, asked.longest], asked.level, asked.precision)
        series = search_outcomes(run, rows, asked).group_by("model", "strategy", maintain_order=True)
        found = (
            horizon_of(own, search, asked, start_of(run, str(model), str(name), search, asked))
            for (model, name), own in series
        )
        return replace(study, horizons=tuple(found), config_names=_config_names(run))
    if wanted := study.prescribed_for:
        stock, pilots = _stock_of(run.suite), tuple(sorted(set(rows.filter(IS_PILOT)["strategy"])))
        advice = tuple(advice_for(run, rows, wanted, label, stock)[0] for label in labels)
        decision = decide(advice, wanted.volume) if wanted.volume else None
        return replace(study, advice=advice, pilots=pilots, decision=decision)
    known = {each.model: each for each in study.probes}
    probes = (probe.answered(known.get(label, Probe(label)), rows.filter(model=label)) for label in labels)
    return replace(study, probes=tuple(probes))


def start_of(
    run: StoredRun, label: str, strategy: str, search: HorizonSearch, asked: HorizonQuestion
) -> Start | None:
    """What a search took from its neighbours, if it started from any."""
    stored = run.manifest.models.get(label, ModelEntry()).started_from.get(strategy, ())
    return start_from([each for each in stored if asked.neighbours and each.score == asked.score], search)


def start_from(neighbours: Iterable[Neighbour], search: HorizonSearch) -> Start | None:
    return search.curves.start_from(
        [(each.away, {length: Tally(*counts) for length, *counts in each.tallies}) for each in neighbours]
    )


def search_outcomes(run: StoredRun, rows: pl.DataFrame, asked: HorizonQuestion) -> pl.DataFrame:
    """What a search learns from each of the run's `grid_rows`."""
    rows = rows.filter(pl.col("steps") <= asked.longest, ~pl.col("model").is_in(run.manifest.imported))
    marked = rows.with_columns(
        too_long=is_too_long(), out_of_context=pl.col("row_id").is_in(_out_of_context(run, rows).implode())
    )
    return outcomes(marked, asked.score, run.suite.measures)


def advice_for(
    run: StoredRun, rows: pl.DataFrame, asked: PrescribeQuestion, label: str, stock: Callable[[int, int], int]
) -> tuple[Advice, list[Wanted]]:
    """What the run's `grid_rows` advise for one model, and the generations that it needs next."""
    calls = run.stored(["calls"]).select("row_id", "calls")
    rows = rows.filter(model=label).drop("calls", strict=False)
    rows = rows.join(calls, on="row_id", how="left", maintain_order="left")
    amounts = {
        "usd": pl.col("cost_usd"),
        "tokens": pl.col("input_tokens") + pl.col("output_tokens"),
        "calls": pl.col("calls"),
    }
    ok = rows.filter(status=OK)
    known = (name for name, each in amounts.items() if ok.select((each > 0).all(ignore_nulls=False)).item())
    unit = next(known, "calls") if len(ok) else "tokens"
    rows = rows.with_columns(
        cost=amounts[unit].cast(pl.Float64).fill_null(0),
        waiting=is_waiting(),
    )
    no_text: dict[str, Detail] = {}
    results = Results(run.name, run.suite.name, run.suite.measures, rows, no_text.__getitem__)
    contenders = len(_asked_models(run)) if asked.volume else 1
    pilots = _pilots(run, rows.filter(IS_PILOT, status=OK))
    return Adviser(asked, results, pilots, stock, contenders).advise(label, unit)


def _asked_models(run: StoredRun) -> list[str]:
    return [label for label in run.manifest.models if label not in run.manifest.imported]


def _stock_of(suite: Suite[Any]) -> Callable[[int, int], int]:
    source = cache(suite.by_length)

    def stock(steps: int, count: int) -> int:
        try:
            return source().count_up_to(steps, count)
        except InputError:  # the suite's own files are not here, and a run is read without them
            return count

    return stock


def _pilots(run: StoredRun, rows: pl.DataFrame) -> dict[int, Pilot]:
    pilots = []
    for (name,), own in rows.group_by("strategy"):
        texts = (text for batch in run.with_text(own, ["notes"]) for text in batch["notes"])
        notes = [msgspec.json.decode(text, type=PilotNotes) for text in texts]
        size, _ = setting_of(str(name))
        pilots.append(Pilot.of(size, notes, float(own["cost"].sum()), int(own["calls"].sum())))
    return pooled(pilots)


def _out_of_context(run: StoredRun, rows: pl.DataFrame) -> pl.Series:
    """The ids of the rows that the context ended. Nothing else ends a reply short of the cap."""
    found = rows.filter(status=OK, finish_reason=FINISH_CONTEXT)["row_id"].to_list()
    for batch in run.with_text(rows.filter(status=OK, finish_reason=FINISH_LENGTH), ["turns"]):
        for row_id, model, written, column in batch["row_id", "model", "output_tokens", "turns"].iter_rows():
            # A conversation's own count is the sum over its calls, and the cap is on each call.
            last_call = turns[-1].output_tokens if (turns := turns_of(column)) else written
            cap = run.manifest.models[model].identity["decoding.max_tokens"]
            if last_call is not None and last_call < 0.9 * cap:
                found.append(row_id)
    return pl.Series(found, dtype=pl.Int64)


def _config_names(run: StoredRun) -> dict[str, str]:
    return {
        label: name for label, entry in run.manifest.models.items() for name in entry.source.get("models", ())
    }
