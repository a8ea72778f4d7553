"""Finds the conversations in OpenTelemetry's traces (OTLP JSON), by its conventions for generative AI."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.logs.conversations.messages import Event, Recorded, Said, conversation_of, events_of
from orchestrator.logs.conversations.results import as_text, loaded, read_result
from suites.acting import LoggedCall, LoggedConversation

_OPERATION, _TOOL, _CALL_ID = "gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.tool.call.id"
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
# The second of each is pydantic-ai's earlier name.
_ARGUMENTS = ("gen_ai.tool.call.arguments", "tool_arguments")
_RESULT = ("gen_ai.tool.call.result", "tool_response")
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content")
_ERROR_CODES = (2, "STATUS_CODE_ERROR")


@dataclass(frozen=True)
class Span:
    file: Path
    trace: str
    id: str
    parent: str
    start: int
    end: int
    attributes: Mapping[str, Any]  # with those of its resource
    error: str | None

    @property
    def tool(self) -> str | None:
        is_tool = self.attributes.get(_OPERATION, "execute_tool") == "execute_tool"
        return self.attributes.get(_TOOL) if is_tool else None

    @property
    def is_model(self) -> bool:
        return self.attributes.get(_OPERATION) in _MODEL_OPERATIONS

    def first_of(self, names: Iterable[str]) -> Any:
        return next((self.attributes[name] for name in names if name in self.attributes), None)

    def events(self, *names: str) -> list[Event]:
        """Those of the messages in these attributes. An attribute that was cut short has none."""
        lists = (loaded(self.attributes.get(name)) for name in names)
        return [event for each in lists if isinstance(each, list) for event in events_of(each)]


def is_trace(document: Any) -> bool:
    return isinstance(document, dict) and "resourceSpans" in document


def spans_in(file: Path, document: Mapping[str, Any]) -> Iterator[Span]:
    for resource in document["resourceSpans"]:
        shared = _attributes(resource.get("resource", {}).get("attributes"))
        for scope in resource.get("scopeSpans", ()):
            for span in scope.get("spans", ()):
                attributes, status = shared | _attributes(span.get("attributes")), span.get("status", {})
                if attributes.get(_OPERATION) == "execute_tool":
                    attributes.setdefault(_TOOL, span["name"].removeprefix("execute_tool "))
                has_failed = status.get("code") in _ERROR_CODES or attributes.get("error.type")
                error = str(status.get("message") or attributes.get("error.type") or "error")
                start = int(span["startTimeUnixNano"])
                yield Span(
                    file,
                    span["traceId"],
                    span.get("spanId", ""),
                    span.get("parentSpanId", ""),
                    start,
                    int(span.get("endTimeUnixNano", start)),
                    attributes,
                    error if has_failed else None,
                )


def _attributes(pairs: Iterable[Mapping[str, Any]] | None) -> dict[str, Any]:
    return {each["key"]: _value(each.get("value", {})) for each in pairs or ()}


def _value(holder: Mapping[str, Any]) -> Any:
    if "kvlistValue" in holder:
        return _attributes(holder["kvlistValue"].get("values"))
    if "arrayValue" in holder:
        return list(map(_value, holder["arrayValue"].get("values", ())))
    return int(holder["intValue"]) if "intValue" in holder else next(iter(holder.values()), None)


def read_traces(spans: Iterable[Span]) -> dict[Path, list[Recorded]]:
    """By the file in which each began, in the order of time. A conversation may span traces and files."""
    # An exporter that retries may write a span twice.
    once = {(each.trace, each.id or id(each)): each for each in spans}
    in_order = sorted(once.values(), key=lambda each: (each.start, each.end, each.id))
    names: dict[str, str] = {}
    for span in in_order:
        if name := span.attributes.get("gen_ai.conversation.id"):
            names.setdefault(span.trace, str(name))
    grouped = defaultdict(list)
    for span in in_order:
        grouped[names.get(span.trace, span.trace)].append(span)
    found = defaultdict(list)
    for own in grouped.values():
        if any(
            each.tool or each.is_model or each.attributes.get(_OPERATION) == "invoke_agent" for each in own
        ):
            found[own[0].file].append(_recorded(own))
    return found


def _recorded(spans: Sequence[Span]) -> Recorded:
    fields = {name: value for span in reversed(spans) for name, value in span.attributes.items()}
    fields = {
        name.rpartition(".")[2]: fields[name] for name in fields if not name.startswith("gen_ai.")
    } | fields
    # The last request to a model holds the whole conversation, where messages were recorded at all.
    speakers = [each for each in spans if not each.tool and _OUTPUT in each.attributes]
    last = max(speakers, key=lambda each: (each.is_model, each.end), default=None)
    said = last.events(_INPUT, _OUTPUT) if last else []
    conversation = conversation_of(said, fields)
    # Some programs record the shape of messages and leave out their words.
    if not (last and last.events(_OUTPUT) and any(isinstance(each, Said) for each in said)):
        conversation = replace(conversation, message=None)
    if not conversation.asked:
        asked = (conversation_of(each.events(_INPUT), {}).asked for each in spans)
        conversation = replace(conversation, asked=next(filter(None, asked), ()))
    if tools := _tool_spans(spans):
        conversation = replace(conversation, calls=_calls(tools, spans, conversation))
    own_ids = {each.id for each in spans}
    root = max(
        (each for each in spans if each.parent not in own_ids), key=lambda each: each.end, default=spans[0]
    )
    model = fields.get("gen_ai.request.model") or fields.get("gen_ai.agent.name")
    where, error = f"{spans[0].file}, trace {spans[0].trace}", None if root.tool else root.error
    return Recorded(where, conversation, model and str(model), error, {"trace": spans[0].trace})


def _tool_spans(spans: Sequence[Span]) -> list[Span]:
    """One for each call. An MCP client and its server may each record it again, below the agent's span."""
    by_id = {each.id: each for each in spans if each.id}
    outermost: dict[int, Span] = {}
    for span in (each for each in spans if each.tool):
        top, above, seen = span, span, {span.id}
        while above.parent in by_id and above.parent not in seen:
            seen.add(above.parent)
            above = by_id[above.parent]
            top = above if above.tool == span.tool else top
        known = outermost.get(id(top), top)
        outermost[id(top)] = replace(known, attributes={**span.attributes, **known.attributes})
    return list(outermost.values())


