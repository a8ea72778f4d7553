"""The config that a run was last swept with, and what in it this user has not approved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.config import overrides as grammar
from orchestrator.config.approvals import Action, actions_of
from orchestrator.config.compose import compose_tree
from orchestrator.config.convert import leaves
from orchestrator.config.resolve import Config, resolve
from orchestrator.config.secrets import warn_of_stored_secrets
from orchestrator.store.run import StoredRun
from orchestrator.store.trust import check_suite, predates_approvals
from suites.errors import InputError


def stored_config(address: str | Path, overrides: Sequence[str], config_dir: Path | None) -> Config:
    run = StoredRun.open(address)
    source = run.manifest.source
    if not source:
        raise InputError(f"{address} holds only imported generations, so there is no sweep to resume.")
    if not isinstance(source.get("suite"), dict):
        raise InputError(f"The config stored in {address} names no suite.")
    if "suite.factory" not in _typed_keys(overrides):
        check_suite(source["suite"], run.folder, run.manifest)
    config = resolve(compose_tree(overrides, config_dir, source), source)
    warn_of_stored_secrets(config.source)
    if config.run.out:
        raise InputError("A run is resumed where it stands, so out cannot be set. Move its folder instead.")
    return replace(config, run=replace(config.run, out=run.folder.address))


def unapproved(config: Config, overrides: Sequence[str], config_dir: Path | None) -> list[str]:
    """What resuming would do that the user has not approved before, typed now, or put in a model file."""
    typed = _typed_keys(overrides)
    unknown = [each for each in actions_of(config) if not each.approved and typed.isdisjoint(each.keys)]
    run = StoredRun.open(config.out)
    if not unknown or predates_approvals(run.folder, run.manifest):
        return []
    in_files = {each.description for each in _actions_of_model_files(config, config_dir)}
    return list(dict.fromkeys(each.description for each in unknown if each.description not in in_files))


def _typed_keys(overrides: Sequence[str]) -> set[str]:
    keys = set()
    for override in grammar.parse(overrides):
        keys |= {key for key, _ in leaves({override.key_or_group: override.value()})}
    return keys


def _actions_of_model_files(config: Config, config_dir: Path | None) -> list[Action]:
    actions: list[Action] = []
    for model in config.models:
        # It may have no file, or one such as `endpoint` that leaves the address to the user.
        with suppress(InputError):
            tree = compose_tree([f"models=[{model.name}]"], config_dir)
            if tree["models"][model.name].get("model") == "???":
                tree["models"][model.name]["model"] = "any"
            actions += actions_of(resolve(tree))
    return actions
