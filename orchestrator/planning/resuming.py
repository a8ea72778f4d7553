"""The configs with which a run's models were last swept, and what in them this user has not approved."""

import re
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.config import overrides as grammar
from orchestrator.config.approvals import Action, actions_of, user_agrees
from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import Tree, grid_of, leaves, to_tree, with_models
from orchestrator.config.model_names import Choice, read_choices
from orchestrator.config.resolve import Config, resolve
from orchestrator.config.secrets import warn_of_stored_secrets
from orchestrator.runs.run import StoredRun
from orchestrator.store.manifest import Manifest
from orchestrator.store.trust import check_suite
from suites.errors import InputError
from suites.printing import printable


@dataclass(frozen=True)
class _Sweep:
    """Models that were asked the same, under the same settings."""

    settings: Tree  # with no models
    strategies: set[str]
    models: Tree


def approved_configs(
    address: str | Path,
    overrides: Sequence[str],
    config_dir: Path | None,
    yes: bool,
    without: Collection[str] = (),
) -> list[Config]:
    """`stored_configs`, once the user has approved what they would do. `yes` approves it unasked."""
    configs = stored_configs(address, overrides, config_dir, without)
    actions = [config.scrub(each) for config in configs for each in unapproved(config, overrides, config_dir)]
    if actions:
        listing = "".join(f"\n  - {printable(action)}" for action in dict.fromkeys(actions))
        print(f"You have not approved what this run's stored config would do:{listing}", file=sys.stderr)
        if not yes and not user_agrees():
            raise InputError("Nothing was run or sent. If you trust all of that, try again with --yes.")
    return configs


def stored_configs(
    address: str | Path, overrides: Sequence[str], config_dir: Path | None, without: Collection[str] = ()
) -> list[Config]:
    """The sweeps that together ask all that the run plans, oldest first, each changed by the overrides.

    They leave out the models whose labels are in `without`.
    """
    run, typed = StoredRun.open(address), _typed_keys(overrides)
    chooses_strategies = any(key.partition(".")[0] in ("strategies", "variants") for key in typed)
    sweeps = _sweeps(run.manifest, without, only_last_grids=chooses_strategies)
    if not sweeps:
        held = "only imported generations" if run.manifest.imported else "the config of no model"
        raise InputError(f"{address} holds {held}, so there is no sweep to resume.")
    configs = []
    for sweep, lines in _with_overrides(sweeps, overrides):
        source = sweep.settings | {"models": sweep.models}
        if not isinstance(source.get("suite"), dict):
            raise InputError(f"The config stored in {address} names no suite.")
        if "suite.factory" not in typed:
            check_suite(source["suite"], run.folder)
        config = resolve(compose_tree(lines, config_dir, source), source)
        warn_of_stored_secrets(config.source)
        if config.run.out:
            raise InputError(
                "A run is resumed where it stands, so out cannot be set. Move its folder instead."
            )
        # The others have since been dropped, or asked again on another grid.
        kept = tuple(each for each in config.strategies if chooses_strategies or each in sweep.strategies)
        if kept:
            config = config.with_run(out=run.folder.address, redo=config.run.redo or "cut_off")
            configs.append(replace(config, strategies=kept))
    if not configs:
        raise InputError(f"{address} holds the config of none of its strategies. Add 'strategies=[NAME]'.")
    # A budget is the whole run's, so the latest holds.
    budgets = [config.run.budget for config in configs if config.run.budget.usd is not None]
    if budgets:
        configs[:-1] = [each.with_run(budget=budgets[-1]) for each in configs[:-1]]
    asked = {(model.label, name) for each in configs for model in each.models for name in each.strategies}
    return [replace(each, alongside=frozenset(asked)) for each in configs]


def where_it_began(config: Config) -> Config:
    """Gives a config with no `out` the default folder that holds its run, where that has another name.

    The name is a digest of settings, which a raised cap or a new release may since have changed.
    """
    default = Path(config.out)
    if config.run.out or default.exists():
        return config
    alike = default.parent.glob(default.name[:-8] + "[0-9a-f]" * 8)
    begun = [each for each in alike if _holds_run_of(each, config)]
    return config.with_run(out=str(begun[0])) if len(begun) == 1 else config


def _holds_run_of(path: Path, config: Config) -> bool:
    with suppress(InputError):
        run = StoredRun.open(path)
        if run.manifest.config.get("decoding") == to_tree(config.run.decoding):
            run.restate_identity(config.suite)
            return run.manifest.identity == config.identity()
    return False