def _calls(tools: Sequence[Span], spans: Sequence[Span], said: LoggedConversation) -> tuple[LoggedCall, ...]:
    model_starts = [each.start for each in spans if each.is_model]
    calls: list[LoggedCall] = []
    turn, busy_until, last_request = 0, 0, 0
    for span in tools:
        # Calls were sent together if they overlap, or if one request to the model led to both.
        request = bisect_right(model_starts, span.start) if _CALL_ID in span.attributes else 0
        turn += span.start >= busy_until and not (request and request == last_request)
        busy_until, last_request = max(busy_until, span.end), request
        given, returned = span.first_of(_ARGUMENTS), span.first_of(_RESULT)
        result, failed = (span.error, False) if returned is None else read_result(returned)
        arguments = None if given is None else as_text(given)
        calls.append(LoggedCall(str(span.tool), arguments, turn, result, failed or bool(span.error)))
    _fill_in(calls, said.calls)
    return tuple(calls)


def _fill_in(calls: Sequence[LoggedCall], in_messages: Sequence[LoggedCall]) -> None:
    """Takes what the spans lack from the model's messages, if those show the very same calls."""
    if [each.name for each in calls] == [each.name for each in in_messages]:
        for call, same in zip(calls, in_messages, strict=True):
            if call.arguments is None:
                call.arguments, call.result = same.arguments, same.result
            call.result, call.failed = call.result or same.result, call.failed or same.failed
