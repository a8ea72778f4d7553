"""The `log.*` keys of an import: where in a logged record each thing stands, as JMESPath."""

from collections.abc import Mapping, Sequence
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from suites.errors import InputError, suggest
from suites.importing import TOKENS

PREFIX, INPUTS = "log.", "inputs"
_NAMES = (
    *("prompt", "response", INPUTS, "id", "dataset", "model", "served_model", "reasoning", "finish_reason"),
    *("error", "status_code", *TOKENS, "trace_id", "time", "release"),
)


class LogPaths:
    def __init__(self, overrides: Sequence[str] = ()) -> None:
        """Each is `log.NAME=PATH` or `log.inputs.NAME=PATH`. An empty path stands for a blank."""
        self._paths: dict[str, Any] = {}
        for line in overrides:
            name, _, path = line.removeprefix(PREFIX).partition("=")
            if name not in _NAMES and not name.startswith(f"{INPUTS}."):
                raise InputError(f"There is no key {PREFIX}{name}. {suggest(name, _NAMES)}")
            try:
                self._paths[name] = jmespath.compile(path) if path else None
            except JMESPathError:
                raise InputError(
                    f'{line} is no JMESPath. Write it like output.choices[0].text, or meta."trace-id".'
                ) from None
        self._never_found = {name for name, path in self._paths.items() if path}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def find(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """What each path leads to. Single inputs are gathered under `inputs`."""
        found = {name: self._value(name, record) for name in self._paths}
        singles = {name: found.pop(name) for name in list(found) if name.startswith(f"{INPUTS}.")}
        if not isinstance(whole := found.get(INPUTS) or {}, dict):
            raise InputError(f"{PREFIX}{INPUTS} leads to no object of inputs by name.")
        if singles:
            found[INPUTS] = whole | {name.partition(".")[2]: value for name, value in singles.items()}
        return found

    def _value(self, name: str, record: Mapping[str, Any]) -> Any:
        try:
            value = self._paths[name] and self._paths[name].search(record)
        except JMESPathError as error:
            raise InputError(f"{PREFIX}{name} cannot be followed: {error!s:.100}") from None
        if value is not None:
            self._never_found.discard(name)
        return value

    def refuse_unused(self) -> None:
        """A misspelt path would otherwise read as a value that the log leaves out."""
        # A log may well have no error.
        for name in sorted(self._never_found - {"error"}):
            raise InputError(
                f"{PREFIX}{name}={self._paths[name].expression} finds nothing in any record. Paths are for "
                "logs in JSON, JSON Lines or Parquet that are no other tool's own."
            )
