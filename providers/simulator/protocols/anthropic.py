"""Anthropic's Messages API."""

import zlib
from collections.abc import Iterator

from providers.messages import FINISH_LENGTH, Message, Reply, Request, Tool, ToolCall
from providers.simulator.generation import ModelCall
from providers.simulator.protocols.base import PLACEHOLDER, ErrorInfo, Json, ServerProtocol, text_of
from providers.wire_json import as_object, encode

_STOP_REASONS = {"stop": "end_turn", FINISH_LENGTH: "max_tokens", "tool_calls": "tool_use"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


def _signature(thinking: str) -> str:
    return f"sim{zlib.crc32(encode(thinking)):08x}"


def _messages(body: Json) -> Iterator[Message]:
    if body.get("system"):
        yield Message("system", text_of(body["system"]))
    made: dict[str, ToolCall] = {}
    for turn in body["messages"]:
        calls, results = [], []
        for block in () if isinstance(turn["content"], str) else turn["content"]:
            if block["type"] == "tool_use":
                made[block["id"]] = ToolCall(block["id"], block["name"], encode(block["input"]).decode())
                calls.append(made[block["id"]])
            elif block["type"] == "tool_result":
                results.append(
                    Message("tool", text_of(block.get("content")), answers=made[block["tool_use_id"]])
                )
            elif block["type"] == "thinking" and block["signature"] != _signature(block["thinking"]):
                raise ValueError("a thinking block was changed")
        yield from results
        if (text := text_of(turn["content"])) or not results:
            yield Message(turn["role"], text, tuple(calls))


def _blocks(reply: Reply) -> Iterator[Json]:
    if reply.reasoning:
        yield {"type": "thinking", "thinking": reply.reasoning, "signature": _signature(reply.reasoning)}
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for call in reply.tool_calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": as_object(call.arguments)}


def _stop(reply: Reply) -> Json:
    if reply.matched_stop and reply.finish_reason == "stop":
        return {"stop_reason": "stop_sequence", "stop_sequence": reply.matched_stop}
    return {"stop_reason": _STOP_REASONS.get(reply.finish_reason, reply.finish_reason), "stop_sequence": None}


class AnthropicServer(ServerProtocol):
    limit_headers = ("anthropic-ratelimit-requests-limit", "anthropic-ratelimit-tokens-limit")

    def read(self, body: Json, target: str) -> ModelCall:
        tools = tuple(
            Tool(t["name"], t.get("description", ""), t["input_schema"]) for t in body.get("tools", ())
        )
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return ModelCall(
            model=body["model"],
            request=Request(tuple(_messages(body)), tools, schema),
            stream=bool(body.get("stream")),
            max_tokens=body["max_tokens"],
            temperature=body.get("temperature") or 0,
            stop=body.get("stop_sequences") or [],
        )

    def _message(self, call: ModelCall, reply: Reply) -> Json:
        return {
            "id": "msg_sim",
            "type": "message",
            "role": "assistant",
            "model": call.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {
                "input_tokens": (reply.input_tokens or 0) - reply.cached_tokens - reply.cache_write_tokens,
                "cache_read_input_tokens": reply.cached_tokens,
                "cache_creation_input_tokens": reply.cache_write_tokens,
                "output_tokens": 1,
            },
        }

    def whole(self, call: ModelCall, reply: Reply) -> Json:
        message = self._message(call, reply) | _stop(reply)
        message["content"] = list(_blocks(reply))
        message["usage"]["output_tokens"] = reply.output_tokens
        return message

    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        yield self.event({"type": "message_start", "message": self._message(call, reply)})
        yield self.event({"type": "ping"})
        for index, block in enumerate(_blocks(reply)):
            yield from self._block_events(index, block, size)

    def _block_events(self, index: int, block: Json, size: int) -> Iterator[bytes]:
        def delta(kind: str, field: str) -> Json:
            return {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, field: PLACEHOLDER},
            }

        texts: list[str] = [field for field in ("text", "thinking", "signature") if field in block]
        empty: Json = block | dict.fromkeys(texts, "") if texts else block | {"input": {}}
        yield self.event({"type": "content_block_start", "index": index, "content_block": empty})
        for field in texts:
            piece = len(block[field]) if field == "signature" else size
            yield from self.events(delta(f"{field}_delta", field), block[field], piece)
        if "input" in block:
            yield from self.events(
                delta("input_json_delta", "partial_json"), encode(block["input"]).decode(), size
            )
        yield self.event({"type": "content_block_stop", "index": index})

    def final_events(self, call: ModelCall, reply: Reply) -> bytes:
        last = {
            "type": "message_delta",
            "delta": _stop(reply),
            "usage": {"output_tokens": reply.output_tokens},
        }
        return self.event(last) + self.event({"type": "message_stop"})

    def error(self, info: ErrorInfo) -> Json:
        kind = _ERROR_TYPES.get(info.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": info.message}}

    def event(self, payload: Json) -> bytes:
        return f"event: {payload['type']}\n".encode() + super().event(payload)
