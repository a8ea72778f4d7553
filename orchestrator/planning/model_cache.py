"""What the local Hugging Face cache holds of a model."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.config.schema import ModelConfig


def cached_revision(config: ModelConfig, env: Mapping[str, str]) -> str | None:
    """The commit that the Hugging Face cache holds for the branch in use."""
    # What follows a colon is a quantization, which is made from the same weights.
    return cached_commit(config.model.partition(":")[0], config.revision, env)


def weights_folder(config: ModelConfig, env: Mapping[str, str], working_folder: Path) -> Path:
    """The folder that the model's name is, or else where the cache would hold its weights."""
    with suppress(OSError):
        if (working_folder / config.model).is_dir():
            return working_folder / config.model
    commit = cached_revision(config, env) or config.revision or "main"
    return _repository(config.model, env) / "snapshots" / commit


def cached_commit(name: str, branch: str | None, env: Mapping[str, str]) -> str | None:
    with suppress(OSError):
        return (_repository(name, env) / "refs" / (branch or "main")).read_text().strip()
    return None


def _repository(name: str, env: Mapping[str, str]) -> Path:
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME')}/.cache"
    hub = env.get("HF_HUB_CACHE") or f"{env.get('HF_HOME') or f'{cache}/huggingface'}/hub"
    return Path(hub, f"models--{name.replace('/', '--')}")
