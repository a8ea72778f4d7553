"""What the local Hugging Face cache holds of a model."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.config.schema import ModelConfig


def cached_revision(config: ModelConfig, env: Mapping[str, str]) -> str | None:
    """The commit that the Hugging Face cache holds for the branch in use."""
    cache = env.get("XDG_CACHE_HOME") or f"{env.get('HOME')}/.cache"
    hub = env.get("HF_HUB_CACHE") or f"{env.get('HF_HOME') or f'{cache}/huggingface'}/hub"
    refs = Path(hub, f"models--{config.model.replace('/', '--')}", "refs")
    with suppress(OSError):
        return (refs / (config.revision or "main")).read_text().strip()
    return None
