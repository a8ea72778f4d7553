"""Keeps a managed server from filling in sampling settings that the config does not ask for.

vLLM, SGLang and transformers serve take them from the weights' generation_config.json, and llama.cpp has its
own. A repetition penalty changes even greedy decoding.
"""

import json
import shlex
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from orchestrator.config.schema import ModelConfig
from providers.wire_json import as_object

# The value at which each setting does nothing.
NEUTRAL = {
    **dict.fromkeys(("temperature", "top_p", "typical_p", "repetition_penalty", "repeat_penalty"), 1.0),
    **dict.fromkeys(("top_k", "min_p", "presence_penalty", "frequency_penalty", "no_repeat_ngram_size"), 0),
}
_FLAGS = {
    "vllm": {"--generation-config": "vllm"},
    "sglang": {"--sampling-defaults": "openai"},
    "llama.cpp": {"--temp": "1", "--top-k": "0", "--top-p": "1", "--min-p": "0", "--repeat-penalty": "1"},
}
_MARKS = {
    "vllm": (" vllm serve ", " vllm.entrypoints."),
    "sglang": (" sglang serve ", " sglang.launch_server "),
    "llama.cpp": (" llama-server ", " orchestrator.servers.llamacpp "),
    "transformers": (" transformers serve ",),
}
# transformers serve has no such flags, and takes these in each request as a JSON string.
_FIELD = "generation_config"
_FOR_TRANSFORMERS = {
    "do_sample": True,
    "temperature": 1.0,
    "top_k": 0,
    "top_p": 1.0,
    "repetition_penalty": 1.0,
}


def with_neutral_sampling(config: ModelConfig) -> ModelConfig:
    """The config with its server's defaults switched off."""
    if not (command := config.serve.command):
        return config
    # A server that the user runs in its place may be of another kind, which would not know the field.
    is_sent_there = config.managed or _FIELD in config.extra_body
    extra_body = _neutral_body(command, config.extra_body) if is_sent_there else config.extra_body
    return replace(
        config, serve=replace(config.serve, command=_neutral_command(command)), extra_body=extra_body
    )


def server_of(command: str) -> str | None:
    """Which known server the command starts. One inside a script or a shell's quotes is not seen."""
    words = (word.rpartition("/")[2] for word in shlex.split(command) if " " not in word.rpartition("/")[2])
    line = f" {' '.join(words)} "
    return next((name for name, marks in _MARKS.items() if any(mark in line for mark in marks)), None)


def _neutral_command(command: str) -> str:
    """The command with the flags that switch its server's defaults off, less those that it sets itself."""
    server = server_of(command)
    if server not in _FLAGS:
        return command
    given = _flags(command)
    if "--config" in given:
        return command  # a flag would overrule the user's own file
    added = [
        f"{flag} {value}"
        for flag, value in _FLAGS[server].items()
        if not any(each.startswith(flag) for each in given)
    ]
    return " ".join([command.rstrip(), *added]) if added else command


def _neutral_body(command: str, extra_body: Mapping[str, Any]) -> dict[str, Any]:
    """`extra_body` with the fields that switch the defaults of transformers serve off."""
    given = extra_body.get(_FIELD, "{}")
    if server_of(command) != "transformers" or not isinstance(given, str):
        return dict(extra_body)
    if not as_object(given) and given.strip() != "{}":
        return dict(extra_body)  # the server will say what is wrong with it
    return {**extra_body, _FIELD: json.dumps(_FOR_TRANSFORMERS | as_object(given))}


def is_neutral(stored: Mapping[str, Any]) -> bool:
    """Whether a model's stored config leaves nothing to switch off, as those of earlier releases may."""
    command, extra_body = (stored.get("serve") or {}).get("command") or "", stored.get("extra_body") or {}
    return (_neutral_command(command), _neutral_body(command, extra_body)) == (command, extra_body)


def reads_weights_config(command: str) -> bool:
    """Whether its server takes defaults from the weights' generation_config.json."""
    server, given = server_of(command), _flags(command)
    if server == "vllm":
        return given.get("--generation-config", "auto") == "auto"
    if server == "sglang":
        return given.get("--sampling-defaults", "model") == "model"
    return server == "transformers"


def set_by_request(extra_body: Mapping[str, Any]) -> set[str]:
    return {*extra_body, *as_object(str(extra_body.get(_FIELD)))}


def _flags(command: str) -> dict[str, str]:
    """Each flag, with what follows it."""
    words = [part for word in shlex.split(command) for part in word.split("=", 1)]
    return {flag.replace("_", "-"): value for flag, value in pairwise([*words, ""]) if flag.startswith("--")}
