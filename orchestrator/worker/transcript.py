"""Adds up a conversation's calls for its row. It keeps only the new text of each."""

from typing import Any

from msgspec.structs import replace

from orchestrator.store.calls import StoredCall
from orchestrator.store.rows import Row, to_json
from providers.messages import Message, Reply, Request
from suites.turns import SentMessage, Turn


class Transcript:
    def __init__(self) -> None:
        self.calls = 0
        self.last_reply: Reply | None = None
        self.cost_usd: float | None = 0.0
        self._input_tokens: int | None = 0
        self._output_tokens: int | None = 0
        self._latency = 0.0
        self._turns: list[Turn] = []
        # The first turn is put into JSON only when it proves not to be a plain question and answer.
        self._first: tuple[Request, int, Reply] | None = None
        self._before = Request(())
        self._said: tuple[Message, ...] = ()

    def add(self, request: Request, cap: int, call: StoredCall) -> None:
        reply = self.last_reply = call.reply
        self.calls += 1
        self.cost_usd = _plus(self.cost_usd, call.cost_usd)
        self._input_tokens = _plus(self._input_tokens, reply.input_tokens)
        self._output_tokens = _plus(self._output_tokens, reply.output_tokens)
        self._latency += call.latency_s
        if self.calls == len(request.messages) == 1 and not request.tools and not request.schema:
            self._first = request, cap, reply
        else:
            self._add_first()
            self._add_turn(request, cap, reply)

    def fill_in(self, row: Row) -> None:
        row.calls = self.calls
        if (reply := self.last_reply) is None:
            return
        row.latency_s, row.cost_usd = self._latency, self.cost_usd
        row.served_model, row.fingerprint = reply.served_model, reply.fingerprint
        row.input_tokens, row.output_tokens = self._input_tokens, self._output_tokens
        if reply.text != row.response:
            self._add_first()
        if self._turns:
            row.turns = to_json(self._turns)

    def _add_first(self) -> None:
        if self._first:
            self._add_turn(*self._first)
            self._first = None

    def _add_turn(self, request: Request, cap: int, reply: Reply) -> None:
        kept = 0
        for old, new in zip(self._said, request.messages, strict=False):
            if old is not new and SentMessage.of(old) != SentMessage.of(new):
                break
            kept += 1
        turn = Turn(
            kept,
            tuple(map(SentMessage.of, request.messages[kept:])),
            cap,
            reply.text,
            reply.reasoning,
            tuple(reply.tool_calls),
            reply.finish_reason,
            reply.input_tokens,
            reply.output_tokens,
        )
        if (request.tools, request.schema) != (self._before.tools, self._before.schema):
            turn = replace(turn, tools=request.tools, schema=request.schema)
        self._turns.append(turn)
        self._said, self._before = (*request.messages, reply.as_message()), request


def _plus(total: Any, more: float | None) -> Any:
    return None if total is None or more is None else total + more
