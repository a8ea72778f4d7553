"""One model's attempt at a case over several turns, within a limit of steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from providers.messages import Message, Reply, ToolCall
from suites.base import Ask, Generation
from suites.manual.browsing.tools import BoundTool, run_call
from suites.manual.browsing.view import BadCall, ManualView
from suites.manual.sections import Manual
from suites.strategies.tool_loop import ToolLoop

MAX_CALLS_A_TURN = 8


class ManualAttempt:
    """Runs the attempt's conversations, and keeps what they showed. A step is one call of the model."""

    def __init__(self, manual: Manual, ask: Ask, max_steps: int) -> None:
        self.view = ManualView(manual)
        self._loop = ToolLoop(ask, max_turns=max_steps)
        self._bad_calls = 0

    @property
    def cut_off(self) -> bool:
        return Generation.of(self._loop.replies[-1]).cut_off

    async def converse(
        self, messages: list[Message], tools: Sequence[BoundTool] = (), reminder: Callable[[], str] = str
    ) -> Reply | None:
        """As `ToolLoop.converse`. The reminder is added to the last result of each turn."""

        async def run(calls: Sequence[ToolCall]) -> list[str]:
            *results, last = [await self._result(tools, call, place) for place, call in enumerate(calls, 1)]
            return [*results, f"{last}\n\n{reminder()}".rstrip()]

        return await self._loop.converse(messages, [each.tool for each in tools], run)

    def generation(self, answered: bool, **notes: object) -> Generation:
        """`answered` says that the last reply is the final one, and not a turn on the way to it."""
        notes = {
            **self.view.notes(),
            "answered": answered,
            "out_of_steps": self._loop.limit_reached,
            "bad_calls": self._bad_calls,
            **notes,
        }
        return replace(Generation.of(self._loop.replies[-1]), notes=notes)

    async def _result(self, tools: Sequence[BoundTool], call: ToolCall, place: int) -> str:
        try:
            if place > MAX_CALLS_A_TURN:
                raise BadCall(f"At most {MAX_CALLS_A_TURN} calls are run in one turn. Make this one again.")
            return await run_call(tools, call)
        except BadCall as error:
            self._bad_calls += 1
            return f"Error: {error}"
