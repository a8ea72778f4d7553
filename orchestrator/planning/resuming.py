"""The config that a run was last swept with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import Config, resolve
from orchestrator.store.run import StoredRun
from suites.errors import InputError


def stored_config(address: str | Path, overrides: Sequence[str], config_dir: Path | None) -> Config:
    run = StoredRun.open(address)
    if not run.manifest.source:
        raise InputError(f"{address} holds only imported generations, so there is no sweep to resume.")
    config = resolve(compose_tree(overrides, config_dir, run.manifest.source))
    if config.run.out:
        raise InputError("A run is resumed where it stands, so out cannot be set. Move its folder instead.")
    return replace(config, run=replace(config.run, out=run.folder.address))
