"""A team's own agent, as its `agent` key names it: a Python callable, a command or an HTTP endpoint."""

import ipaddress
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.config.agent_files import file_digests, files_of_callable, files_of_command
from orchestrator.config.price import Price
from orchestrator.config.schema import DecodingConfig, ModelConfig, RunConfig, Serve
from suites.acting import ActedOut
from suites.base import Suite
from suites.errors import InputError

FILE_KEY = "file "  # in an agent's identity, before the name of each of its files
_CALLABLE = re.compile(r"(?P<module>[\w.]+|[^:]+\.py):(?P<name>[\w.]+)")


class Kind(Enum):
    CALLABLE = auto()
    COMMAND = auto()
    ENDPOINT = auto()


@dataclass(frozen=True)
class Agent:
    kind: Kind
    target: str  # as it was typed
    folder: Path  # where it is started
    files: Mapping[str, str] = field(default_factory=dict)  # a digest of each file of its code and prompts

    def changed_file(self) -> str | None:
        """One of its files that is no longer as it was when the config was read."""
        now = file_digests((self.folder / name for name in self.files), self.folder)
        return next((name for name, digest in self.files.items() if now.get(name) != digest), None)


def read_agent(target: str, key: str) -> Agent:
    """Finds the agent's files, and runs none of them."""
    folder = Path.cwd()
    if target.startswith(("http://", "https://")):
        if not _is_on_loopback(target):
            raise InputError(
                f"{key} must be on this machine, like http://127.0.0.1:8000/run, since the agent reaches "
                "its tools on loopback."
            )
        return Agent(Kind.ENDPOINT, target, folder)
    try:
        words = shlex.split(target)
    except ValueError as error:
        raise InputError(f"Cannot read {key}: {error}.") from None
    if not words:
        raise InputError(f"{key} is blank. Give FILE.py:FUNCTION, a command or an address.")
    named = _CALLABLE.fullmatch(target)
    if named and (len(words) == 1 or (folder / named["module"]).is_file()):
        files = files_of_callable(named["module"], folder)
        return Agent(Kind.CALLABLE, target, folder, file_digests(files, folder))
    return Agent(Kind.COMMAND, target, folder, file_digests(files_of_command(words, folder), folder))


def agent_config(config: ModelConfig, label: str) -> ModelConfig:
    """The config without the keys that only a model has, which `model_defaults` may have set for others."""
    return replace(
        config,
        model=label,
        label=label,
        provider=ModelConfig.provider,
        base_url=None,
        batch=False,
        context=None,
        extra_body={},
        decoding=DecodingConfig(temperature=None),
        price=Price(),
        serve=Serve(),
    )


def check_grid(label: str, run: RunConfig, suite: Suite[Any]) -> None:
    """Refuses what cannot be asked of an agent, which makes its own calls to its model."""
    if not isinstance(suite, ActedOut):
        raise InputError(f"{label} is an agent, and the {suite.name} suite has no tools. Add suite=runbook.")
    asked = [f"the strategy {name}" for name in run.strategies or () if name not in suite.default_strategies]
    asked += [f"variants.{key}" for key in ("temperature", "reasoning_effort") if getattr(run.variants, key)]
    if asked:
        raise InputError(f"{label} is an agent, which calls its model itself, so it cannot take {asked[0]}.")


def _is_on_loopback(address: str) -> bool:
    try:
        parts = urlsplit(address)
        host = parts.hostname or ""
        return parts.port != 0 and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    except ValueError:
        return False
