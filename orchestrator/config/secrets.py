"""Finds the secrets that a config draws from the environment."""

import os
import re
from collections.abc import Iterable, Mapping

from orchestrator.config.convert import Tree, leaves
from providers.scrubbing import Scrubber
from suites.errors import InputError

_SECRET_NAME = re.compile(r"key|token(?!s|izer)|secret|passw|authorization|credential", re.IGNORECASE)
_ENV_REFERENCE = re.compile(r"\$\{oc\.env:\s*(\w+)")
_LITERAL_HOLDER = re.compile(r"\.(?:headers|query|serve\.env)\.([^.]+)$")
# Placeholders such as "none" would mangle ordinary text.
_SHORTEST_SECRET = 8
# Stored runs hold this mask in the settings that a resumed run is compared with, so it cannot change.
_MASK = "***"


def scrubber_for(source: Tree, key_variables: Iterable[str | None]) -> Scrubber:
    names = {"HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", *filter(None, key_variables)}
    for key, value in leaves(source):
        for name in _ENV_REFERENCE.findall(str(value)):
            if _SECRET_NAME.search(name) or _SECRET_NAME.search(key.rpartition(".")[2]):
                names.add(name)
    values = (os.environ.get(name, "").strip() for name in names)
    return Scrubber((value for value in values if len(value) >= _SHORTEST_SECRET), _MASK, _SHORTEST_SECRET)


def refuse_literal_secrets(source: Mapping[str, object]) -> None:
    """The config is stored in the run, so a secret typed into it would be too."""
    for key, value in leaves(source):
        holder = _LITERAL_HOLDER.search(key)
        if holder and _SECRET_NAME.search(holder[1]) and not _ENV_REFERENCE.search(str(value)):
            raise InputError(f"{key} looks like a secret. Take it from the environment: ${{oc.env:VAR}}.")
        if (
            key.endswith("api_key_env")
            and value
            and not re.fullmatch(r"[A-Za-z_]\w{0,39}|[A-Z0-9_]+", str(value))
        ):
            raise InputError(f"{key} takes the name of an environment variable, not the key itself.")
        if key.endswith("base_url") and re.search(r"://[^/]*@", str(value)):
            raise InputError(f"{key} holds a password. Send it with api_key_env or headers instead.")
