"""One call of a generation that took more than a plain question and answer, as a run stores it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from providers.messages import Message, Reply, Request, Tool, ToolCall


class SentMessage(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    role: str
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None  # the call that a tool's message answers

    @classmethod
    def of(cls, message: Message) -> "SentMessage":
        answers = message.answers.id if message.answers else None
        return cls(message.role, message.content, message.tool_calls, answers)


class Turn(msgspec.Struct, frozen=True, gc=False):
    """Its messages are the first `kept` of the conversation so far, and then those in `sent`."""

    kept: int = 0
    sent: tuple[SentMessage, ...] = ()
    max_tokens: int | None = None
    response: str = ""
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Both are unset where both are as in the turn before.
    tools: tuple[Tool, ...] | msgspec.UnsetType = msgspec.UNSET
    schema: Mapping[str, Any] | msgspec.UnsetType | None = msgspec.UNSET

    def reply(self) -> Reply:
        tokens = self.input_tokens, self.output_tokens
        return Reply(self.response, self.reasoning, self.finish_reason, *tokens, tool_calls=self.tool_calls)


_decode = msgspec.json.Decoder(tuple[Turn, ...]).decode


def turns_of(column: str | None) -> tuple[Turn, ...]:
    """The turns in a row's `turns` column."""
    return _decode(column) if column else ()


def exchanges(turns: Iterable[Turn]) -> Iterator[tuple[Request, Reply]]:
    """Each turn's whole conversation and tools, with its reply."""
    messages: list[Message] = []
    tools: tuple[Tool, ...] = ()
    for turn in turns:
        messages[turn.kept :] = [Message(each.role, each.content) for each in turn.sent]  # type: ignore[arg-type]
        tools = tools if turn.tools is msgspec.UNSET else turn.tools
        yield Request(tuple(messages), tools), turn.reply()
        messages.append(turn.reply().as_message())
