"""Lets a model call tools until it replies without a call."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from providers.messages import Message, Reply, Request, Tool, ToolCall
from suites.base import Ask, Generation

# Gives the result of each of one turn's calls, in order.
RunCalls = Callable[[Sequence[ToolCall]], Awaitable[Sequence[str]]]


@dataclass
class ToolLoop:
    """The turns of one generation. The limits cover all its conversations together."""

    ask: Ask
    max_turns: float = math.inf
    max_calls: float = math.inf
    replies: list[Reply] = field(default_factory=list, init=False)
    calls: int = field(default=0, init=False)
    limit_reached: bool = field(default=False, init=False)

    async def converse(self, messages: list[Message], tools: Sequence[Tool], run: RunCalls) -> Reply | None:
        """The first reply with no tool call, or None if a limit was reached or a call was cut off.

        Each reply and each result is appended to `messages`.
        """
        while len(self.replies) < self.max_turns:
            reply = await self.ask(Request(tuple(messages), tuple(tools)))
            self.replies.append(reply)
            self.calls += len(reply.tool_calls)
            messages.append(reply.as_message())
            if not reply.tool_calls:
                return reply
            if Generation.of(reply).cut_off:
                return None
            # Past a limit, the results would never reach the model, so the calls are not run.
            if self.calls > self.max_calls or len(self.replies) >= self.max_turns:
                break
            results = zip(reply.tool_calls, await run(reply.tool_calls), strict=True)
            messages += [Message("tool", result, answers=call) for call, result in results]
        self.limit_reached = True
        return None
