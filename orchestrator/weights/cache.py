"""What the local Hugging Face cache holds. It is found from `env`, which may be a server's."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orchestrator.weights.files import Files, Unavailable, Wanted, files_at


def cache_folder(env: Mapping[str, str]) -> Path:
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME')}/.cache"
    return Path(env.get("HF_HUB_CACHE") or f"{env.get('HF_HOME') or f'{cache}/huggingface'}/hub").expanduser()


def repository_folder(name: str, env: Mapping[str, str]) -> Path:
    return cache_folder(env) / f"models--{name.replace('/', '--')}"


def snapshot_folder(name: str, commit: str, env: Mapping[str, str]) -> Path:
    return repository_folder(name, env) / "snapshots" / commit


def cached_commit(name: str, revision: str | None, env: Mapping[str, str]) -> str | None:
    """The commit that the cache has for a branch, a tag or a commit. It may hold only some of its files."""
    with suppress(OSError):
        if revision and is_commit(revision):
            return revision if snapshot_folder(name, revision, env).is_dir() else None
        return (repository_folder(name, env) / "refs" / (revision or "main")).read_text().strip()
    return None


def cached_files(wanted: Wanted, env: Mapping[str, str]) -> Files | None:
    """The model's files, if the cache holds all its weights."""
    if commit := cached_commit(wanted.name, wanted.revision, env):
        with suppress(Unavailable):
            return replace(files_at(wanted, snapshot_folder(wanted.name, commit, env)), commit=commit)
    return None


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", revision))
