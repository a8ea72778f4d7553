"""Asks the three questions, for the commands and for Python alike. Only notices are printed."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from analysis.answers import Study
from analysis.questions.answer import Answer
from analysis.questions.probe_words import too_few
from orchestrator.config import overrides as grammar
from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import Tree
from orchestrator.config.resolve import Config, resolve, resolve_suite
from orchestrator.config.suite_loading import suite_tree
from orchestrator.driver.progress import say
from orchestrator.driver.sweep import sweep
from orchestrator.planning.estimates.demands import prompt_warnings
from orchestrator.planning.resuming import approved_configs
from orchestrator.planning.rounds import Rounds
from orchestrator.runs.results import grid_rows
from orchestrator.runs.run import StoredRun
from orchestrator.runs.stopped_loops import with_estimated_usage
from orchestrator.runs.study import QUESTIONS, is_waiting, save_study, study_of
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from orchestrator.studies.horizon import HorizonRounds
from orchestrator.studies.prescribe import PrescribeRounds
from orchestrator.studies.probe import ProbeRounds, probing_config, wrong_steps
from suites.base import digest
from suites.errors import InputError, short_list
from suites.registry import PROBE
from suites.strategies import stepwise
from suites.strategies.call_by_call import has_steps

# Called with the finished run, where the config asks for a report.
Reporter = Callable[[StoredRun], None]


def search(
    command: str, overrides: Sequence[str], config_dir: Path | None, yes: bool, report: Reporter | None = None
) -> Answer:
    """`horizon` or `prescribe`. Given its own run and no models, it starts from that run's config."""
    out, rest = _without_out(overrides)
    manifest = Manifest.load(Folder.at(out)) if out else None
    if not (out and manifest and manifest.identity.get("command") == command) or _chooses_models(rest):
        configs = [resolve(_tree_by_length(overrides, config_dir))]
    elif not rest and (answer := _final_answer(StoredRun.open(out))):
        return answer
    else:
        configs = _stored_configs(out, rest, config_dir, yes)
    return _run([_rounds(command, config) for config in configs], report)


def probe(
    address: str | Path,
    overrides: Sequence[str],
    config_dir: Path | None,
    yes: bool,
    report: Reporter | None = None,
) -> Answer:
    source = StoredRun.open(address)
    entries = source.manifest.models
    if not _chooses_models(overrides):
        _refuse_agents("probe", [label for label, entry in entries.items() if entry.config.get("agent")])
    if not has_steps(source.suite):
        raise InputError(f"The {source.suite.name} suite cannot be taken step by step, so it has no probes.")
    out, rest = _without_out(overrides)
    if source.manifest.resumable:
        configs = approved_configs(address, rest, config_dir, yes)
    elif _chooses_models(rest):
        configs = [resolve(compose_tree(rest, config_dir) | {"suite": suite_tree(source.suite)})]
    else:
        raise InputError(
            f"{address} holds only imported generations. Add 'models=[NAME]', labelled as in that run."
        )
    _refuse_agents("probe", [model.label for config in configs for model in config.models if model.agent])
    # A model that was swept on several grids is asked under the last one's config.
    latest = {model.label: config for config in configs for model in config.models}
    if (held := set(source.stored()["model"])).isdisjoint(latest):
        wanted = next(iter(latest))
        raise InputError(f"{address} has no generation of {wanted}. It holds: {short_list(sorted(held))}.")
    found = {label: wrong_steps(source, config, label) for label, config in latest.items()}
    for warning in filter(None, (too_few(each.probe) for each in found.values())):
        say(warning)
    if not any(each.cases for each in found.values()):
        return Answer(Study("probe", probes=tuple(each.probe for each in found.values())), path=None)
    every: list[Rounds] = [
        ProbeRounds(probing_config(config, out or f"{source.folder.address}/{PROBE}"), own)
        for config in configs
        if (own := [found[model.label] for model in config.models if latest[model.label] is config])
    ]
    return _run(every, report)


def ask_again(configs: Sequence[Config]) -> Answer:
    """Goes on with whichever question made the run that these configs are of."""
    address = configs[-1].out
    command = StoredRun.open(address).manifest.identity["command"]
    if command not in QUESTIONS:
        raise InputError(f"{address} was made by a command that this release lacks. Upgrade stepsweep.")
    return _run([_rounds(command, config) for config in configs], report=None)


