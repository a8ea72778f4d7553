"""The `calculator` strategy: the model follows the procedure, and a tool does each operation."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from providers.messages import Message, Tool, ToolCall
from suites.arithmetic.procedure import MAX_DIGITS, OPERATORS, TOO_LARGE, Value, apply
from suites.arithmetic.prompts import GIVE_ANSWER, ROLE, Prompt
from suites.base import Ask, Generation, Growth, Item, Strategy, digest
from suites.strategies.tool_loop import ToolLoop
from suites.strategies.turns import joined

FINISH_CALLS = "max_calls"
TOOL = Tool(
    "calculate",
    "Does one arithmetic operation on two numbers and returns the result.",
    {
        "type": "object",
        "properties": {
            "left": {"type": "number"},
            "operator": {"type": "string", "enum": list(OPERATORS)},
            "right": {"type": "number"},
        },
        "required": ["left", "operator", "right"],
    },
)

_PROMPT = Prompt.ours(
    ROLE,
    f"Do each step with the {TOOL.name} tool, and do no arithmetic yourself. "
    "When all are done, write one line for each step, with its label, its variable and its value.",
    GIVE_ANSWER,
)
_CALLS_PER_STEP = 2
_SPARE_CALLS = 10


def make() -> Strategy:
    wording = json.dumps([TOOL.name, TOOL.description, TOOL.parameters, _CALLS_PER_STEP, _SPARE_CALLS])
    # A turn with several calls adds several results, but leaves as many fewer turns.
    growth = Growth(each_turn=MAX_DIGITS + 1)
    return Strategy(_run, {"prompt": digest(_PROMPT.digest, wording)}, _most_turns, growth)


def _most_tool_calls(item: Item) -> int:
    return _CALLS_PER_STEP * item.steps + _SPARE_CALLS


def _most_turns(item: Item) -> int:
    return _most_tool_calls(item) + 1


async def _run(item: Item, ask: Ask) -> Generation:
    """Only the model's text is graded: a tool's result is a value once the model has written it."""
    loop = ToolLoop(ask, max_calls=_most_tool_calls(item))
    messages = [Message("user", _PROMPT.render(item))]
    await loop.converse(messages, [TOOL], _results)
    errors = sum(message.role == "tool" and message.content.startswith("Error") for message in messages)
    generation = joined(loop.replies, {"tool_calls": loop.calls, "tool_errors": errors})
    return replace(generation, finish_reason=FINISH_CALLS) if loop.limit_reached else generation


async def _results(calls: Sequence[ToolCall]) -> list[str]:
    return [_result(call) for call in calls]


def _result(call: ToolCall) -> str:
    try:
        value = apply(*_arguments(call))
    except ValueError as error:
        return f"Error: {error}"
    if isinstance(value, int):
        return str(value) if abs(value) < TOO_LARGE else f"Error: the result has over {MAX_DIGITS} digits."
    if math.isinf(value):
        return "Error: the result is too large."
    return "undefined" if math.isnan(value) else str(value)


def _arguments(call: ToolCall) -> tuple[str, Value, Value]:
    if call.name != TOOL.name:
        raise ValueError(f"the only tool is {TOOL.name}.")
    arguments = _decoded(call.arguments)
    if not isinstance(arguments, dict):
        raise ValueError("the arguments must be a JSON object with left, operator and right.")
    symbol = arguments.get("operator")
    if not isinstance(symbol, str) or symbol not in OPERATORS:
        raise ValueError(f"operator must be one of {' '.join(OPERATORS)}.")
    return symbol, _number("left", arguments.get("left")), _number("right", arguments.get("right"))


def _number(name: str, given: object) -> Value:
    # Some servers pass every argument on as text.
    number = _decoded(given) if isinstance(given, str) else given
    if type(number) is int or (type(number) is float and math.isfinite(number)):
        return number
    raise ValueError(f"{name} must be a finite number, not a variable or an expression.")


def _decoded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
