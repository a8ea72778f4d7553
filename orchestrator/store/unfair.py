"""Applies the fair-try rules to stored rows. One that was no fair try reads as failed, and keeps its text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from orchestrator.fairness.fair_try import NOT_RESENT, Cause, Evidence, Unfair, other_model, why_unfair
from orchestrator.fairness.feature_checks import ECHO, NO_TOOL_CALL
from orchestrator.fairness.prompt_cuts import SMALLEST_WINDOW, USUAL_CHARACTERS_PER_TOKEN
from orchestrator.store.rows import FAILED, JUDGED, OK
from providers import finishes
from providers.messages import Message, Reply, Request, Tool, ToolCall

JUDGED_COLUMNS = [
    *("status", "error", "prompt", "response", "reasoning", "turns"),
    *("finish_reason", "input_tokens", "output_tokens"),
]


class _Turn(msgspec.Struct):
    kept: int = 0
    sent: list[dict[str, Any]] = []
    response: str = ""
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None
    tools: tuple[Tool, ...] | None = None  # None where they are the same as in the turn before


def is_not_resent() -> pl.Expr:
    """The failed rows that a resume leaves as they are."""
    return pl.col("cause").is_in(NOT_RESENT).fill_null(False)


def is_judged(schema: pa.Schema) -> bool:
    """Whether a file's rows met the rules before they were written. Those of the first release did not."""
    return JUDGED.items() <= (schema.metadata or {}).items()


def judged(table: pa.Table) -> pa.Table:
    """The rows, with the status and error that the rules give them. It needs JUDGED_COLUMNS."""
    if is_judged(table.schema):
        return table
    rows = pl.DataFrame(table.select(JUDGED_COLUMNS)).with_row_index()
    statuses, errors = rows["status"].to_list(), rows["error"].to_list()
    for row in rows.filter(pl.col("status") == OK, _is_suspect()).iter_rows(named=True):
        if unfair := why_row_is_unfair(row):
            statuses[row["index"]], errors[row["index"]] = FAILED, str(unfair)
    for name, values in (("status", statuses), ("error", errors)):
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, pa.string()))
    return table.replace_schema_metadata(JUDGED)


def why_row_is_unfair(row: Mapping[str, Any]) -> Unfair | None:
    calls = list(_calls(row))
    evidence = Evidence(parses_tool_calls=any(reply.tool_calls for _, reply in calls))
    tokens_before = None
    for request, reply in calls:
        # The first release checked inside each generation that made no call, and went on whatever came back.
        if request.tools == (ECHO,):
            undecided = reply.tool_calls or reply.finish_reason != "stop"
            return None if undecided else Unfair(Cause.UNSUPPORTED, NO_TOOL_CALL)
        if unfair := why_unfair(request, reply, evidence, tokens_before):
            return unfair
        tokens_before = reply.input_tokens
    return None


def first_served_models(index: pl.DataFrame) -> dict[str, str]:
    """For each model, the name that the server gave in its earliest result."""
    named = index.lazy().filter(pl.col("status") == OK, pl.col("served_model") != "")
    earliest = pl.col("served_model").get(pl.col("finished_at").arg_min())
    return dict(named.group_by("model").agg(earliest).collect().iter_rows())


def without_other_models(index: pl.DataFrame, aliases: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Fails the results that came from another model than the earliest of that label did."""
    first, ok = first_served_models(index), pl.col("status") == OK
    names = index.lazy().filter(ok).select("model", "served_model").unique().collect()
    for model, served in names.iter_rows():
        if unfair := other_model(Evidence(first.get(model), aliases.get(model, ())), served):
            theirs = ok & (pl.col("model") == model) & (pl.col("served_model") == served)
            index = index.with_columns(
                status=pl.when(theirs).then(pl.lit(FAILED)).otherwise("status"),
                cause=pl.when(theirs).then(pl.lit(str(unfair.cause))).otherwise("cause"),
                error=pl.when(theirs).then(pl.lit(str(unfair))).otherwise("error"),
            )
    return index


def _is_suspect() -> pl.Expr:
    """Spares `why_unfair` the many rows that plainly pass."""
    tokens = pl.col("input_tokens")
    return (
        pl.col("turns").is_not_null()
        | ~pl.col("finish_reason").is_in(list(finishes.BY_MODEL))
        | ~pl.col("response").fill_null("").str.contains(r"\S")
        | (tokens >= SMALLEST_WINDOW)
        & (pl.col("prompt").str.len_bytes() > tokens * USUAL_CHARACTERS_PER_TOKEN)
    )


def _calls(row: Mapping[str, Any]) -> Iterator[tuple[Request, Reply]]:
    if not row["turns"]:
        finish, tokens = row["finish_reason"] or "stop", (row["input_tokens"], row["output_tokens"])
        yield Request.of(row["prompt"] or ""), Reply(row["response"] or "", row["reasoning"], finish, *tokens)
        return
    messages: list[Message] = []
    tools: tuple[Tool, ...] = ()
    for turn in msgspec.json.decode(row["turns"], type=list[_Turn]):
        messages[turn.kept :] = [Message(each["role"], each["content"]) for each in turn.sent]
        tools = tools if turn.tools is None else turn.tools
        tokens = turn.input_tokens, turn.output_tokens
        reply = Reply(turn.response, turn.reasoning, turn.finish_reason, *tokens, tool_calls=turn.tool_calls)
        yield Request(tuple(messages), tools), reply
        messages.append(reply.as_message())
