"""Finds the sampling settings that a managed server adds to each request."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.config.sampling_defaults import NEUTRAL, reads_weights_config, server_of, set_by_request
from orchestrator.config.schema import ModelConfig
from providers.wire_json import as_object

# vLLM and SGLang print theirs, which shows them even where a script starts the server.
_LOGGED = re.compile(r"default (?:\w+ )?sampling param[^{]*(\{[^{}]*\})", re.IGNORECASE)
_TRANSFORMERS_OWN = {"top_k": 50}


def filled_in(config: ModelConfig, weights: Path, log: Iterable[str], props: bytes) -> dict[str, float]:
    """Those that have an effect, and that no request sets. `props` is what llama.cpp serves at /props."""
    command = config.serve.command or ""
    found: dict[str, Any] = dict(_TRANSFORMERS_OWN) if server_of(command) == "transformers" else {}
    if reads_weights_config(command):
        with suppress(OSError):
            found |= as_object((weights / "generation_config.json").read_bytes())
    for logged in filter(None, map(_LOGGED.search, log)):
        with suppress(ValueError, SyntaxError, TypeError):
            found |= ast.literal_eval(logged[1])
    with suppress(KeyError, TypeError, ValueError):
        found |= as_object(props)["default_generation_settings"]["params"]
    return _in_effect(found, config)


def _in_effect(found: Mapping[str, Any], config: ModelConfig) -> dict[str, float]:
    decoding = {"temperature": config.decoding.temperature, "top_p": config.decoding.top_p}
    sent = set_by_request(config.extra_body) | {name for name, value in decoding.items() if value is not None}
    return {
        name: round(value, 4)  # llama.cpp keeps them in single precision
        for name, value in sorted(found.items())
        if name in NEUTRAL and name not in sent and isinstance(value, int | float)
        if value != NEUTRAL[name] and (name, value) != ("top_k", -1)
    }
