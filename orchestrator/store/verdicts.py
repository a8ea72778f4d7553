"""Applies the fair-try rules to stored rows. One that was no fair try reads as failed, and keeps its text."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from orchestrator.reply_validation.doubts import SAMPLE_CHARACTERS, Doubt, doubt_about
from orchestrator.reply_validation.fair_try import (
    NOT_RESENT,
    Cause,
    Evidence,
    Unfair,
    ran_out_of_context,
    why_unfair,
)
from orchestrator.reply_validation.prompt_cuts import SMALLEST_WINDOW, USUAL_CHARACTERS_PER_TOKEN
from orchestrator.store.rows import FAILED, OK, OtherCause, Row
from providers.errors.attempts import reply_in_error
from providers.errors.classify import TOO_LONG
from providers.failures import Failure
from providers.messages import FINISH_CONTEXT, Reply, Request
from suites.acting import AGENT_CRASHED, AGENT_ENDED
from suites.strategies.turns import joined
from suites.turns import exchanges, turns_of

_FULL_WINDOW = Reply("", finish_reason=FINISH_CONTEXT)
_MAY_DESCRIBE_AN_ATTEMPT = (
    *(Cause.PROMPT_CUT, OtherCause.LOGGED),
    *(Failure.REJECTED, Failure.CONTEXT_EXCEEDED, Failure.SERVER_ERROR, Failure.BROKEN_REPLY),
)


def is_not_resent() -> pl.Expr:
    """The failed rows that a resume leaves as they are."""
    return pl.col("cause").is_in(NOT_RESENT).fill_null(False)


def is_too_long() -> pl.Expr:
    """The failed rows whose prompt did not fit the context."""
    return pl.col("cause").is_in([Cause.PROMPT_CUT.value, Failure.CONTEXT_EXCEEDED.value]).fill_null(False)


def judge_row(row: Row, was_checked: bool = False) -> None:
    """Gives a row the verdict that a sweep would, had its control questions decided nothing.

    `was_checked` says that a sweep has accepted or refused each reply, knowing more than the row records.
    """
    if row.status == FAILED and not _restore_attempt(row):
        return
    row.status, row.cause, row.error, row.doubt = OK, None, None, None
    # What an agent's model replied is never seen, so no server can be doubted.
    if row.finish_reason in (FINISH_CONTEXT, AGENT_ENDED, AGENT_CRASHED):
        return
    calls = list(_calls(row))
    evidence = Evidence(parses_tool_calls=any(reply.tool_calls for _, reply in calls))
    tokens_before = None
    for number, (request, reply) in enumerate(calls):
        if unfair := None if was_checked else why_unfair(request, reply, evidence, tokens_before):
            if number and unfair.cause is Cause.PROMPT_CUT:
                _set_text(row, [*(each for _, each in calls[:number]), _FULL_WINDOW])
            else:
                overrule(row, unfair)
            return
        row.doubt = row.doubt or doubt_about(request, reply)
        tokens_before = reply.input_tokens


def may_need_judging() -> pl.Expr:
    """Spares `judge_row` the many rows that plainly stand as they are."""
    tokens, start = pl.col("input_tokens"), pl.col("response").fill_null("").str.head(SAMPLE_CHARACTERS)
    return (
        (pl.col("status") == FAILED)
        | pl.col("turns").is_not_null()
        | (pl.col("finish_reason").fill_null("stop") != "stop")
        | ~start.str.contains(r"\d")
        | (tokens >= SMALLEST_WINDOW)
        & (pl.col("prompt").str.len_bytes() > tokens * USUAL_CHARACTERS_PER_TOKEN)
    ).fill_null(False)


def overrule(row: Row, unfair: Unfair) -> None:
    """Fails a stored row, which keeps the time at which it ended."""
    finished_at = row.finished_at
    row.fail(unfair.cause, unfair.detail)
    row.finished_at = finished_at


def _restore_attempt(row: Row) -> bool:
    """Whether a failed row was the model's own attempt after all. If so, it gets that attempt's text."""
    cause, detail = row.cause, (row.error or "").partition(": ")[2]
    if cause in (Cause.EMPTY, Doubt.UNKNOWN_FINISH):
        # No control question was asked, so the reply stands. An imported row may have no finish reason.
        return row.finish_reason is not None or (row.response is not None and row.attempts is None)
    if cause not in _MAY_DESCRIBE_AN_ATTEMPT:
        return False
    answered = [reply for _, reply in _calls(row)] if row.turns or row.calls else []
    if cause == Cause.PROMPT_CUT and row.finish_reason:
        answered = answered[:-1]  # the reply to the cut prompt
    if answered and row.turns:
        cause = Failure.CONTEXT_EXCEEDED if re.search(TOO_LONG, detail, re.IGNORECASE) else cause
        prompt_tokens = (answered[-1].input_tokens or 0) + (answered[-1].output_tokens or 0)
        if ran_out_of_context(cause, detail, row.max_tokens, prompt_tokens):
            _set_text(row, [*answered, _FULL_WINDOW])
            return True
    if reply := reply_in_error(detail):
        _set_text(row, [*answered, reply])
    return reply is not None


def _set_text(row: Row, replies: Sequence[Reply]) -> None:
    whole = joined(replies, None)
    row.response, row.reasoning, row.finish_reason = whole.response, whole.reasoning, whole.finish_reason


def first_served_models(index: pl.DataFrame) -> dict[str, str]:
    """For each model, the name that the server gave in its earliest result."""
    named = index.lazy().filter(pl.col("status") == OK, pl.col("served_model") != "")
    earliest = pl.col("served_model").get(pl.col("finished_at").arg_min())
    return dict(named.group_by("model").agg(earliest).collect().iter_rows())


def _calls(row: Row) -> Iterator[tuple[Request, Reply]]:
    if row.turns:
        return exchanges(turns_of(row.turns))
    finish, tokens = row.finish_reason or "stop", (row.input_tokens, row.output_tokens)
    return iter([(Request.of(row.prompt or ""), Reply(row.response or "", row.reasoning, finish, *tokens))])
