"""OpenAI's Responses API. Nothing is stored on the server, so each request carries the whole conversation."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from providers.endpoint import Decoding, Endpoint
from providers.finishes import DECLINED, SYNONYMS
from providers.messages import Message, Reply, Request, ToolCall
from providers.protocols.base import Assembler, Protocol, ReportedError, system_text, without_none
from providers.wire_json import MalformedReply, decode, encode

Item = dict[str, Any]

_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed"})
_TEXT_EVENTS = frozenset({"response.output_text.delta", "response.refusal.delta"})
_REASONING_EVENTS = frozenset({"response.reasoning_text.delta", "response.reasoning_summary_text.delta"})
_ENDED = frozenset({"completed", "incomplete", "cancelled"})


class _InputDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None


class _Incomplete(Struct, gc=False):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[Item] | None = None
    usage: _Usage | None = None
    model: str | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: Item | None = None
    response: _Response | None = None
    # OpenAI's error event is flat, and other servers nest theirs.
    code: Any = None
    message: Any = None
    error: Any = None


def _reported(error: Any, so_far: Reply) -> ReportedError:
    """These errors have a code and no status. A prompt that was refused would be refused again."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if code == "invalid_prompt" or "policy" in code:
        error = error | {"type": "invalid_request_error"}
    return ReportedError(error, so_far)


def _texts(parts: list[Item] | str | None) -> list[str]:
    if isinstance(parts, str):
        return [parts]
    return [part.get("text") or part.get("refusal") or "" for part in parts or ()]


def _text_and_reasoning(items: list[Item]) -> tuple[str, str]:
    has_answer = any(item.get("phase") == "final_answer" for item in items)
    said: list[str] = []
    thought: list[str] = []
    for item in items:
        if item.get("type") == "reasoning":
            thought += _texts(item.get("content") or item.get("summary"))
        elif item.get("type") == "message":
            # Remarks made on the way to an answer are not part of it.
            is_remark = has_answer and item.get("phase") == "commentary"
            (thought if is_remark else said).append("".join(_texts(item.get("content"))))
    return "\n\n".join(filter(None, said)), "\n\n".join(filter(None, thought))


def _calls(items: list[Item]) -> Iterator[ToolCall]:
    for item in items:
        if item.get("type") == "function_call":
            written = item.get("arguments") or ""
            arguments = written if isinstance(written, str) else encode(written).decode()
            yield ToolCall(item["call_id"], item["name"], arguments)


def _to_replay(items: list[Item]) -> list[Item] | None:
    """The items to send back in the next turn, or None where the text alone says as much."""
    kept = list(items)
    # The server refuses reasoning that nothing follows, which is what the output cap can leave.
    while kept and kept[-1].get("type") == "reasoning":
        kept.pop()
    reasoning = [item for item in kept if item.get("type") == "reasoning"]
    if not all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        # Such an item only points to what the server did not store, and so do the ids of those after it.
        others = (item for item in kept if item.get("type") != "reasoning")
        kept = [{key: value for key, value in item.items() if key != "id"} for item in others]
    return kept if any(item.get("type") != "message" or item.get("phase") for item in kept) else None


def _finish(response: _Response, items: list[Item]) -> str:
    if response.status != "completed":
        reason = (response.incomplete_details or _Incomplete()).reason or response.status or ""
        return SYNONYMS.get(reason, reason)
    parts = (part for item in items if isinstance(item.get("content"), list) for part in item["content"])
    if any(part.get("type") == "refusal" for part in parts):
        return DECLINED
    return "tool_calls" if any(item.get("type") == "function_call" for item in items) else "stop"


def _reply(response: _Response, items: list[Item]) -> Reply:
    usage = response.usage or _Usage()
    cache = usage.input_tokens_details or _InputDetails()
    text, reasoning = _text_and_reasoning(items)
    reply = Reply(
        text=text,
        reasoning=reasoning or None,
        finish_reason=_finish(response, items),
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        tool_calls=tuple(_calls(items)),
        native=_to_replay(items),
        served_model=response.model,
        cached_tokens=cache.cached_tokens or 0,
        cache_write_tokens=cache.cache_write_tokens or 0,
    )
    if response.error or response.status == "failed":
        reply.finish_reason = "error"
        raise _reported(response.error or "the response failed, and gives no cause", reply)
    return reply


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._model: str | None = None
        self._last: _Response | None = None
        self._items: list[Item] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []

    def feed(self, events: bytes) -> str:
        text_from, reasoning_from = len(self._text), len(self._reasoning)
        for event in decode(events, list[_Event]):
            if event.type in _TEXT_EVENTS:
                self._text.append(event.delta or "")
            elif event.type in _REASONING_EVENTS:
                self._reasoning.append(event.delta or "")
            elif event.type == "response.output_item.done" and event.item:
                self._items.append(event.item)
            elif event.response:
                self._model = event.response.model or self._model
                if event.type in _LAST_EVENTS:
                    self._last = event.response
                    self._last.status = self._last.status or event.type.removeprefix("response.")
            elif event.error or event.type == "error":
                raise _reported(event.error or {"code": event.code, "message": event.message}, self.reply())
        return "".join(self._reasoning[reasoning_from:] + self._text[text_from:])

    def reply(self) -> Reply:
        last = self._last
        # Some servers leave the items out of the last event, and a stream that we close has no such event.
        reply = _reply(last, last.output or self._items) if last else Reply("", finish_reason="")
        if not reply.text:
            reply.text = "".join(self._text)
        reply.reasoning = reply.reasoning or "".join(self._reasoning) or None
        reply.served_model = reply.served_model or self._model
        return reply


def _input_items(message: Message) -> list[Item]:
    if message.native is not None:
        return list(message.native)
    if message.answers:
        return [{"type": "function_call_output", "call_id": message.answers.id, "output": message.content}]
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    said = {"role": message.role, "content": message.content}
    return [said, *calls] if message.content or not calls else calls


class OpenAIResponses(Protocol):
    route = "responses"
    assembler = _Assembler
    effort_field = ("reasoning", "effort")
    carries_stop = False
    unreported_cap = "max_output_tokens"  # transformers serve and Ollama call such a reply completed

    def body(self, endpoint: Endpoint, request: Request, decoding: Decoding) -> dict[str, Any]:
        messages = (message for message in request.messages if message.role != "system")
        body = without_none(
            model=endpoint.model,
            instructions=system_text(request) or None,
            input=[item for message in messages for item in _input_items(message)],
            max_output_tokens=decoding.max_tokens,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            store=False,
            stream=endpoint.stream or None,
        )
        if request.tools:
            # Strict mode would make every optional parameter required, which no other protocol does.
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                    "strict": False,
                }
                for tool in request.tools
            ]
        if request.schema is not None:
            schema = {"type": "json_schema", "name": "reply", "strict": True, "schema": request.schema}
            body["text"] = {"format": schema}
        return body

    def parse(self, body: bytes) -> Reply:
        response = decode(body, _Response)
        if response.status is None and response.output is not None:
            response.status = "incomplete" if response.incomplete_details else "completed"
        reply = _reply(response, response.output or [])
        if response.status not in _ENDED:
            raise MalformedReply.lacking("finished response", body)
        return reply
