"""Tells secrets from ordinary settings, by their names and by their look."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

# The groups of keys whose values are sent to a server or handed to one. There a bare `key` is a secret.
_SENT_GROUPS = ("headers", "query", "env")
_SECRET_WORDS = re.compile(
    r"(^|_)(\w*(api|access|secret|private|subscription|auth|master)_?(key|token)|(\w*secret|\w*passw(or)?d)"
    r"|passphrase|pwd|auth|authori[sz]ation|authentication|bearer|cookie|credentials?|jwt"
    r"|(hf|hub|bearer|session|refresh|security|id)_?token)(_v?\d+)?$"
)
# These also have innocent uses, so the value counts too.
_DOUBTFUL_WORDS = re.compile(r"((^|_)(\w*key|\w*token|sig|signature)|^(code|pass|sas))(_v?\d+)?$")
_SECRET_WORD_INSIDE = re.compile(r"(^|_)(key|token|secret|auth|authentication|credentials?|password)_")
_ORDINARY_NAME = re.compile(
    r"(cache|idempotency|routing|partition|sort|public|affinity|shard)_key$"
    r"|(^|_)(bos|eos|eot|pad|unk|stop|end|start|mask|sep|max|first|last|next|think|per)_token$"
    r"|(^|_)(id|ids|env|file|path|dir|url|name|type|version|revision|org|organization|project|user|title)$"
)
_PLACEHOLDERS = frozenset(
    {"", "???", "***", "0", "1", "dummy", "empty", "false", "no", "none", "null", "off", "ollama", "true"}
)
_VENDOR_KEY = re.compile(
    r"(?<![\w-])(?:(?:c?sk|xai|pplx|nvapi|glpat)-|(?:sk|gsk|hf|fw|r8|gh[opsu]|github_pat|tgp_v1)_)"
    r"(?=[\w-]{0,60}?[A-Za-z0-9]{16})[\w-]+"
    r"|(?<![\w-])(?:AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|ya29\.[\w-]{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_SCHEME = re.compile(r"\b(?:bearer|basic|token) +([^\s'\"]+)", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://([^/\s@]+)@")
_URL_PARAMETER = re.compile(r"[?&#;]([\w.%-]+)=([^&#;\s'\"]+)")
_FLAG = re.compile(r"(?<![\w-])--([\w-]+)(?:=| +)['\"]?([^\s'\"-][^\s'\"]*)")
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]+)['\"]?(?:=|: ?)(?=['\"]?([^\s'\"]{8,2000}))")
_SHORTEST_DOUBTFUL = 8


def secrets_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """The secrets in JSON-like data, each with the keys that lead to it."""
    for place, text in texts_in(value, path):
        if is_local_path(text):
            continue
        if place and _is_secret(place, text):
            after_scheme = _SCHEME.fullmatch(text)
            yield place, after_scheme[1] if after_scheme else text
        yield from ((place, secret) for secret in secrets_in_text(text))


def texts_in(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from texts_in(each, (*path, *str(name).split(".")))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from texts_in(each, path)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        yield path, str(value)


def secrets_in_text(text: str) -> Iterator[str]:
    """The secrets in an address, a command or a message."""
    yield from _VENDOR_KEY.findall(text)
    for account in _URL_PASSWORD.findall(text):
        yield account.partition(":")[2] or account
    for name, value in _URL_PARAMETER.findall(text):
        if _is_secret(("query", unquote(name)), value):
            yield from (value, unquote(value))
    yield from (value for name, value in _FLAG.findall(text) if _is_secret((name,), value))
    for name, value in _ASSIGNMENT.findall(text):
        if looks_made_up(value) and _is_secret(name.split("."), value):
            yield value.rstrip(".,")
    yield from (value for value in _SCHEME.findall(text) if looks_random(value))


def is_secret_name(name: str) -> bool:
    words = _words(name)
    named = _SECRET_WORDS.search(words) or _DOUBTFUL_WORDS.search(words)
    return bool(named) and not _ORDINARY_NAME.search(words)


def is_local_path(text: str) -> bool:
    """Whether it names a place on this machine, whose folders may be called anything."""
    path = Path(text)
    with suppress(OSError, ValueError):  # no path can be so long, or hold such a character
        if path.is_absolute() and len(path.parts) > 1:
            # A command may start with a path too, and then has spaces.
            return path.exists() or (" " not in text and Path(*path.parts[:2]).is_dir())
    return False


def looks_made_up(text: str) -> bool:
    """Whether it could be a password, as opposed to a word or a number."""
    has_letters = text.lower() != text.upper()
    return has_letters and " " not in text and (bool(re.search(r"\d|[a-z].*[A-Z]", text)) or text.isupper())


def looks_random(text: str) -> bool:
    """Whether it holds a long run that changes among digits, capitals and small letters as no name does."""
    runs = re.findall(r"[A-Za-z0-9]{16,}", text)
    return any(len(re.findall(r"\d+|[A-Z]?[a-z]+|[A-Z]+", run)) >= 7 for run in runs)


def _is_secret(path: Sequence[str], value: str) -> bool:
    name, is_sent = _words(path[-1]), len(path) > 1 and path[-2] in _SENT_GROUPS
    # A path, a variable or a tag stands for something else.
    if value.strip().lower() in _PLACEHOLDERS or value.startswith(("$", "<", "{", "[", "~/", "./")):
        return False
    if is_sent and _SCHEME.fullmatch(value) and (is_secret_name(name) or looks_made_up(value.split()[-1])):
        return True
    if _ORDINARY_NAME.search(name):
        return False
    if _SECRET_WORDS.search(name):
        return True
    if _DOUBTFUL_WORDS.search(name):
        if is_sent:
            return name.endswith(("key", "token")) or len(value) >= _SHORTEST_DOUBTFUL
        return (
            len(value) >= _SHORTEST_DOUBTFUL
            and (looks_made_up(value) or name in ("key", "token"))
            and " " not in value
        )
    if _SECRET_WORD_INSIDE.search("_".join(map(_words, path[-2:]))):
        return looks_random(value)
    return is_sent and path[-2] != "env" and "/" not in value and looks_random(value)


def _words(name: str) -> str:
    """X-Api-Key, apiKey and API_KEY all end in api_key."""
    return re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")
