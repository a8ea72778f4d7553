"""Reads an agent's final message: its status, and the values that the runbook asks it to report."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

from suites.grading.answers import without_reasoning
from suites.grading.names import plain_key
from suites.grading.objects import is_envelope, objects
from suites.runbook.arguments import agree, parsed
from suites.runbook.runbook import Runbook
from suites.workflow_language.values import Value
from suites.workflow_language.written_values import read_answer

STATUS, DONE, FAILED = "status", "done", "failed"
_CLAIMS = dict.fromkeys((DONE, "success", "successful", "succeeded", "complete", "completed", "ok"), True)
_CLAIMS |= dict.fromkeys((FAILED, "failure", "error", "incomplete", "blocked", "aborted"), False)
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,20}(?:\.\d{1,20})?(?!\w|\.\d)")
_STATUS_FIELD = re.compile(rf'\{{\s*+"{STATUS}"\s*+:\s*+"(\w++)"')
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


@dataclass(frozen=True)
class FinalReport:
    values: Mapping[str, Value]  # of its last JSON object that has a status or one of the keys
    prose: str | None  # the whole message, where it has no such object
    claims_success: bool | None

    @classmethod
    def read(cls, message: str, runbook: Runbook) -> "FinalReport":
        text, keys = without_reasoning(message), dict(runbook.report)
        wanted = {plain_key(key): key for key in (STATUS, *keys)}
        values: dict[str, Value] = {}
        for start, end, _ in objects(text):
            values = _wanted_values(parsed(text[start:end]), wanted) or values
        # A claim stands even where the JSON around it is broken.
        stated = values.get(STATUS) or "".join(_STATUS_FIELD.findall(text)[-1:])
        status = None if STATUS in keys else stated
        claim = _CLAIMS.get(status.strip().lower()) if isinstance(status, str) else None
        return cls(values, None if values.keys() & set(keys) else text, claim)

    def lacks(self, due: Mapping[str, Value]) -> dict[str, Value]:
        """Those of the values that it does not give."""
        return {key: value for key, value in due.items() if not self._gives(key, value)}

    def _gives(self, key: str, expected: Value) -> bool:
        if self.prose is not None:
            return _mentions(self.prose, expected)
        given = self.values.get(key)
        if isinstance(given, str) and isinstance(expected, Decimal | bool):
            given = read_answer(given, expected)
        return agree(expected, given)


def _wanted_values(content: Value | None, wanted: Mapping[str, str]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for key, value in content.items() if isinstance(content, Mapping) else ():
        if plain_key(key) in wanted:
            found[wanted[plain_key(key)]] = value
        elif is_envelope(key) or plain_key(key) == "report":
            found = _wanted_values(value, wanted) | found
    return found


def _mentions(prose: str, expected: Value) -> bool:
    """Prose can state a code, a phrase or a number, but nothing shows which truth value it means."""
    if isinstance(expected, bool):
        return False
    if isinstance(expected, Decimal):
        return any(agree(expected, Decimal(each)) for each in _NUMBER.findall(_THOUSANDS.sub("", prose)))
    if isinstance(expected, str):
        phrase = re.compile(rf"(?<!\w){re.escape(expected)}(?!\w)", re.IGNORECASE)
        return bool(phrase.search(prose) or phrase.search(_THOUSANDS.sub("", prose)))
    return all(
        _mentions(prose, each) for each in (expected.values() if isinstance(expected, Mapping) else expected)
    )
