import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from math import inf
from typing import Any

from analysis.statistics.error_trend import CONFIDENCE
from analysis.tables.display import counted, inline, length
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.commands._rounds import (
    add_json_argument,
    config_by_length,
    name_of,
    print_paragraphs,
    run_study,
)
from orchestrator.config.resolve import Config
from orchestrator.studies.horizon import Horizon, HorizonStudy
from suites.measures import is_simulated


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    add_json_argument(parser)


def main(args: Namespace) -> int:
    return run_and_show(config_by_length(args), args.json)


def run_and_show(config: Config, as_json: bool = False) -> int:
    study = HorizonStudy(config)
    run, left = run_study(study)
    found = list(study.horizons(run))
    if as_json:
        print(json.dumps([_entry(study, each) for each in found], indent=2))
    else:
        print_paragraphs(_sentences(study, each) for each in found)
    return UNFINISHED if left or not all(each.generations for each in found) else DONE


def _entry(study: HorizonStudy, found: Horizon) -> dict[str, Any]:
    estimate, settings = found.estimate, study.config.run.horizon
    return {
        "model": found.model.label,
        "strategy": found.strategy,
        "simulated": is_simulated(found.model.label),
        "score": study.score,
        "level": settings.level,
        "horizon": round(estimate.horizon, 2) if 0 < estimate.horizon < inf else None,
        "low": round(estimate.low, 2),
        "high": round(estimate.high, 2) if estimate.high < inf else None,
        "settled": estimate.settled,
        "limit": found.limit,
        "errors": asdict(found.trend),
        "cut_off": found.cut_off,
        "generations": found.generations,
        "steps": found.steps,
    }


def _sentences(study: HorizonStudy, found: Horizon) -> Iterator[str]:
    config = study.config
    name = name_of(found.model.label)
    name += f" under {found.strategy}" * (len(config.strategies) > 1)
    if not found.generations:
        yield f"{name} has no generation with a value for {study.score}, so nothing is known of its horizon."
        return
    yield f"{name} {_where(study, found)}."
    if not found.estimate.settled:
        yield f"The search ended before it was within a factor of {config.run.horizon.precision:g}."
    if found.limit != "model":
        key = found.model.key("decoding.max_tokens" if found.limit == "output cap" else "context")
        server = ", with the server's own window," * (found.limit == "context")
        yield f"The {found.limit}, not the model, was the limit. Raise {key}{server} and search again."
    elif found.cut_off:
        yield f"The cap or the context cut {counted(found.cut_off, 'generation')} short, too few to matter."
    yield _trend(found)
    if found.right_steps_only > found.generations / 10:
        yield (
            f"In {found.right_steps_only:,} of its failures every step was right. "
            "To judge the steps alone, add horizon.score=steps_correct."
        )
    measures = config.suite.measures
    yield (
        f"This is {inline(measures.scores[study.score].title)}, "
        f"from {counted(found.generations, 'generation')} with {found.steps:,} {measures.length_title}."
    )


def _where(study: HorizonStudy, found: Horizon) -> str:
    estimate, unit = found.estimate, study.config.suite.measures.length_title
    level, shortest, longest = f"{study.config.run.horizon.level:.0%}", study.lengths[0], study.lengths[-1]
    if estimate.low >= longest:
        return f"is still above {level} at {length(longest, unit)}, the longest length on offer"
    if estimate.high <= shortest:
        return f"is already below {level} at {length(shortest, unit)}, the shortest length on offer"
    if estimate.horizon == inf:
        return (
            f"was not seen to fall to {level}; with 95% confidence, it holds to {_shown(estimate.low)} {unit}"
        )
    low = _shown(estimate.low) if estimate.low else f"below {shortest:,}"
    high = _shown(estimate.high) if estimate.high < inf else f"beyond {longest:,}"
    place = (
        f"at about {_shown(estimate.horizon)} {unit}"
        if estimate.horizon
        else f"before {length(shortest, unit)}"
    )
    return f"falls to {level} {place} (95% interval: {low} to {high})"


def _trend(found: Horizon) -> str:
    trend = found.trend
    if trend.ratio is None:
        return "There were too few wrong steps, or too short generations, to tell whether their rate rises."
    verdict = {
        "steady": "Its errors come at a steady rate, as far as these generations show",
        "rising": "Its errors come at a rising rate",
        "falling": "Its errors come at a falling rate",
        "unclear": "It is unclear whether its errors come at a steady or a rising rate",
    }[trend.verdict]
    return (
        f"{verdict}: a first error is {_shown(trend.ratio)} times as likely at step {trend.at:,} "
        f"as at step 1 ({CONFIDENCE:.0%} interval: {_shown(trend.low or 0)} to {_shown(trend.high or 0)})."
    )


def _shown(number: float) -> str:
    return f"{number:,.0f}" if number >= 20 else f"{number:.1f}" if number >= 1 else f"{number:.2g}"
