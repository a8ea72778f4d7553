"""OpenAI's chat completions, as the many servers that copy them speak them."""

from typing import Any, ClassVar

from msgspec import UNSET, Struct

from providers.endpoint import Decoding, Endpoint
from providers.finishes import DECLINED, SYNONYMS
from providers.messages import Message, Reply, Request, ToolCall
from providers.protocols.base import Assembler, Protocol, ReportedError, without_none
from providers.wire_json import MalformedReply, decode, encode

# The fields of a reasoning detail that a stream sends in fragments.
_DETAIL_TEXTS = ("text", "summary")


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None  # where Google's compatible endpoint puts a thought signature


class _Part(Struct, gc=False):
    """One entry of a `content` list. Mistral puts reasoning in `thinking`, and Databricks in `summary`."""

    type: str = "text"
    text: str | None = None
    refusal: str | None = None
    thinking: "str | list[_Part] | None" = None
    summary: "list[_Part] | None" = None


class _Delta(Struct, gc=False):
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct, gc=False):
    index: int | None = None
    message: _Delta | None = None
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    # The stop string that matched. After an end token, each is that token's number or null.
    stop_reason: Any = UNSET  # vLLM
    matched_stop: Any = UNSET  # SGLang
    error: Any = None


class _PromptDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek
    cached_tokens: int | None = None  # Together and Moonshot
    # Gateways that pass Anthropic's counts on.
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Groq(Struct, gc=False):
    usage: _Usage | None = None
    error: Any = None


