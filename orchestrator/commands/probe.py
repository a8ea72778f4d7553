import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from analysis.escaping import printable
from analysis.statistics.causes import FEWEST_STEPS, MOST_UNREADABLE, Diagnosis, Estimate
from analysis.tables.display import change, counted, percent
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.commands._rounds import add_json_argument, name_of, print_paragraphs, run_study
from orchestrator.commands.resume import add_approval_argument, approved_config
from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import to_tree
from orchestrator.config.resolve import Config, resolve
from orchestrator.config.schema import PromptFiles, Variants
from orchestrator.config.suite_loading import suite_tree
from orchestrator.store.run import StoredRun
from orchestrator.studies.probe import ProbeStudy, WrongSteps, wrong_steps
from suites.errors import InputError, short_list
from suites.measures import is_simulated
from suites.probing import ALONE, AS_IT_WAS, CORRUPTED_HISTORY, RIGHT_HISTORY
from suites.registry import PROBE

_CAUSES = {
    "hard_step": "the step itself is too hard",
    "long_context": "it loses its place in a long context",
    "imitation": "it imitates its own errors",
    "chance": "it slipped by chance",
}
_CONDITIONS = {
    ALONE: "alone",
    RIGHT_HISTORY: "after a right history",
    CORRUPTED_HISTORY: "after a corrupted one",
    AS_IT_WAS: "after its own text",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    add_config_arguments(parser)
    add_json_argument(parser)
    add_approval_argument(parser)


def main(args: Namespace) -> int:
    source = StoredRun.open(args.run)
    if source.suite.stepper_type is None:
        raise InputError(f"The {source.suite.name} suite cannot be taken step by step, so it has no probes.")
    places = [line.removeprefix("out=") for line in args.overrides if line.startswith("out=")]
    args.overrides = [line for line in args.overrides if not line.startswith("out=")]
    config = approved_config(args) if source.manifest.resumable else _for_imports(source, args)
    held = set(source.stored()["model"])
    if not any(model.label in held for model in config.models):
        wanted = config.models[0].label
        raise InputError(f"{args.run} has no generation of {wanted}. It holds: {short_list(sorted(held))}.")
    found = {model.label: wrong_steps(source, config, model.label) for model in config.models}
    for label, each in found.items():
        if 0 < len(each.cases) < FEWEST_STEPS:
            print(printable(_too_few(label, each)), file=sys.stderr)
    probing = _probing(config, places[-1] if places else f"{source.folder.address}/{PROBE}")
    return run_and_show(probing, args.json, found)


def _too_few(label: str, found: WrongSteps) -> str:
    has = f"{name_of(label)} has {counted(len(found.cases), 'step')} to probe"
    return f"{has}, and naming a cause takes {FEWEST_STEPS}. {_for_more_steps(found)}"


def _for_more_steps(found: WrongSteps) -> str:
    return "Raise probe.steps." if found.has_more else "Add items to the probed run, or longer ones."


def _for_imports(source: StoredRun, args: Namespace) -> Config:
    if not any(line.startswith("models=") for line in args.overrides):
        raise InputError(
            f"{args.run} holds only imported generations. Add 'models=[NAME]', labelled as in that run."
        )
    return resolve(compose_tree(args.overrides, args.config_dir) | {"suite": suite_tree(source.suite)})


def _probing(config: Config, out: str) -> Config:
    """The same models and limits. Each item holds its own prompt, so the run's prompts are dropped."""
    temperature = config.run.probe.temperature
    changes = {
        "suite": {"factory": PROBE, "probed_suite": suite_tree(config.suite), "temperature": temperature},
        "strategies": None,
        "repeats": 1,
        "score": True,
        "savers": to_tree(replace(config.run.savers, precision=None)),
        "prompt": to_tree(PromptFiles()),
        "variants": to_tree(Variants()),
    }
    probing = resolve(config.source | changes, config.source)
    return replace(probing, run=replace(probing.run, out=out, retry_all=config.run.retry_all))


def run_and_show(config: Config, as_json: bool = False, found: dict[str, WrongSteps] | None = None) -> int:
    study, diagnoses, left, asked = ProbeStudy(config, found or {}), {}, 0, set[str]()
    if found is None or any(each.cases for each in found.values()):
        run, left = run_study(study)
        diagnoses, asked = study.diagnoses(run), {each.model for each in run.manifest.planned}
    labels, found = [model.label for model in config.models], found or {}
    if as_json:
        print(json.dumps([_entry(each, diagnoses.get(each), found.get(each)) for each in labels], indent=2))
    else:
        print_paragraphs(
            _sentences(each, diagnoses.get(each), found.get(each), each in asked) for each in labels
        )
    return UNFINISHED if left else DONE


def _entry(label: str, diagnosis: Diagnosis | None, found: WrongSteps | None) -> dict[str, Any]:
    causes = diagnosis.causes if diagnosis else []
    effects = {"context": diagnosis.context, "imitation": diagnosis.imitation} if diagnosis else {}
    return {
        "model": label,
        "simulated": is_simulated(label),
        "strategy": found.strategy if found else None,
        "cause": causes[0] if causes else "unclear",
        "causes": causes,
        "rates": {name: rate._asdict() for name, rate in diagnosis.rates.items()} if diagnosis else {},
        "unreadable": dict(diagnosis.unreadable) if diagnosis else {},
        "differences": {name: each._asdict() for name, each in effects.items() if each},
    }


def _sentences(
    label: str, diagnosis: Diagnosis | None, found: WrongSteps | None, asked: bool
) -> Iterator[str]:
    name = name_of(label)
    if diagnosis is None:
        yield f"{name} has no reply yet." if asked else f"{name} has no step with a wrong value to probe."
    else:
        named = [_CAUSES[each] for each in diagnosis.causes]
        yield f"Why {name} fails: {', and '.join(named)}." if named else f"It is unclear why {name} fails."
        yield from _evidence(diagnosis, found)
    if found and found.without_value:
        yield f"Not probed: {counted(found.without_value, 'generation')} whose first error is a missing step."


def _evidence(diagnosis: Diagnosis, found: WrongSteps | None) -> Iterator[str]:
    steps = max((rate.n for rate in diagnosis.rates.values()), default=0)
    rates = [f"{_rate(rate)} {_CONDITIONS[name]}" for name, rate in diagnosis.rates.items()]
    if rates:
        under = f" under {found.strategy}" if found else ""
        yield f"It was asked again for {counted(steps, 'step')} that it got wrong{under}."
        yield f"It was right {', '.join(rates)}."
    for subject, effect in (
        ("The context", diagnosis.context),
        ("Errors in the history", diagnosis.imitation),
    ):
        if effect:
            gain = {"value": -effect.value, "low": -effect.high, "high": -effect.low}
            yield f"{subject} changed that by {change(gain)} points, on {counted(effect.n, 'step')}."
        else:
            yield f"{subject} could not be tested: that needs {FEWEST_STEPS} steps with readable replies."
    for name, share in diagnosis.unreadable.items():
        if share > MOST_UNREADABLE:
            yield f"{share:.0%} of the replies {_CONDITIONS[name]} were unreadable, so they decide nothing."
    yield "Intervals are 95%."
    if not diagnosis.causes:
        yield "More steps may settle it." + (f" {_for_more_steps(found)}" if found else "")


def _rate(rate: Estimate) -> str:
    return f"{percent(rate.value, 0)}% ({percent(rate.low, 0)}-{percent(rate.high, 0)})"