def _sweeps(manifest: Manifest, without: Collection[str], only_last_grids: bool) -> list[_Sweep]:
    sweeps: list[_Sweep] = []
    names = _names(manifest)
    for label in (each for each in manifest.resumable if each not in without):
        entry = manifest.models[label]
        ((name, keys),) = entry.source["models"].items()
        last = grid_of(entry.source)
        others = [] if only_last_grids else [grid for grid in entry.grids.values() if grid != last]
        for grid in (*others, last):
            strategies = {strategy for strategy, its in entry.grids.items() if its == grid}
            sweep = _Sweep(with_models(entry.source, []) | grid, strategies, {})
            for same in [each for each in sweeps if replace(each, models={}) == sweep]:
                sweeps.remove(same)
                sweep = same
            sweep.models[names[label]] = keys if names[label] == name else keys | {"label": label}
            sweeps.append(sweep)
    return sweeps


def _names(manifest: Manifest) -> dict[str, str]:
    """Each label's key under `models`. Of two that had one key, the earlier goes by its label."""
    names: dict[str, str] = {}
    for label in reversed(manifest.resumable):
        (name,) = manifest.models[label].source["models"]
        if name in names.values():
            name = re.sub(r"[^\w-]", "_", label)
        while name in names.values():
            name += "_"
        names[label] = name
    return names


def _with_overrides(sweeps: Sequence[_Sweep], overrides: Sequence[str]) -> list[tuple[_Sweep, list[str]]]:
    """Each sweep that is selected, with the overrides that concern it. A new model joins the last sweep."""
    known = {name for sweep in sweeps for name in sweep.models}
    overrides = _for_each_model(overrides, known)
    shares = []
    for sweep in sweeps:
        only = None if sweep is sweeps[-1] else sweep.models
        if (lines := _lines_for(overrides, known - sweep.models.keys(), only)) is not None:
            shares.append((sweep, lines))
    return shares


def _chosen(overrides: Sequence[str]) -> list[Choice]:
    """The models that the overrides select."""
    parsed = grammar.parse([line for line in overrides if line.startswith("models=")])
    value = parsed[-1].value() if parsed else None
    if not value or not isinstance(value, list | str):
        return []
    return read_choices(map(str, value if isinstance(value, list) else [value]))


def _for_each_model(overrides: Sequence[str], known: Collection[str]) -> list[str]:
    """Writes an override of a file's models once for each of them."""
    keys, lines = [each.key for each in _chosen(overrides)] or known, []
    for line, override in zip(overrides, grammar.parse(overrides), strict=True):
        group, *below = grammar.path_of(override)
        reached = grammar.models_reached(below[0], keys) if group == "models" and below else []
        lines += [line.replace(f"models.{below[0]}", f"models.{key}", 1) for key in reached] or [line]
    return lines


def _lines_for(
    overrides: Sequence[str], others: Collection[str], only: Collection[str] | None
) -> list[str] | None:
    """The overrides, less what they say of other sweeps' models. None if they select only those."""

    def concerns(name: str) -> bool:
        return name not in others and (only is None or name in only)

    lines = []
    for line, override in zip(overrides, grammar.parse(overrides), strict=True):
        group, *below = grammar.path_of(override)
        if group == "models" and below:
            if concerns(below[0]):
                lines.append(line)
        elif chosen := _chosen([line]):
            if not (selected := [each for each in chosen if concerns(each.key)]):
                return None
            lines.append(grammar.selecting(selected))
        else:
            lines.append(line)
    return lines


def unapproved(config: Config, overrides: Sequence[str], config_dir: Path | None) -> list[str]:
    """What resuming would do that the user has not approved before, typed now, or put in a model file."""
    typed = _typed_keys(_for_each_model(overrides, [model.name for model in config.models]))
    unknown = [each for each in actions_of(config) if not each.approved and typed.isdisjoint(each.keys)]
    if not unknown:
        return []
    in_files = {each.description for each in _actions_of_model_files(config, overrides, config_dir)}
    return list(dict.fromkeys(each.description for each in unknown if each.description not in in_files))


def _typed_keys(overrides: Sequence[str]) -> set[str]:
    parsed = grammar.parse(overrides)
    grammar.refuse_sweeps(parsed)
    return {key for each in parsed for key, _ in leaves({each.key_or_group: each.value()})}


def _actions_of_model_files(
    config: Config, overrides: Sequence[str], config_dir: Path | None
) -> list[Action]:
    typed = {each.key: each for each in _chosen(overrides)}
    actions: list[Action] = []
    for model in config.models:
        # A stored FILE/MODEL may be a stranger's choice of weights, so only its file counts.
        choice = typed.get(model.name) or Choice(Choice.of(model.name).file)
        # It may have no file, or one such as `endpoint` that leaves the address to the user.
        with suppress(InputError):
            tree = compose_tree([grammar.selecting([choice])], config_dir)
            if tree["models"][choice.key].get("model") == "???":
                tree["models"][choice.key]["model"] = "any"
            actions += actions_of(resolve(tree))
    return actions