def _refuse_agents(command: str, labels: Sequence[str]) -> None:
    if labels:
        raise InputError(
            f"stepsweep {command} asks a model for single steps, and {labels[0]} is an agent that calls its "
            "model itself, so name that model with 'models=[NAME]' instead."
        )


def _rounds(command: str, config: Config) -> Rounds:
    if command == "horizon":
        return HorizonRounds(config)
    _refuse_agents(command, [model.label for model in config.models if model.agent])
    if command == "probe":
        return ProbeRounds(config)
    rounds = PrescribeRounds(config, say)
    for warning in prompt_warnings(config, [stepwise.NAME]):
        say(warning)
    return rounds


def _run(every: Sequence[Rounds], report: Reporter | None) -> Answer:
    """Runs all the rounds, which are of one run, and stores the answer."""
    for rounds in every:
        if not (config := rounds.config).run.out:
            name = digest(config.out, json.dumps(rounds.identity(), sort_keys=True))[:8]
            rounds.config = config.with_run(out=f"runs/{rounds.command}-{name}")
    left = sum(sweep(rounds.config, rounds=rounds) for rounds in every)
    last = every[-1]
    run = StoredRun.open(last.config.out)
    rows = with_estimated_usage(run, grid_rows(run))
    study = study_of(run, rows) or last.question(None)
    save_study(run, study, rows)
    if report and last.config.run.report:
        report(run)
    labels = [model.label for rounds in every for model in rounds.config.models]
    return Answer(study.of_models(labels), run.folder.address, left)


def _final_answer(run: StoredRun) -> Answer | None:
    """The run's answer, if more rounds would add nothing to it. Nothing is written."""
    if not run.manifest.planned:
        return None
    rows = with_estimated_usage(run, grid_rows(run))
    study, left = study_of(run, rows), len(rows.filter(is_waiting()))
    if study is None or not all(each.settled for each in study.horizons):
        return None
    answer = Answer(study, run.folder.address, left)
    return answer if answer.finished else None


def _stored_configs(out: str, overrides: Sequence[str], config_dir: Path | None, yes: bool) -> list[Config]:
    # prescribe.confirm=false holds for the command that has it, and the next one goes on.
    overrides = ["prescribe.confirm=true", *overrides] if overrides else []
    if not any(line.startswith("suite=") for line in overrides):
        return approved_configs(out, overrides, config_dir, yes)
    # A stored config takes only single keys, so a suite that is named again is composed afresh.
    of_suite = [line for line in overrides if line.lstrip("+~").startswith(("suite=", "suite."))]
    suite = _tree_by_length(of_suite, config_dir)["suite"]
    stored = approved_configs(out, [line for line in overrides if line not in of_suite], config_dir, yes)
    return [replace(resolve(each.source | {"suite": suite}, each.source), run=each.run) for each in stored]


def _tree_by_length(overrides: Sequence[str], config_dir: Path | None) -> Tree:
    """With the suite's settings for items of any length, such as arithmetic's `strict`."""
    suite = resolve_suite(compose_tree(overrides, config_dir))
    # They come first, so that one which the user contradicts is refused and not ignored.
    needed = [f"suite.{key}={value}" for key, value in suite.by_length_settings]
    return compose_tree([*needed, *overrides], config_dir)


def _without_out(overrides: Sequence[str]) -> tuple[str | None, list[str]]:
    """The value of `out`, and the other overrides."""
    out, rest = None, []
    for line, parsed in zip(overrides, grammar.parse(overrides), strict=True):
        if parsed.key_or_group == "out":
            out = None if parsed.value() is None else str(parsed.value())
        else:
            rest.append(line)
    return out, rest


def _chooses_models(overrides: Sequence[str]) -> bool:
    """Whether they say which models to run, and do not only change the keys of one."""
    return any(
        each.key_or_group in ("models", "experiment") or re.fullmatch(r"models\.[^.]+", each.key_or_group)
        for each in grammar.parse(overrides)
    )
