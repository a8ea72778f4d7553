"""Lets a model call tools until it replies without a call."""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from providers.messages import Message, Reply, Request, Tool, ToolCall, UnsupportedFeature
from suites.base import Ask, Generation

# Gives the result of each of one turn's calls, in order.
RunCalls = Callable[[Sequence[ToolCall]], Awaitable[Sequence[str]]]

_ECHO = Tool(
    "echo",
    "Returns its text.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
_PROBE = Request.of(f"Call the {_ECHO.name} tool with the text hello. Say nothing else.")


@dataclass
class ToolLoop:
    """The turns of one generation. The limits cover all its conversations together."""

    ask: Ask
    max_turns: float = math.inf
    max_calls: float = math.inf
    # Test whether tools reach the model even if the server counted no tokens for the first reply.
    always_check_tools: bool = False
    replies: list[Reply] = field(default_factory=list, init=False)
    calls: int = field(default=0, init=False)
    limit_reached: bool = field(default=False, init=False)
    _tools_checked: bool = field(default=False, init=False)

    async def converse(self, messages: list[Message], tools: Sequence[Tool], run: RunCalls) -> Reply | None:
        """The first reply with no tool call, or None if a limit was reached or a call was cut off.

        Each reply and each result is appended to `messages`.
        """
        while len(self.replies) < self.max_turns:
            reply = await self.ask(Request(tuple(messages), tuple(tools)))
            self.replies.append(reply)
            self.calls += len(reply.tool_calls)
            messages.append(reply.as_message())
            if tools and not self._tools_checked:
                self._tools_checked = True
                if not reply.tool_calls and (reply.input_tokens or self.always_check_tools):
                    await _check_that_tools_arrive(self.ask)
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


async def _check_that_tools_arrive(ask: Ask) -> None:
    """Tells a model that chose to use no tool from a server that silently dropped the tools.

    Such a server counts the same input tokens with and without them.
    """
    offered = await ask(replace(_PROBE, tools=(_ECHO,)))
    if offered.tool_calls or not offered.input_tokens:
        return
    if (await ask(_PROBE)).input_tokens == offered.input_tokens:
        raise UnsupportedFeature(
            "The server does not show tools to this model, so this strategy cannot run. "
            "Serve a model whose chat template has tools, with tool calling on, or drop the strategy."
        )
