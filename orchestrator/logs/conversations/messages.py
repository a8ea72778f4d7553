"""Reads a list of messages: OpenAI's chat or Responses items, Anthropic's, or OpenTelemetry's.

No two of these forms use one field for different things, so one reader takes them all, mixed too.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from orchestrator.logs.conversations.results import TEXT_PARTS, as_text, read_result
from suites.acting import LoggedCall, LoggedConversation

_CALLS = ("tool_use", "mcp_tool_use", "function_call", "custom_tool_call", "tool_call", "mcp_call")
_RESULTS = {
    "tool_result": "content",
    "mcp_tool_result": "content",
    "function_call_output": "output",
    "custom_tool_call_output": "output",
    "tool_call_response": "response",
}
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class Said(NamedTuple):
    role: str
    text: str


class Called(NamedTuple):
    id: str | None
    name: str
    arguments: str | None


class Answered(NamedTuple):
    id: str | None
    result: str | None
    failed: bool


Event = Said | Called | Answered


class Recorded(NamedTuple):
    """A conversation with what its log says about it."""

    where: str  # for messages
    conversation: LoggedConversation
    model: str | None
    error: str | None  # why the agent did not finish
    marks: Mapping[str, Any]  # ids and times, which tell equal ones apart


def is_message(value: Any) -> bool:
    """Whether it is one entry of a conversation."""
    if not isinstance(value, dict):
        return False
    return "role" in value or value.get("type") in (*_CALLS, *_RESULTS, "reasoning", "mcp_list_tools")


def events_of(messages: Iterable[Mapping[str, Any]]) -> Iterator[Event]:
    for message in messages:
        role = message.get("role")
        content = message.get("parts") or message.get("content")
        if role is None:
            yield from _events_of_part(message)
        elif role not in _ROLES:
            raise ValueError(f"a message has the role {role!r:.40}")
        elif role in ("tool", "function") and "parts" not in message:
            yield _answer(message.get("tool_call_id"), message, "content")
        else:
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
            texts = [
                each.get("text") or each.get("content") or "" for each in parts if each["type"] in TEXT_PARTS
            ]
            if text := "\n".join(texts):
                yield Said(role, text)
            for part in parts:
                yield from _events_of_part(part)
            for call in message.get("tool_calls") or ():
                yield _call(call.get("id"), call.get("function") or call["custom"])
            if call := message.get("function_call"):
                yield _call(None, call)


def _events_of_part(part: Mapping[str, Any]) -> Iterator[Event]:
    """Thinking, images and the tools that a vendor runs itself are no part of a runbook."""
    kind, own_id = part.get("type"), part.get("call_id") or part.get("tool_use_id") or part.get("id")
    if kind in _CALLS:
        yield _call(own_id, part)
    if kind == "mcp_call":
        yield _answer(own_id, part, "output" if part.get("output") is not None else "error")
    elif kind in _RESULTS:
        yield _answer(own_id, part, "result" if "result" in part else _RESULTS[kind])


def _call(call_id: str | None, call: Mapping[str, Any]) -> Called:
    given = call.get("arguments", call.get("input"))
    return Called(call_id, str(call["name"]), None if given is None else as_text(given))


def _answer(call_id: str | None, holder: Mapping[str, Any], key: str) -> Answered:
    result, failed = (None, False) if holder.get(key) is None else read_result(holder[key])
    is_flagged = holder.get("is_error") or holder.get("error") or holder.get("status") in ("error", "failed")
    return Answered(call_id, result, failed or bool(is_flagged))


def conversation_of(events: Iterable[Event], fields: Mapping[str, Any]) -> LoggedConversation:
    """Its message is all that the agent said to the user, and not what it said on the way to a call."""
    calls: list[LoggedCall] = []
    unanswered: dict[str | None, list[LoggedCall]] = defaultdict(list)
    asked: list[str] = []
    told: list[str] = []
    draft: list[str] = []
    turn, is_calling = 0, False
    for event in events:
        if isinstance(event, Called):
            turn += not is_calling
            calls.append(LoggedCall(event.name, event.arguments, turn))
            unanswered[event.id].append(calls[-1])
            draft, is_calling = [], True
        elif isinstance(event, Answered):
            if call := _take_latest(unanswered[event.id]):
                call.result, call.failed = event.result, event.failed
            draft, is_calling = [], False
        elif event.role == "assistant":
            draft.append(event.text)
        elif event.role == "user":
            asked.append(event.text)
            told, draft, is_calling = told + draft, [], False
    return LoggedConversation(tuple(calls), "\n\n".join(told + draft), tuple(asked), fields)


def _take_latest(waiting: list[LoggedCall]) -> LoggedCall | None:
    """Ids recur, so a result answers the latest turn that used its id. Within a turn, they come in order."""
    if not waiting:
        return None
    return waiting.pop(next(at for at, each in enumerate(waiting) if each.turn == waiting[-1].turn))
