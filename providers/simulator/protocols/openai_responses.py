"""OpenAI's Responses API, as a server that stores nothing speaks it."""

import base64
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from providers.messages import FINISH_LENGTH, Message, Reply, Request, Tool, ToolCall
from providers.simulator.generation import ModelCall, count_tokens
from providers.simulator.protocols.base import ErrorInfo, Json, ServerProtocol, text_of
from providers.simulator.protocols.openai import Chat
from providers.wire_json import encode

# OpenAI refuses these, where a client sends them as it would for chat completions.
_CHAT_FIELDS = ("messages", "max_tokens", "max_completion_tokens", "seed", "stop", "response_format")
_INCOMPLETE = {FINISH_LENGTH: "max_output_tokens", "content_filter": "content_filter", "abort": "abort"}


def _encrypted(reasoning: str) -> str:
    return base64.b64encode(encode(reasoning)).decode()


def _messages(body: Json) -> list[Message]:
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    items = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
    made: dict[str, ToolCall] = {}
    for item in items:
        kind = item.get("type", "message")
        if kind == "reasoning":
            if item["encrypted_content"] != _encrypted(text_of(item["summary"])):
                raise ValueError("a reasoning item was changed")
            if item is items[-1]:
                raise ValueError("a reasoning item lacks the item that follows it")
        elif kind == "function_call":
            call = made[item["call_id"]] = ToolCall(item["call_id"], item["name"], item["arguments"])
            turn = messages.pop() if messages[-1].role == "assistant" else Message("assistant", "")
            messages.append(replace(turn, tool_calls=(*turn.tool_calls, call)))
        elif kind == "function_call_output":
            messages.append(Message("tool", text_of(item["output"]), answers=made[item["call_id"]]))
        else:
            role: Any = "system" if item["role"] == "developer" else item["role"]
            messages.append(Message(role, text_of(item["content"])))
    return messages


def _items(reply: Reply) -> Iterator[Json]:
    if reply.reasoning:
        yield {
            "type": "reasoning",
            "id": "rs_sim",
            "summary": [{"type": "summary_text", "text": reply.reasoning}],
            "encrypted_content": _encrypted(reply.reasoning),
        }
    if reply.text:
        yield {
            "type": "message",
            "id": "msg_sim",
            "role": "assistant",
            "status": "incomplete" if reply.finish_reason in _INCOMPLETE else "completed",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        }
    for at, call in enumerate(reply.tool_calls):
        yield {
            "type": "function_call",
            "id": f"fc_sim{at}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }


def _begun(call: ModelCall) -> Json:
    return {
        "id": "resp_sim",
        "object": "response",
        "created_at": 0,
        "model": call.model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }


def _item_events(item: Json, size: int) -> Iterator[tuple[str, Json]]:
    """The type and the own fields of each event that streams one item."""

    def pieces(kind: str, field: str, text: str, place: Json) -> Iterator[tuple[str, Json]]:
        for at in range(0, len(text), size):
            yield f"{kind}.delta", place | {"delta": text[at : at + size]}
        yield f"{kind}.done", place | {field: text}

    place = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from pieces("function_call_arguments", "arguments", item["arguments"], place)
    elif item["type"] == "reasoning":
        part, place = item["summary"][0], place | {"summary_index": 0}
        yield "output_item.added", {"item": item | {"summary": [], "encrypted_content": "unfinished"}}
        yield "reasoning_summary_part.added", place | {"part": part | {"text": ""}}
        yield from pieces("reasoning_summary_text", "text", part["text"], place)
        yield "reasoning_summary_part.done", place | {"part": part}
    else:
        part, place = item["content"][0], place | {"content_index": 0}
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield from pieces("output_text", "text", part["text"], place | {"logprobs": []})
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


class Responses(ServerProtocol):
    limit_headers = Chat.limit_headers

    def read(self, body: Json, target: str) -> ModelCall:
        if unknown := [name for name in _CHAT_FIELDS if name in body]:
            raise ValueError(f"unknown parameter {unknown[0]}")
        tools = tuple(
            Tool(tool["name"], tool.get("description", ""), tool.get("parameters", {}))
            for tool in body.get("tools") or ()
        )
        schema = (body.get("text") or {}).get("format", {}).get("schema")
        return ModelCall(
            model=body["model"],
            request=Request(tuple(_messages(body)), tools, schema),
            stream=bool(body.get("stream")),
            max_tokens=body.get("max_output_tokens"),
            temperature=body.get("temperature") or 0,
            stop=[],
        )

    def whole(self, call: ModelCall, reply: Reply) -> Json:
        reason = _INCOMPLETE.get(reply.finish_reason)
        usage = {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {
                "cached_tokens": reply.cached_tokens,
                "cache_write_tokens": reply.cache_write_tokens,
            },
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": count_tokens(reply.reasoning or "")},
            "total_tokens": (reply.input_tokens or 0) + (reply.output_tokens or 0),
        }
        return _begun(call) | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": list(_items(reply)),
            "usage": usage,
        }

    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        numbers = count(1)
        yield self.event({"type": "response.created", "sequence_number": 0, "response": _begun(call)})
        for index, item in enumerate(_items(reply)):
            for kind, fields in _item_events(item, size):
                header = {"type": f"response.{kind}", "sequence_number": next(numbers), "output_index": index}
                yield self.event(header | fields)

    def final_events(self, call: ModelCall, reply: Reply) -> bytes:
        response = self.whole(call, reply)
        # Any number above that of every earlier event will do.
        number = len(encode(response))
        kind = f"response.{response['status']}"
        return self.event({"type": kind, "sequence_number": number, "response": response})

    def error(self, info: ErrorInfo) -> Json:
        return Chat().error(info)

    def event(self, payload: Json) -> bytes:
        if error := payload.get("error"):
            payload = error | {"type": "error", "sequence_number": 0}  # in a stream, an error is flat
        return f"event: {payload['type']}\n".encode() + super().event(payload)
