"""What this machine holds of a model's weights, and whether the rest can be had."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.config.schema import ModelConfig
from orchestrator.config.served_weights import environment_of, is_kept_elsewhere, wanted_weights
from orchestrator.weights.cache import cached_commit, cached_files, snapshot_folder
from orchestrator.weights.files import Unavailable, UnknownLayout, Wanted
from orchestrator.weights.hub import locate


def cached_revision(config: ModelConfig, env: Mapping[str, str]) -> str | None:
    """The commit that the cache holds for the revision in use, unless its download is unfinished."""
    # What follows a colon is a quantization, which is made from the same weights.
    wanted = wanted_weights(config) or Wanted.by_llamacpp(config.model, config.revision)
    commit = cached_commit(wanted.name, wanted.revision, env)
    is_begun = commit and snapshot_folder(wanted.name, commit, env).is_dir()
    return None if is_begun and not cached_files(wanted, env) else commit


def weights_folder(config: ModelConfig, env: Mapping[str, str], working_folder: Path) -> Path:
    """The folder that the model's name is, or else where the cache would hold its weights."""
    with suppress(OSError):
        if (working_folder / config.model).is_dir():
            return working_folder / config.model
    commit = cached_commit(config.model, config.revision, env) or config.revision or "main"
    return snapshot_folder(config.model, commit, env)


def why_weights_are_missing(config: ModelConfig, on_cluster: bool) -> str | None:
    """Why its server would not get its weights. The hub is asked about those that are not cached."""
    wanted = wanted_weights(config)
    # A cluster's nodes may have folders that the driver's has not.
    if not wanted or is_kept_elsewhere(config) or (on_cluster and wanted.is_local):
        return None
    try:
        locate(wanted, environment_of(config))
    except UnknownLayout:
        return None
    except Unavailable as error:
        return str(error)
    return None
