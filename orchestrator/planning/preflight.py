"""What can be known to be wrong before a sweep starts, and what the user should know before paying."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from orchestrator.config.resolve import Config, Model
from orchestrator.planning.endpoints import api_key
from orchestrator.planning.estimates.pricing import price_notices
from orchestrator.planning.model_cache import cached_revision, why_weights_are_missing
from suites.errors import InputError


def obstacle(model: Model, config: Config) -> str | None:
    """Why this one model cannot run. The hub may be asked about its weights."""
    on_cluster = bool(config.run.ray.address or os.environ.get("RAY_ADDRESS"))
    return local_obstacle(model, config) or why_weights_are_missing(model.config, on_cluster)


def local_obstacle(model: Model, config: Config) -> str | None:
    """Why this one model cannot run, as far as is known with no request."""
    settings, key = model.config, api_key(model)
    if settings.api_key_env and key is None:
        return f"the variable {settings.api_key_env} is not set. Export its API key"
    if key and not (key.isascii() and key.isprintable()):
        return f"the variable {settings.api_key_env} holds characters that no API key has"
    if model.agent and not find_spec("mcp"):
        return "an agent is served its tools by the mcp package. Install it: pip install '.[agents]'"
    if model.fit and model.fit.obstacle:
        return model.fit.obstacle
    if settings.managed and not settings.serve.gpus and not config.run.ray.address:
        program = next(iter(shlex.split(settings.serve.command or "")), "")
        path = (
            settings.serve.env.get("PATH")
            or f"{os.environ.get('PATH')}{os.pathsep}{Path(sys.executable).parent}"
        )
        if "{" not in program and not shutil.which(program, path=path):
            lack = f"{model.key('serve.command')} runs {program}, which is not installed"
            extra = "It comes with the local extra: pip install '.[local]'"
            return f"{lack}. {extra}" if program == "transformers" else lack
    return None


def check_budget(config: Config) -> None:
    if config.run.budget.usd is not None:
        for model in config.models:
            if model.agent:
                raise InputError(
                    f"budget.usd cannot count {model.label}, an agent that pays for its own calls."
                )
            if not model.config.price.known and not model.config.managed:
                raise InputError(
                    f"budget.usd cannot count {model.label}, which has no price. Set "
                    f"{model.key('price.input')} and price.output, in dollars a million tokens (0 if free)."
                )


def download_gb(model: Model) -> float | None:
    """What its server must download before it starts. None where that is not known."""
    if not model.config.managed or cached_revision(model.config, os.environ):
        return 0.0
    return model.config.serve.download_gb


def download_notice(model: Model) -> str | None:
    size = download_gb(model)
    return f"{model.label}: its server will first download about {size:g} GB." if size else None


def notices(config: Config, models: Sequence[Model]) -> Iterator[str]:
    for model in models:
        settings = model.config
        if notice := download_notice(model):
            yield notice
        if model.agent and not model.agent.files and not settings.revision:
            yield (
                f"The code of {model.label} cannot be seen from here. So that two versions are not mixed, "
                f"set {model.key('revision')}, or have an endpoint state its version."
            )
        if model.fit and model.fit.note:
            yield f"{model.label}: {model.fit.note}"
        yield from price_notices(model, config.run.budget.usd is not None)
    if named := next((model for model in models if model.fit and model.fit.note), None):
        yield (
            f"Change how a model is served with {named.key('KEY')}=VALUE, where KEY is context, serve.gpus, "
            "serve.gpu_memory_gb, serve.flags or base_url."
        )
    if config.run.repeats > 1 and any(model.config.decoding.temperature == 0 for model in models):
        yield "At temperature 0, repeats will be nearly identical. Set decoding.temperature to sample."
    defaults = type(config.run.decoding)()
    for key, value in vars(config.run.decoding).items():
        own = [model for model in models if not model.agent and getattr(model.config.decoding, key) != value]
        if own and value != getattr(defaults, key):
            name = f"decoding.{key}"
            yield f"{name} does not apply to {own[0].label}, which sets its own: {own[0].key(name)}."
