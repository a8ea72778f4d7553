"""Google's generateContent."""

from collections.abc import Iterator

from providers.messages import FINISH_LENGTH, Message, Reply, Request, Tool, ToolCall
from providers.simulator.generation import ModelCall, count_tokens
from providers.simulator.protocols.base import PLACEHOLDER, ErrorInfo, Json, ServerProtocol, text_of
from providers.wire_json import as_object, encode

_FINISH_REASONS = {FINISH_LENGTH: "MAX_TOKENS", "tool_calls": "STOP"}
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
_SIGNATURE = "c2ltdWxhdGVk"


def _messages(body: Json) -> Iterator[Message]:
    if "systemInstruction" in body:
        yield Message("system", text_of(body["systemInstruction"]["parts"]))
    unanswered: list[ToolCall] = []
    for content in body["contents"]:
        calls, results = [], []
        for part in content["parts"]:
            if call := part.get("functionCall"):
                calls.append(
                    ToolCall(call.get("id", ""), call["name"], encode(call.get("args", {})).decode())
                )
            elif result := part.get("functionResponse"):
                output = result["response"].get("output")
                text = output if isinstance(output, str) else encode(result["response"]).decode()
                results.append(Message("tool", text, answers=unanswered.pop(0)))
        unanswered += calls
        yield from results
        if (text := text_of(content["parts"])) or not results:
            yield Message("assistant" if content.get("role") == "model" else "user", text, tuple(calls))


def _tool(declared: Json) -> Tool:
    # Google's API takes either spelling of a field, and its own package sends this one in snake case.
    names = ("parametersJsonSchema", "parameters_json_schema", "parameters")
    parameters: Json = next((declared[name] for name in names if name in declared), {})
    return Tool(declared["name"], declared.get("description", ""), parameters)


def _call_parts(reply: Reply) -> list[Json]:
    parts: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": as_object(call.arguments)}}
        for call in reply.tool_calls
    ]
    if parts:
        parts[0]["thoughtSignature"] = _SIGNATURE
    return parts


def _response(call: ModelCall, parts: list[Json]) -> Json:
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0}],
        "modelVersion": call.model,
    }


def _last_response(call: ModelCall, reply: Reply, parts: list[Json]) -> Json:
    response = _response(call, parts)
    reason = _FINISH_REASONS.get(reply.finish_reason, reply.finish_reason.upper())
    response["candidates"][0]["finishReason"] = reason
    thoughts, output = count_tokens(reply.reasoning or ""), reply.output_tokens or 0
    response["usageMetadata"] = {
        "promptTokenCount": reply.input_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": output - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": (reply.input_tokens or 0) + output,
    }
    return response


class GeminiServer(ServerProtocol):
    def read(self, body: Json, target: str) -> ModelCall:
        model, _, method = target.rpartition(":")
        config = body.get("generationConfig", {})
        tools = tuple(_tool(each) for tool in body.get("tools", ()) for each in tool["functionDeclarations"])
        schema = config.get("responseJsonSchema") or config.get("responseSchema")
        return ModelCall(
            model=model,
            request=Request(tuple(_messages(body)), tools, schema),
            stream=method == "streamGenerateContent",
            max_tokens=config.get("maxOutputTokens"),
            temperature=config.get("temperature") or 0,
            stop=config.get("stopSequences") or [],
        )

    def whole(self, call: ModelCall, reply: Reply) -> Json:
        parts: list[Json] = [{"text": reply.reasoning, "thought": True}, {"text": reply.text}]
        return _last_response(call, reply, [part for part in parts if part["text"]] + _call_parts(reply))

    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        yield from self.events(
            _response(call, [{"text": PLACEHOLDER, "thought": True}]), reply.reasoning, size
        )
        yield from self.events(_response(call, [{"text": PLACEHOLDER}]), reply.text, size)

    def final_events(self, call: ModelCall, reply: Reply) -> bytes:
        return self.event(_last_response(call, reply, _call_parts(reply) or [{"text": ""}]))

    def error(self, info: ErrorInfo) -> Json:
        status = _STATUSES.get(info.status, "INTERNAL")
        return {"error": {"code": info.status, "message": info.message, "status": status}}
