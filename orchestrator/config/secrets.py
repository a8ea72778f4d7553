"""Keeps secrets out of the stored config: typed ones are refused, and those from the environment masked."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.config.convert import Tree
from providers.scrubbing import Scrubber
from providers.secret_finding import (
    is_local_path,
    is_secret_name,
    looks_made_up,
    looks_random,
    secrets_in,
    texts_in,
)
from suites.errors import InputError

# Stored runs hold this mask in the settings that a resumed run is compared with, so it cannot change.
MASK = "***"
_SECRET_NAME = re.compile(r"key|token(?!s|izer)|secret|passw|authorization|credential", re.IGNORECASE)
_ENV_REFERENCE = re.compile(r"\$\{oc\.env:\s*(\w+)")
_WITH_DEFAULT = re.compile(r"\$\{oc\.env:\s*\w+\s*,\s*['\"]?([^${}'\"]*)['\"]?\s*\}")
_INTERPOLATION = re.compile(r"\$\{[^{}]*\}")
_FILLED_IN = "\0"
# Placeholders such as "none" would mangle ordinary text.
_SHORTEST_SECRET = 8
_SHORTEST_EXPORTED = 12


def scrubber_for(source: Tree, resolved: Tree, key_variables: Iterable[str | None]) -> Scrubber:
    names = {"HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", *filter(None, key_variables)}
    for path, text in texts_in(source):
        for name in _ENV_REFERENCE.findall(text):
            if _SECRET_NAME.search(name) or _SECRET_NAME.search(path[-1]) or is_secret_name(name):
                names.add(name)
    values = [_variable(name) for name in names]
    values += [secret for _, secret in _secrets(resolved)]
    return Scrubber((value for value in values if len(value) >= _SHORTEST_SECRET), MASK, _SHORTEST_SECRET)


def masked(tree: Tree) -> Tree:
    """A stored config without the secrets that the first release let into it."""
    found = (secret for _, secret in _secrets(tree) if len(secret) >= _SHORTEST_SECRET)
    scrubbed: Tree = Scrubber(found, MASK, _SHORTEST_SECRET).tree(tree)
    return scrubbed


def refuse_typed_secrets(source: Tree, resolved: Tree, stored: Tree | None = None) -> None:
    """The config is stored in the run, so a secret typed into it would be too.

    One that is in `stored` is there already, and refusing it would only keep the run from resuming.
    """
    typed = [text for _, text in texts_in(source)]
    earlier = [text for _, text in texts_in(stored or {})]
    # One key may be typed under an innocent name, and drawn from there into a header.
    drawn = (
        (path, secret)
        for path, secret in _secrets(resolved)
        if len(secret) >= _SHORTEST_SECRET and looks_made_up(secret) and any(secret in text for text in typed)
    )
    for path, secret in (*_typed_secrets(source), *drawn):
        if not any(secret in text for text in earlier):
            raise InputError(_refusal(path))


def warn_of_stored_secrets(source: Tree) -> None:
    for key in dict.fromkeys(".".join(path) for path, _ in _typed_secrets(source)):
        logging.getLogger("stepsweep").warning(
            f"This run's run.json holds a secret in {key}. Before you share the run, resume it with that "
            "value taken from the environment, as ${oc.env:VAR}."
        )


def _typed_secrets(source: Tree) -> Iterator[tuple[tuple[str, ...], str]]:
    return (each for each in _secrets(_without_interpolations(source)) if _FILLED_IN not in each[1])


def _secrets(tree: Tree) -> Iterator[tuple[tuple[str, ...], str]]:
    values = (_variable(name) for name in os.environ if is_secret_name(name))
    exported = [value for value in values if len(value) >= _SHORTEST_EXPORTED and looks_made_up(value)]
    for path, text in texts_in(tree):
        if path[-1] == "api_key_env" and _is_key_itself(text):
            yield path, text
        # The shell turns $OPENAI_API_KEY into the key before we see it.
        yield from ((path, value) for value in exported if value in text and value not in os.environ)
    for path, secret in secrets_in(tree):
        # A task may well speak of keys and passwords, so there only the look of a value counts.
        is_task = path[0] == "suite" or "system" in path
        if not is_task or looks_random(secret):
            yield path, secret


def _variable(name: str) -> str:
    """Its value, or "" if that is a path, as PWD's is and as that of a file of credentials is."""
    value = os.environ.get(name, "").strip()
    return "" if name in ("PWD", "OLDPWD") or is_local_path(value) else value


def _is_key_itself(name: str) -> bool:
    if name in os.environ or name in ("", "???"):
        return False
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or looks_random(name):
        return True
    # People write a variable's name in one case, and in short words.
    words = name.split("_")
    return any(
        len(word) >= 24 or (len(word) >= 12 and not word.isupper() and looks_made_up(word)) for word in words
    )


def _without_interpolations(value: Any) -> Any:
    """What was typed: a variable's default counts, and any other interpolation becomes a mark."""
    if isinstance(value, dict):
        return {name: _without_interpolations(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_interpolations(each) for each in value]
    return (
        _INTERPOLATION.sub(_FILLED_IN, _WITH_DEFAULT.sub(r"\1", value)) if isinstance(value, str) else value
    )


def _refusal(path: tuple[str, ...]) -> str:
    key = ".".join(path)
    if path[-1] == "api_key_env":
        return f"{key} takes the name of an environment variable, not the key itself."
    if path[-1] == "base_url":
        return (
            f"{key} holds a key or a password, which would be stored in the run. Send it with api_key_env, "
            "or take it from the environment in headers or query, as in 'query.key=${oc.env:VAR}'."
        )
    if path[-1] == "api_key" and "extra_body" not in path:
        return f"{key} would be stored in the run. Export the key, and name its variable in api_key_env."
    return (
        f"{key} looks like a secret, which would be stored in the run. "
        "Take it from the environment: ${oc.env:VAR}."
    )
