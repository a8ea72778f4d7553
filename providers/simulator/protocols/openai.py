"""OpenAI's chat and raw completions, with reasoning where vLLM and DeepSeek put it."""

from collections.abc import Iterator
from typing import Any

from providers.messages import Message, Reply, Request, Tool, ToolCall
from providers.simulator.generation import ModelCall, count_tokens
from providers.simulator.protocols.base import PLACEHOLDER, ErrorInfo, Json, ServerProtocol, text_of


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": (reply.input_tokens or 0) + (reply.output_tokens or 0),
        "prompt_tokens_details": {
            "cached_tokens": reply.cached_tokens,
            "cache_write_tokens": reply.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": count_tokens(reply.reasoning or "")},
    }


def _wire_call(call: ToolCall, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


class Chat(ServerProtocol):
    limit_headers = ("x-ratelimit-limit-requests", "x-ratelimit-limit-tokens")
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def read(self, body: Json, target: str) -> ModelCall:
        stop = body.get("stop") or []
        return ModelCall(
            model=body["model"],
            request=self.request(body),
            stream=bool(body.get("stream")),
            max_tokens=body.get("max_completion_tokens", body.get("max_tokens")),
            temperature=body.get("temperature") or 0,
            stop=[stop] if isinstance(stop, str) else stop,
            stream_usage=bool((body.get("stream_options") or {}).get("include_usage")),
        )

    def request(self, body: Json) -> Request:
        messages: list[Message] = []
        made: dict[str, ToolCall] = {}
        for wire in body["messages"]:
            calls = tuple(
                ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in wire.get("tool_calls") or ()
            )
            made.update((call.id, call) for call in calls)
            role: Any = "system" if wire["role"] == "developer" else wire["role"]
            answers = made[wire["tool_call_id"]] if role == "tool" else None
            messages.append(Message(role, text_of(wire.get("content")), calls, answers))
        functions = (tool["function"] for tool in body.get("tools") or ())
        tools = tuple(Tool(f["name"], f.get("description", ""), f.get("parameters", {})) for f in functions)
        schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        return Request(tuple(messages), tools, schema)

    def envelope(self, call: ModelCall, choice: Json | None) -> Json:
        return {
            "id": "sim",
            "object": self.chunk_object if call.stream else self.whole_object,
            "created": 0,
            "model": call.model,
            "choices": [] if choice is None else [{"index": 0, "finish_reason": None, **choice}],
        }

    def answer(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            message["tool_calls"] = [_wire_call(call, call.arguments) for call in reply.tool_calls]
        return {"message": message}

    def empty_delta(self) -> Json:
        return {"delta": {}}

    def whole(self, call: ModelCall, reply: Reply) -> Json:
        choice = self.answer(reply) | {"finish_reason": reply.finish_reason}
        return self.envelope(call, choice) | {"usage": _usage(reply)}

    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        def chunk(**delta: object) -> Json:
            return self.envelope(call, {"delta": delta})

        yield self.event(chunk(role="assistant", content=""))
        yield from self.events(chunk(reasoning_content=PLACEHOLDER), reply.reasoning, size)
        yield from self.events(chunk(content=PLACEHOLDER), reply.text, size)
        for index, made in enumerate(reply.tool_calls):
            yield self.event(chunk(tool_calls=[{"index": index, **_wire_call(made, "")}]))
            fragment = {"index": index, "function": {"arguments": PLACEHOLDER}}
            yield from self.events(chunk(tool_calls=[fragment]), made.arguments, size)

    def final_events(self, call: ModelCall, reply: Reply) -> bytes:
        finish = self.event(self.envelope(call, self.empty_delta() | {"finish_reason": reply.finish_reason}))
        usage = self.event(self.envelope(call, None) | {"usage": _usage(reply)}) if call.stream_usage else b""
        return finish + usage + b"data: [DONE]\n\n"

    def error(self, info: ErrorInfo) -> Json:
        kind = {429: "rate_limit_error", 500: "server_error"}.get(info.status, "invalid_request_error")
        return {"error": {"message": info.message, "type": kind, "param": None, "code": info.code}}


class Completions(Chat):
    whole_object = chunk_object = "text_completion"

    def request(self, body: Json) -> Request:
        if not isinstance(body["prompt"], str):
            raise ValueError("the prompt must be one string")
        return Request.of(body["prompt"])

    def answer(self, reply: Reply) -> Json:
        """With no chat template there is no reasoning parser, so reasoning stays inline."""
        if not reply.reasoning:
            return {"text": reply.text}
        return {"text": f"<think>{reply.reasoning}" + (f"</think>{reply.text}" if reply.text else "")}

    def empty_delta(self) -> Json:
        return {"text": ""}

    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        yield from self.events(self.envelope(call, {"text": PLACEHOLDER}), self.answer(reply)["text"], size)
