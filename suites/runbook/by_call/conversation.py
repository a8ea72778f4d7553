"""Turns a conversation into logged calls, and logged calls into a conversation."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from providers.messages import Message, ToolCall
from suites.runbook.arguments import parsed
from suites.runbook.log import Call


def calls_in(messages: Iterable[Message]) -> Iterator[Call]:
    """The calls that have their results, in a conversation with a world of ours."""
    for message in messages:
        if call := message.answers:
            result = parsed(message.content)
            failed = isinstance(result, Mapping) and bool(result.get("error"))
            yield Call(call.name, call.arguments, message.content, failed)


def tool_call(number: int, name: str, arguments: str) -> ToolCall:
    # Mistral's servers take only ids of nine letters and digits.
    return ToolCall(f"call{number:05d}", name, arguments)


def messages_of(calls: Sequence[Call]) -> Iterator[Message]:
    """A turn for the calls that were sent together, and then their results."""
    for _, turn in groupby(
        enumerate(calls), lambda each: -1 - each[0] if each[1].turn is None else each[1].turn
    ):
        sent = [(tool_call(at, call.name, call.arguments or "{}"), call.result or "") for at, call in turn]
        yield Message("assistant", "", tuple(call for call, _ in sent))
        yield from (Message("tool", result, answers=call) for call, result in sent)
