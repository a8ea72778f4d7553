"""Looks weights up and downloads them. The hub is asked only for what this machine lacks."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from orchestrator.weights.cache import (
    cache_folder,
    cached_files,
    is_commit,
    repository_folder,
    snapshot_folder,
)
from orchestrator.weights.files import Files, Unavailable, Wanted, files_at, needed_files, read_config

_TIMEOUT_S = 15
_DOWNLOADS_AT_ONCE = 8
_FETCH = "Run stepsweep fetch with the same models, on a machine that has internet and shares the cache"


def locate(wanted: Wanted, env: Mapping[str, str]) -> Files:
    """The model's files: in its folder, in the cache, or else on the hub."""
    if wanted.is_local:
        return files_at(wanted, Path(wanted.name))
    return cached_files(wanted, env) or listed_files(wanted, env)


def listed_files(wanted: Wanted, env: Mapping[str, str]) -> Files:
    """The model's files on the hub, once it is known that this user may download them."""
    with _asking(wanted, env) as hub:
        commit = hub.model_info(wanted.name, revision=wanted.revision, timeout=_TIMEOUT_S).sha
        entries = hub.list_repo_tree(wanted.name, revision=commit)
        files = needed_files(wanted, {each.path: each.size for each in entries if hasattr(each, "size")})
        # Anyone may list a gated model. Mirrors have no route that tells more, so a file is asked about.
        url = f"{hub.endpoint}/{wanted.name}/resolve/{commit}/{next(iter(files.weights))}"
        hub.get_hf_file_metadata(url=url, timeout=_TIMEOUT_S)
    return replace(files, commit=commit)


def config_of(wanted: Wanted, files: Files, env: Mapping[str, str]) -> dict[str, Any]:
    """What the model's config.json says. A GGUF file has none."""
    if not (name := files.config_name):
        return {}
    if files.folder:
        return read_config(files.folder / name, wanted.name)
    # Not into the cache, where a command that only plans should leave nothing.
    with TemporaryDirectory() as scratch, _asking(wanted, env, quiet=True) as hub:
        file = hub.hf_hub_download(wanted.name, name, revision=files.commit, cache_dir=scratch)
        return read_config(Path(file), wanted.name)


def lacking(wanted: Wanted, files: Files, env: Mapping[str, str]) -> dict[str, int]:
    """Those of the hub's files that the cache does not hold, with the weights last."""
    folder = snapshot_folder(wanted.name, str(files.commit), env)
    sizes = {**files.settings, **files.weights}
    return {name: size for name, size in sizes.items() if not (folder / name).is_file()}


def download(wanted: Wanted, files: Files, env: Mapping[str, str]) -> Files:
    """Brings the hub's files into the cache, where the model's branch then finds them with no network."""
    # One by one: after snapshot_download, an offline client refuses a snapshot that lacks any file at all.
    if names := lacking(wanted, files, env):
        with _asking(wanted, env) as hub, ThreadPool(_DOWNLOADS_AT_ONCE) as threads:

            def get(name: str) -> None:
                hub.hf_hub_download(wanted.name, name, revision=files.commit, cache_dir=cache_folder(env))

            # Weights in the cache are taken to mean that the rest is there.
            threads.map(get, [name for name in names if name not in files.weights], chunksize=1)
            threads.map(get, [name for name in names if name in files.weights], chunksize=1)
    if not is_commit(wanted.revision) and not cached_files(wanted, env):
        branch = repository_folder(wanted.name, env) / "refs" / wanted.revision
        branch.parent.mkdir(parents=True, exist_ok=True)
        written = branch.with_name(f".{branch.name}.{os.getpid()}")
        written.write_text(str(files.commit))
        written.replace(branch)
    if not (cached := cached_files(wanted, env)):
        raise Unavailable(f"{wanted.name} was downloaded, but some of its weights' parts are missing")
    return cached


@contextmanager
def _asking(wanted: Wanted, env: Mapping[str, str], quiet: bool = False) -> Iterator[Any]:
    """Gives the hub's client, and puts what goes wrong into words."""
    name = wanted.name
    absent = f"{name} is not in the cache at {cache_folder(env)}"
    if env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise Unavailable(f"{absent}, and HF_HUB_OFFLINE is set. {_FETCH}")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import httpx2
    from huggingface_hub import HfApi, errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    hub = HfApi(env.get("HF_ENDPOINT", "").rstrip("/") or None, token=env.get("HF_TOKEN") or None)
    try:
        with disable_progress_bars() if quiet else nullcontext():
            yield hub
    except errors.GatedRepoError:
        raise Unavailable(
            f"{name} is gated. Accept its terms at {hub.endpoint}/{name}, and export that account's HF_TOKEN"
        ) from None
    except errors.RevisionNotFoundError:
        raise Unavailable(f"{name} has no revision {wanted.revision}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise Unavailable(
            f"there is no folder {name}, and no such model at {hub.endpoint}. A private one needs HF_TOKEN"
        ) from None
    except errors.HfHubHTTPError as error:
        said = f": {error.server_message}" if error.server_message else ""
        raise Unavailable(f"{hub.endpoint} answered {error.response.status_code} for {name}{said}") from None
    except (httpx2.TransportError, errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled):
        raise Unavailable(f"{absent}, and {hub.endpoint} cannot be reached. {_FETCH}") from None
    except (OSError, RuntimeError) as error:
        raise Unavailable(f"cannot download {name}: {' '.join(str(error).split()).rstrip('.')}") from None
