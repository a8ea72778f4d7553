"""Joins the parts of a reply that Gemini spreads over several requests."""

from dataclasses import replace

from providers.messages import FINISH_LENGTH, Reply
from providers.tokens import likely_tokens


def joined(before: Reply | None, part: Reply, cap: int) -> Reply:
    """The reply so far. It has a `continuation` only while it may go on, which is until it reaches `cap`."""
    reply = part if before is None else _sum(before, part)
    if not reply.continuation:
        return reply
    if not cap or not (part.output_tokens or part.text or part.reasoning):
        return replace(reply, continuation=None)  # nothing would end it
    if (reply.output_tokens or likely_tokens(reply.text + (reply.reasoning or ""))) >= cap:
        return replace(reply, finish_reason=FINISH_LENGTH, continuation=None)
    return reply


def _sum(before: Reply, part: Reply) -> Reply:
    calls = before.tool_calls + part.tool_calls
    native = [*(before.native or ()), *(part.native or ([{"text": part.text}] if part.text else ()))]
    return replace(
        part,
        text=before.text + part.text,
        reasoning=(before.reasoning or "") + (part.reasoning or "") or None,
        finish_reason="tool_calls" if calls and part.finish_reason == "stop" else part.finish_reason,
        input_tokens=_plus(before.input_tokens, part.input_tokens),
        output_tokens=_plus(before.output_tokens, part.output_tokens),
        tool_calls=calls,
        native=native if calls or part.continuation else None,
        served_model=part.served_model or before.served_model,
        cached_tokens=before.cached_tokens + part.cached_tokens,
        reread_tokens=before.reread_tokens + (part.input_tokens or 0),
    )


def _plus(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
