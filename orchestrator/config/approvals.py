"""What a config would do with the user's own authority, and the record of what this user has approved.

A config that the user types is approved by being typed. One that is stored in a run may be a stranger's.
"""

import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from orchestrator.config.convert import leaves

if TYPE_CHECKING:
    from orchestrator.config.resolve import Config, Model

# Any resolver counts, since OmegaConf can assemble the name `oc.env` from other keys.
_RESOLVER = re.compile(r"\$\{.*:", re.DOTALL)


@dataclass(frozen=True)
class Action:
    description: str  # says all that is approved, and so identifies it
    keys: tuple[str, ...] = ()  # typing any of these approves it

    @property
    def _record(self) -> Path:
        name = hashlib.sha256(self.description.encode(errors="backslashreplace")).hexdigest()
        return user_state_path("stepsweep") / "approved" / name

    @property
    def approved(self) -> bool:
        return self._record.exists()


def approve(actions: Iterable[Action]) -> None:
    # With a read-only home the sweep still runs, and `resume` asks each time.
    with suppress(OSError):
        for action in actions:
            action._record.parent.mkdir(parents=True, exist_ok=True)
            action._record.touch()


def user_agrees() -> bool:
    """Asks whether to go on. Where there is no terminal to ask at, the answer is no."""
    from rich.console import Console
    from rich.prompt import Confirm

    try:
        return sys.stdin.isatty() and Confirm.ask("Go on?", default=False, console=Console(stderr=True))
    except EOFError:
        return False


def importing(file: Path) -> Action:
    return Action(f"import {file.resolve()}")


def suite_imports(suite: object) -> list[Action]:
    """The files that importing the suite's module runs. They matter if the run's folder holds them."""
    names = accumulate(type(suite).__module__.split("."), "{}.{}".format)
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return [importing(Path(file)) for file in files if file]


def actions_of(config: "Config") -> Iterator[Action]:
    from_environment = [(key, value) for key, value in leaves(config.source) if _RESOLVER.search(str(value))]
    for key, value in from_environment:
        yield Action(f"read {value} into {key}", (key,))
    for key, code in config.suite.code_files().items():
        yield replace(importing(code), keys=(key,))
    prompts = {f"prompt.{key}": [file] for key, file in vars(config.run.prompt).items()}
    prompts |= {f"variants.{key}": getattr(config.run.variants, key) for key in ("system", "template")}
    files = [(key, file) for key, paths in prompts.items() for file in paths if file]
    for model in config.models:
        if model.config.managed:
            yield from _commands(model, config.scrub)
        if agent := model.agent:
            # The same words start other code in another folder.
            yield Action(f"start the agent `{agent.target}` in {agent.folder}", (model.key("agent"),))
        others = tuple(other.key("") for other in config.models if other is not model)
        secrets = [str(value) for key, value in from_environment if not key.startswith(others)]
        where = model.key("agent" if model.agent else "base_url")
        keys = (where, model.key("api_key_env"), "model_defaults.base_url")
        for address in model.config.addresses:
            yield from _sending(model.config.api_key_env, address, keys)
            yield from (Action(f"send the file {file} to {address}", (key,)) for key, file in files)
            yield from (Action(f"send {value} to {address}", keys[:1]) for value in secrets)
    embeddings = config.run.embeddings
    keys = ("embeddings.base_url", "embeddings.api_key_env", "embeddings")
    yield from _sending(embeddings.api_key_env, embeddings.base_url, keys)
    if config.run.ray.address not in (None, "auto"):
        yield Action(f"hand the sweep and its keys to Ray at {config.run.ray.address}", ("ray.address",))


def _sending(variable: str | None, address: str | None, keys: tuple[str, ...]) -> Iterator[Action]:
    if variable:
        yield Action(f"send the key in ${variable} to {address}", keys)


def _commands(model: "Model", scrub: Callable[[str], str]) -> Iterator[Action]:
    config = model.as_typed or model.config
    for name in ("command", "version_command"):
        if command := getattr(config.serve, name):
            used = {"model": config.model} if "{model}" in command else {}
            # The revision chooses which code runs, where the weights bring their own.
            if "remote" in command:
                used["revision"] = config.revision or "main"
            filled = f", with {json.dumps(used)}" if used else ""
            command = command.removesuffix(f" {config.serve.flags}")
            yield Action(f"run `{command}`{filled}", (model.key(f"serve.{name}"),))
    if flags := config.serve.flags:
        weights = f"{config.model} at {config.revision or 'main'}"
        yield Action(f"give the server of {weights} the flags `{flags}`", (model.key("serve.flags"),))
    for name, value in config.serve.env.items():
        yield Action(f"set {name}={scrub(value)} for its server", (model.key(f"serve.env.{name}"),))
