"""Reads a table of logged generations, with the columns that it has in every suite."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from http import HTTPStatus
from pathlib import Path

from providers.messages import FINISH_LENGTH
from suites.base import Generation, Imported, Item, digest
from suites.errors import InputError
from suites.files.tables import Row, read_table

IMPORTED = "imported"  # the model of rows that name none
# In the flat copy of a nested log, these say why a row does not fit, and what was assumed of it.
UNFIT_COLUMN, WARNING_COLUMN = "stepsweep_unfit", "stepsweep_warning"
TOKENS = ("input_tokens", "output_tokens")
EXCEL_CELL_CHARACTERS = 32_767
_UNKNOWN = "unknown"
_STATUSES = ("status", "status_code")
_LOG_COLUMNS = ("model", "served_model", "prompt", "reasoning", "finish_reason", "error", *_STATUSES, *TOKENS)

_MOST_UNFIT_LISTED = 20
_MAX_TOKENS = 10**9
_CAP_REASONS = {"max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"}
_NO_ERROR = {"false", "no", "none", "0", "ok", "{}", "[]"}
_GOOD_WORDS = {"ok", "success", "succeeded", "successful", "complete", "completed", "done", "finished"}
_BAD_WORDS = {"error", "errored", "failed", "failure", "timeout", "expired", "cancelled", "canceled"}
_GOOD_CODES = {str(code.value) for code in HTTPStatus if 200 <= code < 300}
# With the codes that nginx, Cloudflare and Anthropic add.
_BAD_CODES = {str(code) for code in (*map(int, HTTPStatus), 499, *range(520, 531)) if code >= 400}
_REQUEST_FAILED = re.compile(
    r"timeout|timed out|rate.?limit|connection|overloaded|gateway|service.?unavailable|server.?error"
    r"|api.?key|\bstream|(http|status|code)\W{1,4}[45]\d\d\b",
    re.IGNORECASE,
)


def unknown_item(name: str) -> Item:
    """Stands for the item of a missing generation, where its source does not say which that is."""
    return Item(_UNKNOWN, name, 0, 0, {}, {})


def is_known(item: Item) -> bool:
    """False for an `unknown_item`, which no suite can read."""
    return bool(item.dataset != _UNKNOWN or item.steps or item.data)


def unfit_row(message: str, content: object, model: str | None) -> Imported:
    """Stands for a row that cannot be read, so that it is counted. It is known again by its `content`."""
    item = unknown_item(f"unfit-{digest(repr(content))}")
    return Imported(item, Generation("", finish_reason=None), model or IMPORTED, unfit=message)


def listed_unfit(messages: Sequence[str]) -> list[str]:
    """The first few, among which is one of each kind if there is room."""
    kinds: dict[str, int] = {}
    for place, message in enumerate(messages):
        kinds.setdefault(re.sub(r"[\d.,]+|'.*'", "", message), place)
    first_few = range(min(len(messages), _MOST_UNFIT_LISTED))
    shown = sorted(list(dict.fromkeys([*kinds.values(), *first_few]))[:_MOST_UNFIT_LISTED])
    more = [f"... and {len(messages) - len(shown):,} more."] if len(shown) < len(messages) else []
    return [*(messages[place] for place in shown), *more]


class UnfitRows(InputError):
    """Some rows of a table could not be read. It is raised once all the others have been given."""

    def __init__(self, rows: Mapping[int, Imported]) -> None:
        """`rows` are by their places in the table."""
        super().__init__("\n".join(listed_unfit([each.unfit or "" for each in rows.values()])))
        self.rows = rows


class SeveralItems(InputError):
    """A prompt shows more than one item, as it does where it has examples."""

    def __init__(self, shown: Sequence[Item | InputError], usual: Item | None = None) -> None:
        """An error stands for inputs that cannot be read. `usual` is the one that is meant by custom."""
        super().__init__(
            "its prompt shows several sets of inputs, and nothing tells which is the question and which an "
            "example. Log the inputs beside the prompt, each under its own name."
        )
        self.shown, self.usual = shown, usual


class PromptReader:
    """Finds the item of each prompt in one log. What every prompt there shows is an example."""

    def __init__(self, find: Callable[[str], Item | None], prompts: Callable[[], Iterable[str]]) -> None:
        self._find, self._prompts = find, prompts

    def item(self, prompt: str) -> Item | None:
        try:
            return self._find(prompt)
        except SeveralItems as several:
            shown = {_name(each): each for each in several.shown}
            asked = list(Counter(map(_name, several.shown)) - self._examples)
            meant = shown[asked[0]] if len(asked) == 1 else several.usual or several
        if isinstance(meant, InputError):
            raise meant
        return meant

    @cached_property
    def _examples(self) -> Counter[str]:
        common: Counter[str] | None = None
        for prompt in self._prompts():
            try:
                self._find(prompt)
            except SeveralItems as several:
                shown = Counter(map(_name, several.shown))
                common = shown if common is None else common & shown
        return common or Counter()


def _name(shown: Item | InputError) -> str:
    return str(shown) if isinstance(shown, InputError) else repr(shown.data)


def read_log(
    path: Path,
    item_of: Callable[[Row], Item],
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> Iterator[Imported]:
    """`required` and `optional` are the columns that name an item. They outrank ours of the same name."""
    naming = (*required, *optional)
    ours = [name for name in _LOG_COLUMNS if name not in naming]
    is_of_requests = cache(partial(_is_status_of_requests, path))
    rows = read_table(
        path, (*required, "response"), (*optional, *ours), numbers, others=True, check_others=False
    )
    unfit = {}
    for place, row in enumerate(rows):
        try:
            if cause := row.cells.get(UNFIT_COLUMN):
                raise row.error(cause)
            imported = _imported(row.without(naming), item_of(row), is_of_requests)
        except InputError as error:
            rest = row.without(naming)
            model = rest.label("model") if isinstance(rest.cells.get("model"), str) else None
            filled = [str(cell) for cell in row.cells.values() if cell not in (None, "")]
            others = rest.without(("model", "prompt", "response", "reasoning")).cells
            unfit[place] = replace(unfit_row(str(error), sorted(filled), model), others=others)
        else:
            yield imported
    if unfit:
        raise UnfitRows(unfit)


def _imported(row: Row, item: Item, is_of_requests: Callable[[str], bool]) -> Imported:
    reason = (row.label("finish_reason") or "").lower().rstrip(".") or None
    reasoning = row.text("reasoning") if row.label("reasoning") else None
    response = row.text("response")
    error, warning = _failure(row, is_of_requests)
    # Excel counts in UTF-16, and a line break may have changed its form since.
    forms = (response, response.replace("\r\n", "\n"))
    if EXCEL_CELL_CHARACTERS in (len(each.encode("utf-16-le", "surrogatepass")) // 2 for each in forms):
        warning = (
            f"the response has exactly {EXCEL_CELL_CHARACTERS:,} characters, where Excel cuts a cell, so its "
            "answer may be lost. Import a copy of the log that has not passed through Excel."
        )
    return Imported(
        item,
        Generation(response, reasoning, FINISH_LENGTH if reason in _CAP_REASONS else reason),
        row.label("model") or IMPORTED,
        input_tokens=token_count(row, "input_tokens"),
        output_tokens=token_count(row, "output_tokens"),
        error=error,
        prompt=prompt_of(row) or None,
        served_model=row.label("served_model"),
        others=row.without(("model", "prompt", "response", "reasoning")).cells,
        warning=warning or row.cells.get(WARNING_COLUMN),
    )


def prompt_of(row: Row) -> str:
    """The prompt as text. Of a list of chat messages, it is the last one from the user."""
    messages = row.cells.get("prompt")
    if not isinstance(messages, list):
        return row.text("prompt")
    asked = [each for each in messages if isinstance(each, dict) and each.get("role") == "user"]
    return text_of(asked[-1].get("content")) if asked else ""


def text_of(content: object) -> str:
    """The text of a message's content, which may be a list of parts of which some hold text."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text") if isinstance(part, dict) else part) for part in content)
    return "" if content is None else str(content)


