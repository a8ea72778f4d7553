"""`fetch`, as a function."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from orchestrator.api.runs import config_of
from orchestrator.config.served_weights import environment_of, uses_launcher, wanted_weights
from orchestrator.servers.llamacpp.prepare import (
    NEEDS_LOCAL_EXTRA,
    PreparationError,
    built_server,
    can_convert,
    converted_model,
)
from orchestrator.weights.cache import cache_folder, cached_files
from orchestrator.weights.files import Files, Unavailable, Wanted
from orchestrator.weights.hub import download, lacking, listed_files, locate
from suites.errors import InputError
from suites.printing import printable

if TYPE_CHECKING:
    from orchestrator.config.resolve import Config, Model

_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("model", "commit", "path"), pl.String()),
        **dict.fromkeys(("bytes", "downloaded_bytes"), pl.Int64()),
    }
)


@dataclass(frozen=True)
class _Download:
    model: "Model"
    wanted: Wanted
    env: dict[str, str]
    files: Files

    def lacking(self) -> dict[str, int]:
        return {} if self.files.folder else lacking(self.wanted, self.files, self.env)


def fetch(*overrides: str, config_dir: str | Path | None = None) -> pl.DataFrame:
    """Downloads the weights of every model that this sweep would serve, so that it can run with no internet.

    Nothing is downloaded unless all can be. It returns a row for each, with its commit, path and size.
    """
    config = config_of(overrides, config_dir)
    jobs = _jobs(config)
    _check_room(jobs)
    rows, failures = [], []
    for job in jobs:
        try:
            rows.append(_fetched(job))
        except (Unavailable, PreparationError) as error:
            failures.append(f"{job.model.label} was not fetched: {str(error).rstrip('.')}.")
    if failures:
        raise InputError(config.scrub("\n".join([*failures, "What was downloaded is kept. Fetch again."])))
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def _jobs(config: "Config") -> list[_Download]:
    jobs, refusals = [], []
    for model in config.models:
        if wanted := wanted_weights(model.config):
            env = environment_of(model.config)
            try:
                job = _Download(model, wanted, env, _files(wanted, env))
                _check_converter(job)
                jobs.append(job)
            except (Unavailable, PreparationError) as error:
                refusals.append(f"{model.label} cannot be fetched: {str(error).rstrip('.')}.")
        elif model.config.managed and "{stepsweep}" not in (model.config.serve.command or ""):
            _say(f"{model.label} is left out: which weights its command loads is not known.")
    if refusals:
        raise InputError(config.scrub("\n".join([*refusals, "Nothing was downloaded."])))
    return jobs


def _files(wanted: Wanted, env: dict[str, str]) -> Files:
    """Weights in the cache stay at their commit, which a run may be using, and only gain what they lack."""
    if not (cached := cached_files(wanted, env)):
        return locate(wanted, env)
    try:
        return listed_files(replace(wanted, revision=str(cached.commit)), env)
    except Unavailable:
        return cached


def _check_converter(job: _Download) -> None:
    """Refuses weights that llama.cpp would have to convert with packages that are not installed."""
    if not uses_launcher(job.model.config) or job.files.is_gguf or can_convert():
        return
    if job.lacking().keys() & job.files.weights.keys():
        raise Unavailable(NEEDS_LOCAL_EXTRA)
    converted_model(job.wanted, job.env)  # It says the same, unless they were converted earlier.


def _check_room(jobs: Sequence[_Download]) -> None:
    by_cache: dict[Path, dict[tuple[str | None, str], int]] = {}
    for job in jobs:
        for name, size in job.lacking().items():
            by_cache.setdefault(cache_folder(job.env).absolute(), {})[job.files.commit, name] = size
    for cache, sizes in by_cache.items():
        free = shutil.disk_usage(next(each for each in (cache, *cache.parents) if each.exists())).free
        if (needed := sum(sizes.values())) > free:
            raise InputError(
                f"The weights need {needed / 1e9:,.1f} GB more, and {cache} has {free / 1e9:,.1f} GB free. "
                "Set HF_HOME to a larger folder that the nodes share."
            )


def _fetched(job: _Download) -> tuple[str, str | None, str, int, int]:
    if uses_launcher(job.model.config):
        built_server()  # Building it needs the internet too, and a compiler that may be missing.
    if new_bytes := sum(job.lacking().values()):
        _say(f"{job.model.label}: downloading {new_bytes / 1e9:,.1f} GB.")
    files = job.files if job.files.folder else download(job.wanted, job.files, job.env)
    path = converted_model(job.wanted, job.env) if uses_launcher(job.model.config) else files.folder
    return job.model.label, files.commit, str(path), files.size, new_bytes


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)
