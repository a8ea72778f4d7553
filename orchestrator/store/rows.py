"""The columns of a stored generation."""

import json
import os
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from orchestrator.reply_validation.fair_try import Cause
from providers.failures import Failure
from providers.messages import valid_unicode
from suites.base import Generation, Item, digest
from suites.turns import turns_of

OK, FAILED = "ok", "failed"
ITEM_KEY_PREFIX = 8  # the characters of its item's key that a generation's id starts with


class OtherCause(StrEnum):
    """Why a row failed, where neither a request nor a reply was at fault."""

    STRATEGY_ERROR = "strategy_error"  # the strategy's own code raised
    LOGGED = "logged"  # an imported log says that the request failed
    AGENT_CRASHED = "agent_crashed"  # or hung, before it had done anything wrong
    UNFIT = "unfit"  # a row of an imported log could not be read as a generation
    CAP_RAISED = "cap_raised"  # it is to be made again, under a higher cap


RowCause = Cause | Failure | OtherCause


class Key(NamedTuple):
    """What names a generation."""

    model: str
    strategy: str
    repeat: int
    item_key: str


def new_row_id() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


class Row(msgspec.Struct, gc=False):
    """One try at a generation. Several may share a `generation_id`; no two share a `row_id`."""

    generation_id: str
    model: str
    suite: str
    dataset: str
    item_id: str
    item_key: str
    steps: int
    strategy: str
    repeat: int
    status: str = OK
    error: str | None = None  # "cause: detail", for people
    cause: RowCause | None = None
    doubt: str | None = None  # why a scored reply may be the server's fault and not the model's
    prompt: str | None = None
    response: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    turns: str | None = None
    notes: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    max_tokens: int | None = None
    latency_s: float | None = None
    elapsed_s: float | None = None  # `latency_s`, with calls that ran side by side counted once
    calls: int | None = None
    attempts: int | None = None
    cost_usd: float | None = None
    served_model: str | None = None
    fingerprint: str | None = None
    trace_id: str | None = None  # these three are as an imported log gave them
    logged_at: str | None = None
    release: str | None = None
    finished_at: int = 0  # microseconds since 1970
    row_id: int = msgspec.field(default_factory=new_row_id)
    supersedes: int | None = None  # the `row_id` of a row that no longer counts, now that this one is stored

    @classmethod
    def empty(cls, suite: str, item: Item, key: Key) -> "Row":
        model, strategy, repeat, item_key = key
        identity = generation_id(model, item_key, strategy, repeat)
        return cls(identity, model, suite, item.dataset, item.item_id, item_key, item.steps, strategy, repeat)

    def finish(self, generation: Generation) -> None:
        self.response, self.reasoning = generation.response, generation.reasoning
        self.finish_reason = generation.finish_reason
        self.notes = None if generation.notes is None else to_json(generation.notes)
        self.finished_at = time.time_ns() // 1000

    def successor(self) -> "Row":
        """A copy that takes this row's place once it is stored."""
        return msgspec.structs.replace(self, row_id=new_row_id(), supersedes=self.row_id)

    def fail(self, cause: RowCause, detail: str) -> None:
        self.status, self.cause, self.error, self.doubt = FAILED, cause, f"{cause}: {detail}", None
        self.finished_at = time.time_ns() // 1000


_NOT_TEXT = {
    **dict.fromkeys(("steps", "repeat", "calls", "attempts"), pa.int32()),
    **dict.fromkeys(("input_tokens", "output_tokens", "max_tokens", "row_id", "supersedes"), pa.int64()),
    **dict.fromkeys(("latency_s", "elapsed_s", "cost_usd"), pa.float64()),
    "finished_at": pa.timestamp("us", "UTC"),
}
SCHEMA = pa.schema([(name, _NOT_TEXT.get(name, pa.string())) for name in Row.__struct_fields__])
# A file may lack these, and they then read as null.
OPTIONAL_COLUMNS = ("elapsed_s", "trace_id", "logged_at", "release")
TEXT_COLUMNS = ("prompt", "response", "reasoning", "turns", "notes")
ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def generation_id(model: str, item_key: str, strategy: str, repeat: int) -> str:
    return item_key[:ITEM_KEY_PREFIX] + digest(f"{model}\0{item_key}\0{strategy}\0{repeat}")


def generation_of(row: dict[str, Any]) -> Generation:
    notes = msgspec.json.decode(row["notes"]) if row["notes"] else None
    return Generation(
        row["response"] or "", row["reasoning"], row["finish_reason"], notes, turns_of(row["turns"])
    )


def to_json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:
        return valid_unicode(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))


def to_table(records: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    columns = zip(*records, strict=True) if records else ([] for _ in schema)
    arrays = [_array(values, field.type) for values, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def with_columns(table: pa.Table, names: Sequence[str] = SCHEMA.names) -> pa.Table:
    """Those columns of stored rows, in that order."""
    for name in OPTIONAL_COLUMNS:
        if name in names and name not in table.column_names:
            field = SCHEMA.field(name)
            table = table.append_column(field, pa.nulls(table.num_rows, field.type))
    return table.select([name for name in names if name in table.column_names])


def rows_to_table(rows: Sequence[Row]) -> pa.Table:
    return to_table([msgspec.structs.astuple(row) for row in rows], SCHEMA)


def rows_of(table: pa.Table) -> list[Row]:
    columns = (
        table[name].cast(pa.int64()) if name == "finished_at" else table[name] for name in SCHEMA.names
    )
    return [Row(*values) for values in zip(*(column.to_pylist() for column in columns), strict=True)]


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([value and valid_unicode(value) for value in values], kind)
