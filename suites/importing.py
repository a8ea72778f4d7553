"""The columns that a table of logged generations has in every suite."""

from collections.abc import Collection

from providers.messages import FINISH_LENGTH
from suites.base import Generation, Imported, Item
from suites.files.tables import Row

IMPORTED = "imported"  # the model of rows that name none
TOKENS = ("input_tokens", "output_tokens")
LOG_COLUMNS = ("model", "prompt", "reasoning", "finish_reason", "error", "status", "status_code", *TOKENS)

_MAX_TOKENS = 10**9
_CAP_REASONS = {"max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_NO_ERROR = {"false", "no", "none", "0", "ok", "{}", "[]"}
_FAILED = {"error", "errored", "failed", "failure", "timeout", "expired", "cancelled", "canceled"}


def imported_row(row: Row, item: Item, taken: Collection[str] = ()) -> Imported:
    """A row with `response` and any of LOG_COLUMNS. Those in `taken` mean something else in this table."""
    row = row.without(taken)
    reason = (row.label("finish_reason") or "").lower().rstrip(".") or None
    reasoning = row.text("reasoning") if row.label("reasoning") else None
    generation = Generation(
        row.text("response"), reasoning, FINISH_LENGTH if reason in _CAP_REASONS else reason
    )
    sent, written = (token_count(row, name) for name in TOKENS)
    return Imported(
        item,
        generation,
        row.label("model") or IMPORTED,
        input_tokens=sent,
        output_tokens=written,
        error=_failure(row),
        prompt=prompt_of(row) or None,
    )


def prompt_of(row: Row) -> str:
    """The prompt as text. Of a list of chat messages, it is the last one from the user."""
    messages = row.cells.get("prompt")
    if not isinstance(messages, list):
        return row.text("prompt")
    asked = [each for each in messages if isinstance(each, dict) and each.get("role") == "user"]
    content = asked[-1].get("content") if asked else None
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return str(content or "")


def token_count(row: Row, name: str) -> int | None:
    count = row.integer(name)
    if count is not None and not 0 <= count <= _MAX_TOKENS:
        raise row.error(
            f"{name} is {row.text(name)[:40]}. Give a count from 0 to {_MAX_TOKENS:,}, or nothing."
        )
    return count


def _failure(row: Row) -> str | None:
    error = row.cells.get("error")
    if isinstance(error, dict):
        error = error.get("message") or (error if any(error.values()) else None)
    elif not isinstance(error, list):
        error = row.label("error")
    if error and str(error).lower() not in _NO_ERROR:
        return str(error)
    for name in ("status", "status_code"):
        status = "" if isinstance(row.cells.get(name), dict | list) else (row.label(name) or "").lower()
        if status in _FAILED or (len(status) == 3 and status.isdigit() and status[0] in "45"):
            return f"the log gives the status {status}"
    return None
