"""The ways in which a real server spoils a model's try and still answers 200."""

import json
import random
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from providers.messages import FINISH_LENGTH, Reply, Request, ToolCall
from providers.simulator.behaviour import Behaviour

CUT_PROMPT_REPLY = "I can see only the end of a task."
_CHECK = re.compile(r"\b(hello|ping)\b", re.IGNORECASE)
_MARKS = {
    "think": ("<think>\n", "\n</think>\n\n"),
    "opened": ("", "\n</think>\n\n"),
    "brackets": ("[THINK]", "[/THINK]"),
    "harmony": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
}


def shown_to_model(request: Request, behaviour: Behaviour) -> Request:
    """Raises ValueError for what the server refuses."""
    if request.tools and behaviour.tools == "refused":
        raise ValueError("Tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set.")
    if request.schema is not None and behaviour.schemas == "refused":
        raise ValueError("This server does not support a response_format with a schema.")
    if request.tools and behaviour.tools == "ignored":
        request = replace(request, tools=())
    if request.schema is not None and behaviour.schemas == "ignored":
        request = replace(request, schema=None)
    return request


def answer_to_check(request: Request, rng: random.Random) -> Reply | None:
    """The reply to a prompt that says hello or ping, as those do that test a server."""
    if not _CHECK.search(request.messages[-1].content):
        return None
    if request.tools and request.messages[-1].role != "tool":
        tool = request.tools[0]
        return Reply("", tool_calls=(ToolCall("call_0", tool.name, json.dumps(_example(tool.parameters))),))
    if request.schema is not None:
        return Reply(json.dumps(_example(request.schema)))
    return Reply(f"Hello. My lucky number is {rng.randrange(10**6)}.")


def spoiled(reply: Reply, behaviour: Behaviour, rng: random.Random) -> Reply:
    """What the server makes of the model's reply."""
    if behaviour.empty_replies and rng.random() < behaviour.empty_replies:
        return Reply("", input_tokens=0, output_tokens=0)
    if behaviour.aborted and rng.random() < behaviour.aborted:
        return replace(filtered(reply), finish_reason="abort")
    if reply.tool_calls and behaviour.tools in ("as_text", "swallowed"):
        calls = (
            f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>'
            for call in (reply.tool_calls if behaviour.tools == "as_text" else ())
        )
        reply = replace(reply, text=reply.text + "".join(calls), tool_calls=(), finish_reason="stop")
    if reply.reasoning and behaviour.reasoning_format != "apart":
        opening, closing = _MARKS[behaviour.reasoning_format]
        ending = "" if reply.finish_reason == FINISH_LENGTH and not reply.text else closing + reply.text
        reply = replace(reply, text=opening + reply.reasoning + ending, reasoning=None)
    return reply


def filtered(reply: Reply) -> Reply:
    return replace(
        reply, text=reply.text[: len(reply.text) // 2], tool_calls=(), finish_reason="content_filter"
    )


def _example(schema: Mapping[str, Any]) -> Any:
    if schema.get("enum"):
        return schema["enum"][0]
    if "properties" in schema:
        return {name: _example(each) for name, each in schema["properties"].items()}
    examples = {"string": "hello", "integer": 1, "number": 1, "boolean": True, "array": []}
    return examples.get(str(schema.get("type")), {})
