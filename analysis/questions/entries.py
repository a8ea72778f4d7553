"""A study's answer as data: the entries of `--json`, and a table with a row for each model."""

from dataclasses import asdict
from typing import Any

import polars as pl

from analysis.answers import (
    Advice,
    Decision,
    Horizon,
    HorizonQuestion,
    Measured,
    PrescribeQuestion,
    Probe,
    Study,
)
from suites.measures import is_simulated
from suites.probing import CONDITIONS

_HORIZONS = {
    **dict.fromkeys(("model", "strategy", "place"), pl.String()),
    **dict.fromkeys(("horizon", "low", "high"), pl.Float64()),
    **dict.fromkeys(("limit", "errors"), pl.String()),
    **dict.fromkeys(("generations", "unmeasured"), pl.Int64()),
}
_PROBES = {
    **dict.fromkeys(("model", "strategy"), pl.String()),
    "causes": pl.List(pl.String),
    **dict.fromkeys(CONDITIONS, pl.Float64()),
    **dict.fromkeys(("steps", "unmeasured"), pl.Int64()),
}
_ADVICE = {
    **dict.fromkeys(("model", "status"), pl.String()),
    **dict.fromkeys(("reachable", "plain_is_enough"), pl.Boolean()),
    **dict.fromkeys(("chunk_steps", "votes", "right", "n", "plain_right", "plain_n"), pl.Int64()),
    **dict.fromkeys(("low", "cost_per_correct", "plain_low", "plain_cost_per_correct"), pl.Float64()),
    "cost_unit": pl.String(),
}
_DECISION = {
    "take": pl.Boolean(),
    "rank": pl.Int64(),
    "setting": pl.String(),
    **dict.fromkeys(("usd_a_month", "median_s", "p95_s"), pl.Float64()),
}


def entries(study: Study) -> list[dict[str, Any]]:
    if study.searched_for:
        return [_horizon(study.searched_for, each) for each in study.horizons]
    if study.prescribed_for:
        return [
            _advice(study.prescribed_for, each) | _standing(study.decision, each) for each in study.advice
        ]
    return [_probe(each) for each in study.probes]


def table(study: Study) -> pl.DataFrame:
    """Unrounded, and with the same columns however little is known."""
    schema = {"horizon": _HORIZONS, "probe": _PROBES, "prescribe": _ADVICE}[study.question]
    if study.decision:
        schema = schema | _DECISION
    rows = [
        *map(_horizon_row, study.horizons),
        *map(_probe_row, study.probes),
        *(_advice_row(each) | _standing(study.decision, each) for each in study.advice),
    ]
    frame = pl.DataFrame([{name: row.get(name) for name in schema} for row in rows], pl.Schema(schema))
    return frame.with_columns(
        simulated=pl.Series([is_simulated(row["model"]) for row in rows], dtype=pl.Boolean)
    )


def _horizon_row(found: Horizon) -> dict[str, Any]:
    return asdict(found) | {"errors": found.trend.verdict, "unmeasured": sum(found.unmeasured.values())}


def _probe_row(probe: Probe) -> dict[str, Any]:
    rates = probe.diagnosis.rates if probe.diagnosis else {}
    shares = {name: rate.value for name, rate in rates.items()}
    return _probe(probe) | shares | {"unmeasured": sum(probe.unmeasured.values())}


def _advice_row(advice: Advice) -> dict[str, Any]:
    row = asdict(advice) | {"reachable": advice.reachable, "cost_unit": advice.unit}
    plain = {f"plain_{name}": value for name, value in (_measured(advice.plain) or {}).items()}
    setting = asdict(advice.prescription) if advice.prescription else {}
    return row | setting | (_measured(advice.measured) or {}) | plain


def _standing(decision: Decision | None, advice: Advice) -> dict[str, Any]:
    """The model's place in the decision. Only one that passes and has a price has a rank."""
    if decision is None:
        return {}
    for rank, option in enumerate(decision.ranked, 1):
        if option.model == advice.model:
            return {
                "take": option == decision.take,
                "rank": rank if option.usd_a_month else None,
                "setting": option.measured.strategy,
                "usd_a_month": option.usd_a_month,
                "median_s": option.measured.median_s,
                "p95_s": option.measured.p95_s,
            }
    return dict.fromkeys(_DECISION) | {"take": False}


def _horizon(asked: HorizonQuestion, found: Horizon) -> dict[str, Any]:
    return {
        "model": found.model,
        "strategy": found.strategy,
        "simulated": is_simulated(found.model),
        "score": asked.score,
        "level": asked.level,
        "place": found.place,
        "horizon": None if found.horizon is None else round(found.horizon, 2),
        "low": round(found.low, 2),
        "high": None if found.high is None else round(found.high, 2),
        "before_leaning": found.before_leaning._asdict() if found.before_leaning else None,
        "settled": found.settled,
        "limit": found.limit,
        "errors": asdict(found.trend),
        "cut_off": found.cut_off,
        "generations": found.generations,
        "unmeasured": found.unmeasured,
        "steps": found.steps,
    }


def _probe(probe: Probe) -> dict[str, Any]:
    diagnosis = probe.diagnosis
    causes = diagnosis.causes if diagnosis else []
    effects = {"context": diagnosis.context, "imitation": diagnosis.imitation} if diagnosis else {}
    return {
        "model": probe.model,
        "simulated": is_simulated(probe.model),
        "strategy": probe.strategy,
        "steps": probe.steps,
        "cause": causes[0] if causes else "unclear",
        "causes": causes,
        "rates": {name: rate._asdict() for name, rate in diagnosis.rates.items()} if diagnosis else {},
        "unreadable": diagnosis.unreadable if diagnosis else {},
        "differences": {name: each._asdict() for name, each in effects.items() if each},
        "unmeasured": probe.unmeasured,
        "not_probed": probe.not_probed,
    }


def _advice(asked: PrescribeQuestion, advice: Advice) -> dict[str, Any]:
    return {
        "model": advice.model,
        "simulated": is_simulated(advice.model),
        "steps": asked.steps,
        "target": asked.target,
        "reachable": advice.reachable,
        "status": advice.status,
        "overrides": list(advice.overrides),
        "cost_unit": advice.unit,
        "predicted": asdict(advice.prescription) if advice.prescription else None,
        "confirmation_items": advice.items,
        "measured": _measured(advice.measured),
        "failed_confirmations": [
            {"predicted": asdict(setting), "measured": _measured(result)} for setting, result in advice.failed
        ],
        asked.plain: _measured(advice.plain),
        "plain_is_enough": advice.plain_is_enough,
        "repeating_errors": advice.pilot.repeating,
        "unmeasured_in_pilot": advice.pilot.unmeasured,
    }


def _measured(each: Measured | None) -> dict[str, Any] | None:
    return asdict(each) | {"cost_per_correct": each.cost_per_correct} if each else None
