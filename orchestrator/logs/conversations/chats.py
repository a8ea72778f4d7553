"""Finds the conversations in JSON documents that hold messages, or requests with their responses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from orchestrator.logs.conversations.messages import (
    Called,
    Event,
    Recorded,
    conversation_of,
    events_of,
    is_message,
)
from orchestrator.logs.conversations.results import as_text, loaded
from suites.base import Imported, digest
from suites.errors import InputError
from suites.importing import unfit_row

Document = tuple[str, Any]  # after where it stands
Reshape = Callable[[Any], Any]  # lays out a record of another shape as one that is read here
_MESSAGE_KEYS = ("messages", "input", "items", "conversation", "history", "trajectory", "traj")
_FIELD_KEYS = ("metadata", "inputs")


@dataclass(frozen=True)
class _ChatRow:
    where: str
    events: list[Event]
    fields: Mapping[str, Any]
    is_request: bool  # one request to a model, of which a conversation makes many


def read_chats(documents: Sequence[Document], reshape: Reshape) -> Iterator[Recorded | Imported]:
    """Each conversation, and an unfit row for each record that holds none."""
    if documents and all(is_message(value) for _, value in documents):
        documents = [(documents[0][0], [value for _, value in documents])]
    rows = list(_rows(documents, reshape))
    # A log of requests repeats each conversation as it grows, and only the whole of it is an attempt.
    requests = (row for row in rows if isinstance(row, _ChatRow) and row.is_request)
    continued = {start for row in requests for start in _starts(row)[:-1]}
    for row in rows:
        if isinstance(row, Imported):
            yield row
        elif not (row.is_request and _starts(row)[-1] in continued):
            fields, conversation = row.fields, conversation_of(row.events, row.fields)
            model, error = fields.get("model"), fields.get("error")
            marks = {name: value for name, value in fields.items() if isinstance(value, str | int | float)}
            marks["call_ids"] = digest(*(each.id or "" for each in row.events if isinstance(each, Called)))
            label = model if isinstance(model, str) else None
            yield Recorded(row.where, conversation, label, as_text(error) if error else None, marks)


def _rows(documents: Sequence[Document], reshape: Reshape) -> Iterator[_ChatRow | Imported]:
    responses: dict[str, list[Event]] = {}  # all that led up to each, by its id
    for where, value in _each_conversation(documents):
        try:
            if isinstance(value, InputError):
                raise value
            yield _row(where, {"messages": value} if isinstance(value, list) else reshape(value), responses)
        except InputError as error:
            yield unfit_row(str(error) if where in str(error) else f"{where}: {error}", value, None)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
            cause = f"{where} is not laid out as OpenAI or Anthropic writes messages: {error!r:.100}."
            yield unfit_row(cause, value, None)


def _each_conversation(documents: Sequence[Document]) -> Iterator[Document]:
    for where, value in documents:
        if isinstance(value, list) and not any(map(is_message, value)):
            yield from ((f"{where}, conversation {number}", each) for number, each in enumerate(value, 1))
        else:
            yield where, value


def _row(where: str, row: Mapping[str, Any], responses: dict[str, list[Event]]) -> _ChatRow:
    request = _part(row, "request") or _part(row, "body") or row
    if request is not row and _is_refusal(body := loaded(row.get("response"))):
        row = {**row, "response": None, "error": body["error"]}
    response = _part(row, "response") or row
    fields = {**request, **response, **row}
    sent = next((loaded(request[key]) for key in _MESSAGE_KEYS if _holds_messages(request.get(key))), None)
    if sent is None and isinstance(request.get("input"), str):
        sent = [{"role": "user", "content": request["input"]}]
    if sent is None:
        raise InputError(f"{where} holds no conversation. Give its list of messages under `messages`.")
    earlier = fields.get("previous_response_id")
    if earlier and earlier not in responses:
        raise InputError(f"{where} goes on from the response {earlier:.60}, which no line before it holds.")
    reply = _reply(response, row)
    events = [*responses.get(earlier or "", ()), *events_of([*sent, *reply])]
    if response.get("object") == "response" or "output" in response:
        responses[response.get("id") or ""] = events if response.get("id") else []
    for key in _FIELD_KEYS:
        fields = {**(_part(fields, key) or {}), **fields}
    # Its calls tie a request that failed to those before and after it. With none, it stands alone.
    failed_midway = request is not row and fields.get("error") and any(isinstance(e, Called) for e in events)
    return _ChatRow(where, events, fields, is_request=bool(reply or failed_midway))


def _is_refusal(body: Any) -> bool:
    """Whether it is an error as OpenAI's or Anthropic's API sends one."""
    is_bare = isinstance(body, dict) and body.keys() <= {"error", "type", "request_id"}
    return is_bare and isinstance(body.get("error"), dict)


def _part(row: Mapping[str, Any], key: str) -> Mapping[str, Any] | None:
    return value if isinstance(value := loaded(row.get(key)), dict) and _is_whole(key, value) else None


def _is_whole(key: str, value: Mapping[str, Any]) -> bool:
    """A `response` may also be just the final message, which is often JSON."""
    return key != "response" or not value.keys().isdisjoint(("choices", "output", "role"))


def _holds_messages(value: Any) -> bool:
    return isinstance(value := loaded(value), list) and any(map(is_message, value))


def _reply(response: Mapping[str, Any], row: Mapping[str, Any]) -> Sequence[Mapping[str, Any]]:
    """The messages of a response that is logged apart from those that were sent."""
    if response.get("choices"):
        return [response["choices"][0]["message"]]
    if "role" in response:
        return [response]
    if _holds_messages(response.get("output")):
        return list(loaded(response["output"]))
    texts = (row.get(key) for key in ("response", "output"))
    return [{"role": "assistant", "content": as_text(text)} for text in texts if text][:1]


def _starts(row: _ChatRow) -> list[str]:
    """A digest of each start of the conversation."""
    return list(accumulate(row.events, lambda before, event: digest(before, _name_of(event)), initial=""))


def _name_of(event: Event) -> str:
    """A program may respace a call's arguments when it sends them back."""
    return repr(event[:2] if isinstance(event, Called) else event)
