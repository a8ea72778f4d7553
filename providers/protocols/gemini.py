"""Google's generateContent."""

from typing import Any

from msgspec import Struct

from providers.endpoint import Decoding, Endpoint
from providers.messages import FINISH_LENGTH, Message, Reply, Request, ToolCall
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

_FINISHES = {"MAX_TOKENS": FINISH_LENGTH, "FINISH_REASON_UNSPECIFIED": ""}
# Marks an id that we made up for a call, which must not be sent back.
_OWN_ID = "unnamed_"


class _Content(Struct, gc=False):
    parts: list[dict[str, Any]] | None = None


class _Candidate(Struct, gc=False, rename="camel"):
    index: int | None = None
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None


class _Usage(Struct, gc=False, rename="camel"):
    prompt_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None
    cached_content_token_count: int | None = None


class _Feedback(Struct, gc=False, rename="camel"):
    block_reason: str | None = None


class _Response(Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: _Feedback | None = None
    model_version: str | None = None
    error: Any = None


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._parts: list[dict[str, Any]] = []
        self._usage = _Usage()
        self._finish = ""
        self._model: str | None = None
        self._detail: str | None = None
        self._token: str | None = None

    def feed(self, events: bytes) -> str:
        start = len(self._parts)
        self.add(decode(events, list[_Response]))
        return "".join([part.get("text") or "" for part in self._parts[start:]])

    def add(self, responses: list[_Response]) -> None:
        for response in responses:
            if response.error:
                raise ReportedError(response.error, self.reply())
            if response.prompt_feedback and (reason := response.prompt_feedback.block_reason):
                raise ReportedError({"code": 400, "message": f"the prompt was blocked ({reason})"})
            for candidate in response.candidates or ():
                if not candidate.index:
                    self._parts += (candidate.content and candidate.content.parts) or ()
                    self._finish = candidate.finish_reason or self._finish
                    self._detail = candidate.finish_message or self._detail
                    self._token = candidate.continuation_token or self._token
            self._usage = response.usage_metadata or self._usage
            self._model = response.model_version or self._model

    def reply(self) -> Reply:
        parts, usage = self._parts, self._usage
        wire_calls = [part["functionCall"] for part in parts if "functionCall" in part]
        calls = tuple(
            ToolCall(
                call.get("id") or f"{_OWN_ID}{at}", call["name"], encode(call.get("args") or {}).decode()
            )
            for at, call in enumerate(wire_calls)
        )
        finish = _FINISHES.get(self._finish, self._finish.lower())
        outputs = [n for n in (usage.candidates_token_count, usage.thoughts_token_count) if n is not None]
        token = self._token if finish == "continuation" else None
        return Reply(
            text="".join([part.get("text") or "" for part in parts if not part.get("thought")]),
            reasoning="".join([part.get("text") or "" for part in parts if part.get("thought")]) or None,
            finish_reason="tool_calls" if calls and finish == "stop" else finish,
            input_tokens=usage.prompt_token_count,
            output_tokens=sum(outputs) if outputs else None,
            tool_calls=calls,
            native=[part for part in parts if part != {"text": ""}] if calls or token else None,
            served_model=self._model,
            cached_tokens=usage.cached_content_token_count or 0,
            finish_detail=self._detail,
            continuation=token,
        )


def _named(call: ToolCall) -> dict[str, Any]:
    return without_none(id=None if call.id.startswith(_OWN_ID) else call.id, name=call.name)


def _parts(message: Message) -> Any:
    if message.native is not None:
        return message.native
    calls = [
        {"functionCall": _named(call) | {"args": as_object(call.arguments)}} for call in message.tool_calls
    ]
    return [{"text": message.content}, *calls] if message.content or not calls else calls


def _wire_turn(turn: Turn) -> dict[str, Any]:
    if isinstance(turn, Message):
        return {"role": "model" if turn.role == "assistant" else "user", "parts": _parts(turn)}
    results = [{"functionResponse": _named(call) | {"response": {"output": result}}} for call, result in turn]
    return {"role": "user", "parts": results}


class Gemini(Protocol):
    assembler = _Assembler
    effort_field = ("generationConfig", "thinkingConfig", "thinkingLevel")
    key_header = "x-goog-api-key"

    def path(self, endpoint: Endpoint) -> str:
        name = endpoint.model if "/" in endpoint.model else f"models/{endpoint.model}"
        return f"{name}:{'streamGenerateContent' if endpoint.stream else 'generateContent'}"

    def query(self, endpoint: Endpoint) -> dict[str, str]:
        return {"alt": "sse"} if endpoint.stream else {}

    def body(self, endpoint: Endpoint, request: Request, decoding: Decoding) -> dict[str, Any]:
        config = without_none(
            maxOutputTokens=decoding.max_tokens,
            temperature=decoding.temperature,
            topP=decoding.top_p,
            seed=decoding.seed,
            stopSequences=decoding.stop or None,
        )
        if request.schema is not None:
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        contents = [_wire_turn(turn) for turn in turns(request)]
        body: dict[str, Any] = {"contents": contents, "generationConfig": config}
        if system := system_text(request):
            body["systemInstruction"] = {"role": "user", "parts": [{"text": system}]}
        if request.tools:
            declarations = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
        return body

    def parse(self, body: bytes) -> Reply:
        assembler = _Assembler()
        # An error, or a stream from a gateway that dropped alt=sse, comes as a list.
        assembler.add(
            decode(body, list[_Response]) if body.lstrip().startswith(b"[") else [decode(body, _Response)]
        )
        reply = assembler.reply()
        if not reply.finish_reason:
            if reply.input_tokens is None or reply.text:
                raise MalformedReply.lacking("finish reason", body)
            reply.finish_reason, reply.finish_detail = "error", "the server counted tokens and gave no text"
        return reply
