"""Anthropic's Messages API."""

from collections import defaultdict
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from providers.endpoint import Decoding, Endpoint
from providers.finishes import BROKE_SCHEMA, SYNONYMS
from providers.messages import Message, Reply, Request, ToolCall
from providers.protocols.base import (
    Assembler,
    Protocol,
    ReportedError,
    Turn,
    system_text,
    turns,
    without_none,
)
from providers.wire_json import MalformedReply, as_object, decode, encode


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None


class _StopDetails(Struct, gc=False):
    category: str | None = None
    explanation: str | None = None


class _Message(Struct):
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage | None = None
    stop_sequence: str | None = None
    stop_details: _StopDetails | None = None
    error: Any = None


class _Delta(Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_sequence: str | None = None
    stop_details: _StopDetails | None = None


class _Event(Struct, gc=False):
    index: int = 0
    delta: _Delta | None = None
    content_block: dict[str, Any] | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    error: Any = None


def _reply(message: _Message, arguments: dict[str, str]) -> Reply:
    """`arguments` holds, by call id, the text of those that were streamed."""
    blocks, usage, reason = message.content or [], message.usage or _Usage(), message.stop_reason or ""
    calls = tuple(
        ToolCall(block["id"], block["name"], arguments.get(block["id"]) or encode(block["input"]).decode())
        for block in blocks
        # Anthropic says not to run a call that broke its schema.
        if block.get("type") == "tool_use" and reason != BROKE_SCHEMA
    )
    details = message.stop_details or _StopDetails()
    cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Reply(
        text="".join(block.get("text") or "" for block in blocks),
        reasoning="".join(block.get("thinking") or "" for block in blocks) or None,
        finish_reason=SYNONYMS.get(reason, reason),
        input_tokens=None if usage.input_tokens is None else usage.input_tokens + cached + written,
        output_tokens=usage.output_tokens,
        tool_calls=calls,
        native=blocks if calls else None,
        served_model=message.model,
        cached_tokens=cached,
        cache_write_tokens=written,
        finish_detail=": ".join(filter(None, (details.category, details.explanation))) or None,
        matched_stop=message.stop_sequence or (None if reason == "stop_sequence" else ""),
    )


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._model: str | None = None
        self._end = _Delta()
        self._usage = _Usage()
        self._blocks: dict[int, dict[str, Any]] = {}
        self._deltas: defaultdict[int, list[_Delta]] = defaultdict(list)

    def feed(self, events: bytes) -> str:
        added = []
        for event in decode(events, list[_Event]):
            if delta := event.delta:
                self._deltas[event.index].append(delta)
                added.append(delta.text or delta.thinking or "")
                if delta.stop_reason:
                    self._end = delta
                if event.usage:
                    self._usage = replace(self._usage, **without_none(**asdict(event.usage)))
            elif event.content_block is not None:
                self._blocks[event.index] = event.content_block
            elif event.message:
                self._model = event.message.model
                # Its output count is a placeholder until the last delta.
                self._usage = replace(event.message.usage or _Usage(), output_tokens=None)
            elif event.error:
                raise ReportedError(event.error, self.reply())
        return "".join(added)

    def reply(self) -> Reply:
        blocks, arguments = [], {}
        for index in sorted(self._blocks.keys() | self._deltas.keys()):
            block, deltas = dict(self._blocks.get(index, {})), self._deltas[index]
            for field in ("text", "thinking", "signature"):
                if added := "".join([getattr(delta, field) or "" for delta in deltas]):
                    block[field] = (block.get(field) or "") + added
            if written := "".join([delta.partial_json or "" for delta in deltas]):
                arguments[block["id"]] = written
                block["input"] = as_object(written)
            blocks.append(block)
        end = self._end
        message = _Message(
            blocks, end.stop_reason, self._model, self._usage, end.stop_sequence, end.stop_details
        )
        return _reply(message, arguments)


def _content(message: Message) -> Any:
    if message.native is not None:
        return message.native
    if not message.tool_calls:
        return message.content
    text = [{"type": "text", "text": message.content}] if message.content else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}
        for call in message.tool_calls
    ]


def _wire_turn(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, Message):
        return {"role": turn.role, "content": _content(turn)}
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": result} for call, result in turn]
    return {"role": "user", "content": results}


class Anthropic(Protocol):
    route = "messages"
    assembler = _Assembler
    effort_field = ("output_config", "effort")
    key_header = "x-api-key"
    headers: ClassVar[dict[str, str]] = {"anthropic-version": "2023-06-01"}

    def body(self, endpoint: Endpoint, request: Request, decoding: Decoding) -> dict[str, Any]:
        body = without_none(
            model=endpoint.model,
            max_tokens=decoding.max_tokens,
            system=system_text(request) or None,
            messages=[_wire_turn(turn) for turn in turns(request)],
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            stop_sequences=decoding.stop or None,
            stream=endpoint.stream or None,
        )
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        if request.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def parse(self, body: bytes) -> Reply:
        message = decode(body, _Message)
        if message.error:
            raise ReportedError(message.error)
        if not message.stop_reason:
            raise MalformedReply.lacking("stop reason", body)
        return _reply(message, {})