def token_count(row: Row, name: str) -> int | None:
    count = row.integer(name)
    if count is not None and not 0 <= count <= _MAX_TOKENS:
        raise row.error(
            f"{name} is {row.text(name)[:40]}. Give a count from 0 to {_MAX_TOKENS:,}, or nothing."
        )
    return count


def _failure(row: Row, is_of_requests: Callable[[str], bool]) -> tuple[str | None, str | None]:
    """Why the row's request failed, or else a warning that a column which seems to say so was not believed.

    A log's `status` and `error` may be about the user's business, or about what their program made of the
    reply. To leave such rows out would raise the score.
    """
    error, warning = _error(row), None
    if error and (not _has_reply(row) or _REQUEST_FAILED.search(error)):
        return error, None
    if error:
        warning = "the reply is scored, since its error does not say that the request failed."
    for name in _STATUSES:
        if (status := _status(row, name)) in _BAD_WORDS or status in _BAD_CODES:
            if is_of_requests(name):
                return error or f"the log gives the status {status}", None
            warning = f"the reply is scored, since the column {name} does not read as the status of requests."
    return None, warning


def _error(row: Row) -> str | None:
    error = row.cells.get("error")
    if isinstance(error, dict | list):
        is_filled = any(error.values()) if isinstance(error, dict) else any(error)
        return json.dumps(error, default=str) if is_filled else None
    text = row.label("error")
    return text if text and text.lower() not in _NO_ERROR else None


def _is_status_of_requests(path: Path, name: str) -> bool:
    """Whether every value in the column is one that a request can end with, and fits its row."""
    for row in read_table(path, ["response"], [name, "error"]):
        status, error = _status(row, name), _error(row)
        if status in _BAD_WORDS and _has_reply(row) and not _REQUEST_FAILED.search(error or ""):
            return False
        if status and not any(
            status in known for known in (_GOOD_WORDS, _BAD_WORDS, _GOOD_CODES, _BAD_CODES)
        ):
            return False
    return True


def _status(row: Row, name: str) -> str:
    return "" if isinstance(row.cells.get(name), dict | list) else (row.label(name) or "").lower()


def _has_reply(row: Row) -> bool:
    """Some programs write the error where the reply would be."""
    response, error = row.label("response"), _error(row)
    return bool(response) and not (error and len(error) > len("error") and error in (response or ""))
