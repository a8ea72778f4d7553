"""Lays nested records out flat, so that they are read as any other table of generations is."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from orchestrator.logs import payloads
from orchestrator.logs.paths import INPUTS, LogPaths
from suites.errors import InputError
from suites.files.records import column_key, whole_records
from suites.importing import UNFIT_COLUMN

_REQUESTS, _RESPONSES = ("request", "input"), ("response", "output")
_SAMPLED_RECORDS = 100
_MOST_COLUMNS = 500  # that every row is given, so that a log whose keys keep changing stays small


class RecordParts(NamedTuple):
    """One record, taken apart."""

    request: Any
    response: Any
    inputs: dict[str, Any]
    fields: dict[str, Any]  # all else that it has
    found: dict[str, Any]  # by the user's other paths


def is_nested(path: Path) -> bool:
    with suppress(InputError):
        sampled = islice(whole_records(path), _SAMPLED_RECORDS)
        return any(isinstance(each, dict) and _is_nested(each) for _, each in _unwrapped(sampled, LogPaths()))
    return False


def _is_nested(record: Mapping[str, Any]) -> bool:
    response = _response(record)
    if isinstance(record.get("response"), str):
        return payloads.is_request(payloads.body_of(_first(record, _REQUESTS)))
    return isinstance(response, dict | list) or (response is not None and bool(_first(record, _REQUESTS)))


def _first(record: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _response(record: Mapping[str, Any]) -> Any:
    """Beside a `response`, even a null one, `output` is something else, such as what was expected."""
    return record.get("response", record.get("output"))


def _unwrapped(records: Iterator[tuple[int, Any]], paths: LogPaths) -> Iterator[tuple[int, Any]]:
    """A page such as {"data": [...]} stands for the records in it."""
    for line, record in records:
        inner = record.get("data") if isinstance(record, dict) else None
        is_page = inner and isinstance(inner, list) and all(isinstance(each, dict) for each in inner)
        if is_page and paths.find(record).get("response", _response(record)) is None:
            yield from ((line, each) for each in inner or ())
        else:
            yield line, record


def call_in(record: Mapping[str, Any], paths: LogPaths) -> RecordParts:
    found = paths.find(record)
    logged, answered = _first(record, _REQUESTS), _response(record)
    usual = payloads.body_of(logged)
    request = found.pop("prompt", usual if logged is not None else _first(record, ("prompt", "messages")))
    response = payloads.body_of(found.pop("response", answered))
    fields = {name: value for name, value in record.items() if name not in ("metadata", *_RESPONSES)}
    if payloads.is_request(usual):
        fields = {name: value for name, value in fields.items() if value is not logged}
        fields = _part(usual, "metadata") | {"model": usual.get("model")} | fields
    if "id" in fields and (logged is not None or "response" not in record):
        fields["record_id"] = fields.pop("id")  # it names the call, and no item
    # An input may be called `status` too, and must not hide that the request failed.
    for holder in (record, answered if isinstance(answered, dict) else {}):
        if isinstance(code := _first(holder, ("status_code", "status")), int) and 100 <= code < 600:
            fields.setdefault("status_code", code)
    fields |= payloads.usage_cells(record) | _part(record, "metadata")
    inputs = {} if payloads.is_request(usual) or not isinstance(logged, dict) else logged
    for holder in (fields, usual if isinstance(usual, dict) else {}):
        inputs = inputs | _part(holder, "variables") | _part(holder, INPUTS)
    return RecordParts(request, response, inputs | (found.pop(INPUTS, None) or {}), fields, found)


def _part(holder: Mapping[str, Any], key: str) -> dict[str, Any]:
    return holder[key] if isinstance(holder.get(key), dict) else {}


def write_flat(path: Path, paths: LogPaths, target: Path) -> None:
    """Writes JSON Lines in which each record stands on the line where it does in `path`."""
    names: dict[str, str] = {}  # the first spelling of each
    uses: Counter[str] = Counter()
    with TemporaryFile("w+") as rows, target.open("w") as flat:
        for line, record in _unwrapped(whole_records(path), paths):
            cells = {
                names.setdefault(column_key(name), name): cell for name, cell in _cells(record, paths).items()
            }
            uses.update(cells.keys())
            print(json.dumps([line, cells], default=str), file=rows)
        rows.seek(0)
        blank = dict.fromkeys([*dict(uses.most_common(_MOST_COLUMNS)), names.get("response", "response")])
        at = 1
        for line, cells in map(json.loads, rows):
            flat.write("\n" * (line - at) + json.dumps(blank | cells))
            at = line


def _cells(record: Any, paths: LogPaths) -> dict[str, Any]:
    if not isinstance(record, dict):
        return {
            UNFIT_COLUMN: str(record) if isinstance(record, InputError) else "the record is no JSON object."
        }
    if not paths and "response" in map(column_key, record) and not _is_nested(record):
        return record
    cells: dict[str, Any] = {}
    try:
        call = call_in(record, paths)
        cells = call.fields | call.found
        reply = payloads.reply_cells(call.response, call.request)
        cells = call.fields | {name: cell for name, cell in reply.items() if cell is not None} | call.found
        if (prompt := payloads.prompt_in(call.request)) is not None:
            cells["prompt"] = prompt
        if "response" not in reply:
            cells["response"] = None
            if not cells.get("error") and cells.get("status_code", 200) == 200:
                raise InputError(
                    "it has no response and no error. If it has, give its path as log.response=PATH."
                )
        return cells | call.inputs
    except InputError as error:
        return cells | {UNFIT_COLUMN: str(error)}


def as_conversation(record: Any, paths: LogPaths) -> Any:
    """The record as the reader of an agent's messages takes it."""
    if not isinstance(record, dict) or not (paths or isinstance(record.get("input"), dict)):
        return record
    call = call_in(record, paths)
    request = call.request if isinstance(call.request, dict) else {"messages": call.request}
    response = call.response
    if isinstance(response, dict) and "content" in response:
        response = {"role": "assistant", **response}
    answer = {"output" if isinstance(response, list) else "response": response}
    return call.fields | call.found | call.inputs | {"request": request, **answer}
