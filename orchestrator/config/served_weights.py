"""The weights that a managed server loads, and the keys that follow from them."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.config.model_series import is_path
from orchestrator.config.sampling_defaults import server_of
from orchestrator.config.schema import CARDS_VARIABLE, ModelConfig
from orchestrator.weights import sizing
from orchestrator.weights.cache import cache_folder
from orchestrator.weights.files import Unavailable, Wanted
from orchestrator.weights.hub import config_of, locate

LLAMACPP_LAUNCHER = "orchestrator.servers.llamacpp"
_GGUF_WINDOW = 4096


@dataclass(frozen=True)
class Fitted:
    config: ModelConfig
    note: str | None = None  # what was worked out
    obstacle: str | None = None  # why nothing could be


def environment_of(config: ModelConfig) -> dict[str, str]:
    """The variables that say where its server looks for weights."""
    return {**os.environ, **config.serve.env}


def uses_launcher(config: ModelConfig) -> bool:
    """Whether our llama.cpp launcher serves the model."""
    return LLAMACPP_LAUNCHER in (config.serve.command or "")


def wanted_weights(config: ModelConfig) -> Wanted | None:
    """What its server will load. None where that cannot be told from here, as behind a script."""
    command = config.serve.command or ""
    if not config.managed or "{model}" not in command or "://" in config.model:
        return None
    words = re.split(r"[\s=]+", " ".join(shlex.split(command)))
    if LLAMACPP_LAUNCHER in words:
        wanted = Wanted.by_llamacpp(config.model, config.revision)
    elif config.serve.fit or server_of(command) in ("vllm", "sglang", "transformers"):
        if ":" in config.model and not is_path(config.model):
            return None  # The server chooses among GGUF files by what follows.
        wanted = Wanted(config.model, config.revision or "main", _formats(command, words))
    else:
        return None
    if is_path(wanted.name) or os.path.exists(wanted.name):  # noqa: PTH110, as a name may be too long for Path
        return replace(wanted, name=os.path.abspath(Path(wanted.name).expanduser()))  # noqa: PTH100
    return wanted


def fills_the_cpu(config: ModelConfig) -> bool:
    """Whether its server loads weights and has no GPU. Such servers take turns."""
    has_gpus = config.serve.gpus or CARDS_VARIABLE in config.serve.env
    return not has_gpus and wanted_weights(config) is not None


def is_kept_elsewhere(config: ModelConfig) -> bool:
    """Whether its server may have weights that this machine does not see, as one in a container has."""
    command, env = config.serve.command or "", environment_of(config)
    is_wrapped = not re.match(r"\s*(\S*/)?(vllm|sglang|transformers|python[\d.]*|\{python\})\s", command)
    has_own_folder = re.search(r"--download[-_]dir", command)
    has_other_hub = any(name.endswith("_USE_MODELSCOPE") for name in env)
    names_cache = not config.serve.env.keys().isdisjoint({"HF_HOME", "HF_HUB_CACHE"})
    has_other_cache = names_cache and not cache_folder(env).is_dir()
    return bool(is_wrapped or has_own_folder or has_other_hub or has_other_cache)


def fitted(config: ModelConfig, typed: object, prefix: str) -> Fitted:
    """Fills in the GPUs, the window and the download, if `serve.fit` is set. `typed` is its own keys."""
    if not config.serve.fit or not (wanted := wanted_weights(config)):
        return Fitted(config)
    if wanted.is_local:
        # The run then resumes from any folder.
        path = Wanted.by_llamacpp(config.model).name if config.serve.fit == "cpu" else config.model
        config = replace(config, model=wanted.name + config.model.removeprefix(path))
    typed_serve = typed.get("serve", {}) if isinstance(typed, Mapping) else {}
    sets_gpus = config.serve.fit == "cpu" or config.serve.gpus > 0 or "gpus" in typed_serve
    env = environment_of(config)
    try:
        files = locate(wanted, env)
        described = config_of(wanted, files, env)
    except Unavailable as error:
        # With nothing left to work out, weights that only the server's node holds are no obstacle.
        return Fitted(config) if sets_gpus and config.context else Fitted(config, obstacle=str(error))
    serve, context, weight_bytes = config.serve, config.context, sum(files.weights.values())
    if not wanted.is_local and not serve.download_gb:
        serve = replace(serve, download_gb=max(round(files.size / 1e9, 1), 0.1))
    place = "the CPU"
    try:
        if serve.fit == "cpu" and not context:
            is_described = bool(described)
            context = sizing.window_on_cpu(sizing.shape_of(described, 0)) if is_described else _GGUF_WINDOW
        elif serve.fit == "gpu":
            cards, source = _cards(serve.gpu_memory_gb)
            if not (sets_gpus and context):
                shape = sizing.shape_of(described, weight_bytes, context)
                serve = serve if sets_gpus else replace(serve, gpus=sizing.gpus_for(shape, cards, context))
                context = context or sizing.window_on_gpus(shape, max(serve.gpus, 1), cards)
            place = f"{serve.gpus} GPU(s) of {cards.gib:g} GB ({source})"
    except Unavailable as error:
        fix = f"Set {prefix}serve.gpus and {prefix}context, or {prefix}base_url to a server that you run"
        return Fitted(config, obstacle=f"{error}. {fix}")
    note = f"{weight_bytes / 1e9:.1f} GB of weights, served on {place} with a window of {context:,}."
    return Fitted(replace(config, serve=serve, context=context), note)


def _formats(command: str, words: list[str]) -> tuple[str, ...]:
    """vLLM takes Mistral's format where a repository has both, unless it is told another."""
    told = next(
        (words[at + 1] for at, word in enumerate(words[:-1]) if re.fullmatch("--load.format", word)), ""
    )
    if told == "mistral":
        return ("mistral",)
    if server_of(command) == "vllm" and told in ("", "auto"):
        return ("mistral", "safetensors", "pytorch")
    return ("safetensors", "pytorch", "mistral")


def _cards(gib: float | None) -> tuple[sizing.Cards, str]:
    if gib:
        return sizing.Cards(gib), "as set"
    if here := sizing.cards_here():
        return here, "as on this machine"
    return sizing.Cards(), "assumed"
