"""One model's attempt at a case over several turns, within a limit of steps."""

from collections.abc import Callable, Sequence

from providers.messages import Message, Reply, Request, ToolCall
from suites.base import Ask, Generation
from suites.manual.sections import Manual
from suites.manual.tools import BadCall, BoundTool, run_call
from suites.manual.view import ManualView
from suites.strategies.tool_check import check_that_tools_arrive

MAX_CALLS_A_TURN = 8


class Attempt:
    """A step is one call of the model."""

    def __init__(self, manual: Manual, ask: Ask, max_steps: int) -> None:
        self.view = ManualView(manual)
        self._ask = ask
        self._steps_left = max_steps
        self._last = Reply("")
        self._out_of_steps = False
        self._bad_calls = 0
        self._tools_arrive = False

    @property
    def cut_off(self) -> bool:
        return Generation.of(self._last).cut_off

    async def converse(
        self, messages: list[Message], tools: Sequence[BoundTool] = (), reminder: Callable[[], str] = str
    ) -> Reply | None:
        """Runs tool calls until a reply has none. None means that the steps ran out, or a call was cut off.

        `messages` grows as it goes, and the reminder follows each turn's results.
        """
        while self._steps_left:
            self._steps_left -= 1
            self._last = reply = await self._ask(Request(tuple(messages), tuple(each.tool for each in tools)))
            messages.append(reply.as_message())
            if tools and not self._tools_arrive:
                if reply.input_tokens and not reply.tool_calls:
                    await check_that_tools_arrive(self._ask)
                self._tools_arrive = True
            if not reply.tool_calls:
                return reply
            if self.cut_off:
                return None
            # After the last step, nothing that is opened would reach the model.
            for place, call in enumerate(reply.tool_calls if self._steps_left else (), 1):
                result = await self._result(tools, call, place)
                if place == len(reply.tool_calls):
                    result = f"{result}\n\n{reminder()}".rstrip()
                messages.append(Message("tool", result, answers=call))
        self._out_of_steps = True
        return None

    def generation(self, answered: bool, **notes: object) -> Generation:
        """`answered` says that the last reply is the final one, and not a turn on the way to it."""
        notes = {
            **self.view.notes(),
            "answered": answered,
            "out_of_steps": self._out_of_steps,
            "bad_calls": self._bad_calls,
            **notes,
        }
        return Generation(self._last.text, self._last.reasoning, self._last.finish_reason, notes)

    async def _result(self, tools: Sequence[BoundTool], call: ToolCall, place: int) -> str:
        try:
            if place > MAX_CALLS_A_TURN:
                raise BadCall(f"At most {MAX_CALLS_A_TURN} calls are run in one turn. Make this one again.")
            return await run_call(tools, call)
        except BadCall as error:
            self._bad_calls += 1
            return f"Error: {error}"