class _Chunk(Struct, gc=False):
    """One event of a stream. A reply that is not streamed has the same shape."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    error: Any = None
    x_groq: _Groq | None = None
    message: Any = None  # SGLang sends an error as a top-level message and code
    code: Any = None


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._reply = Reply("", finish_reason="")
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_field = "reasoning"
        self._details: list[dict[str, Any]] = []
        self._fragments: list[_Call] = []
        self._refused = False

    def feed(self, events: bytes) -> str:
        text_from, reasoning_from = len(self._text), len(self._reasoning)
        self.add(decode(events, list[_Chunk]))
        return "".join(self._reasoning[reasoning_from:] + self._text[text_from:])

    def add(self, chunks: list[_Chunk]) -> None:
        for chunk in chunks:
            error = None
            for choice in chunk.choices or ():
                if choice.index:
                    continue
                error = choice.error
                if delta := choice.delta or choice.message:
                    if isinstance(delta.content, str):
                        self._text.append(delta.content)
                    elif delta.content:
                        self._add_parts(delta.content)
                    if delta.reasoning_content:
                        self._reasoning.append(delta.reasoning_content)
                        self._reasoning_field = "reasoning_content"
                    elif delta.reasoning:
                        self._reasoning.append(delta.reasoning)
                    if delta.tool_calls or delta.reasoning_details or delta.refusal:
                        self._add_calls_and_details(delta)
                elif choice.text:
                    self._text.append(choice.text)
                if choice.finish_reason:
                    self._finish(choice.finish_reason.lower(), choice)
            if error or chunk.error or chunk.usage or chunk.x_groq or not chunk.choices:
                self._add_usage_or_raise(chunk, error)
        self._add_names(chunks[0])
        self._add_names(chunks[-1])

    def _add_names(self, chunk: _Chunk) -> None:
        self._reply.served_model = chunk.model or self._reply.served_model
        self._reply.fingerprint = chunk.system_fingerprint or self._reply.fingerprint

    def _add_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            if part.type.startswith(("thinking", "reasoning")):
                thought = part.thinking or part.summary or part.text or ""
                self._reasoning += (
                    [thought] if isinstance(thought, str) else [each.text or "" for each in thought]
                )
                self._reasoning_field = "content"
            else:
                self._text.append(part.text or part.refusal or "")
                self._refused |= bool(part.refusal)

    def _finish(self, reason: str, choice: _Choice) -> None:
        # Some gateways follow the true reason with a "stop" of their own.
        if reason != "stop" or not self._reply.finish_reason:
            self._reply.finish_reason = SYNONYMS.get(reason, reason)
        for matched in (choice.stop_reason, choice.matched_stop):
            # Some gateways put Anthropic's word for the kind of ending in the same field.
            if matched is not UNSET and matched not in ("stop", "stop_sequence"):
                self._reply.matched_stop = self._reply.matched_stop or (
                    matched if isinstance(matched, str) else ""
                )

    def _add_usage_or_raise(self, chunk: _Chunk, choice_error: Any) -> None:
        groq = chunk.x_groq
        if usage := chunk.usage or (groq and groq.usage):
            self._add_usage(usage)
        if error := chunk.error or choice_error or (groq and groq.error):
            self._add_names(chunk)
            raise ReportedError(error, self.reply())
        if chunk.message and not chunk.choices:
            raise ReportedError({"message": chunk.message, "code": chunk.code}, self.reply())

    def _add_usage(self, usage: _Usage) -> None:
        reply, details = self._reply, usage.prompt_tokens_details or _PromptDetails()
        hits = usage.prompt_cache_hit_tokens or usage.cached_tokens or usage.cache_read_input_tokens
        reply.cached_tokens = details.cached_tokens or hits or 0
        reply.cache_write_tokens = details.cache_write_tokens or usage.cache_creation_input_tokens or 0
        reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
        if reply.input_tokens is None:
            return
        # Some gateways leave the cache's tokens out of the prompt's count.
        if (in_cache := reply.cached_tokens + reply.cache_write_tokens) > reply.input_tokens:
            reply.input_tokens += in_cache
        if usage.total_tokens:
            # A server that leaves reasoning out of the completion count still bills it in the total.
            reply.output_tokens = max(usage.completion_tokens or 0, usage.total_tokens - reply.input_tokens)

    def _add_calls_and_details(self, delta: _Delta) -> None:
        self._fragments += delta.tool_calls or ()
        if delta.refusal:
            self._text.append(delta.refusal)
            self._refused = True
        for detail in delta.reasoning_details or ():
            if not (delta.reasoning or delta.reasoning_content):
                self._reasoning += [detail[key] for key in _DETAIL_TEXTS if isinstance(detail.get(key), str)]
            self._details.append(detail)

    def reply(self) -> Reply:
        reply = self._reply
        reply.text = "".join(self._text)
        reply.reasoning = "".join(self._reasoning) or None
        if self._refused and reply.finish_reason == "stop":
            reply.finish_reason = DECLINED
        if self._fragments:
            if reply.finish_reason == "stop":
                reply.finish_reason = "tool_calls"
            calls = _joined_calls(self._fragments)
            reply.tool_calls = tuple(
                ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in calls
            )
            reply.native = {"role": "assistant", "content": reply.text, "tool_calls": calls}
            if self._details:
                reply.native["reasoning_details"] = _joined_details(self._details)
            elif reply.reasoning and self._reasoning_field == "content":
                thinking = {"type": "thinking", "thinking": [{"type": "text", "text": reply.reasoning}]}
                text = [{"type": "text", "text": reply.text}] if reply.text else []
                reply.native["content"] = [thinking, *text]
            elif reply.reasoning:
                reply.native[self._reasoning_field] = reply.reasoning
        return reply


def _joined_calls(fragments: list[_Call]) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    latest: dict[int | None, dict[str, Any]] = {}
    for fragment in fragments:
        function = fragment.function or _Function()
        call = latest.get(fragment.index)
        if call is None or (function.name and call["function"]["name"] and _starts_new_call(fragment, call)):
            call = _wire_call(ToolCall(fragment.id or f"call_{len(calls)}", "", ""))
            latest[fragment.index] = call
            calls.append(call)
        arguments = function.arguments
        call["function"]["name"] = function.name or call["function"]["name"]
        call["function"]["arguments"] += (
            encode(arguments).decode() if isinstance(arguments, dict) else arguments or ""
        )
        call |= without_none(extra_content=fragment.extra_content)
    return calls


def _starts_new_call(fragment: _Call, call: dict[str, Any]) -> bool:
    """Some servers number every call 0, or none at all; others repeat the name in each fragment."""
    return fragment.id != call["id"] if fragment.id else fragment.index is None


def _joined_details(fragments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    details: list[dict[str, Any]] = []
    for fragment in fragments:
        last = details[-1] if details else None
        same = last is not None and all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if last is None or not same or "data" in fragment or last.get("signature"):
            details.append(dict(fragment))
            continue
        for key, value in fragment.items():
            if value:
                last[key] = f"{last.get(key) or ''}{value}" if key in _DETAIL_TEXTS else value
    return details


def _wire_call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _wire_message(message: Message) -> Any:
    if message.native is not None:
        return message.native
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        wire["tool_calls"] = [_wire_call(call) for call in message.tool_calls]
    if message.answers:
        wire["tool_call_id"] = message.answers.id
    return wire


class OpenAIChat(Protocol):
    route = "chat/completions"
    assembler = _Assembler
    effort_field: ClassVar[tuple[str, ...]] = ("reasoning_effort",)

    def body(self, endpoint: Endpoint, request: Request, decoding: Decoding) -> dict[str, Any]:
        body = without_none(
            model=endpoint.model,
            temperature=decoding.temperature,
            top_p=decoding.top_p,
            seed=decoding.seed,
            stop=decoding.stop or None,
        )
        body[endpoint.max_tokens_field] = decoding.max_tokens
        if endpoint.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body | self.prompt_fields(request)

    def prompt_fields(self, request: Request) -> dict[str, Any]:
        fields: dict[str, Any] = {"messages": [_wire_message(message) for message in request.messages]}
        if request.tools:
            fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if request.schema is not None:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        return fields

    def parse(self, body: bytes) -> Reply:
        whole = decode(body, _Chunk)
        assembler = _Assembler()
        assembler.add([whole])
        first = whole.choices[0] if whole.choices else _Choice()
        reply = assembler.reply()
        if first.message is None and first.text is None and not first.finish_reason:
            if whole.choices is None or reply.input_tokens is None:
                raise MalformedReply.lacking("choice", body)
            reply.finish_reason, reply.finish_detail = "error", "the server counted tokens and gave no choice"
        reply.finish_reason = reply.finish_reason or "stop"
        return reply
