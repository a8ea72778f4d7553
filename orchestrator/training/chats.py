"""Requests and replies in the chat format that TRL and the chat templates of transformers read."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from providers.messages import Message, Tool, ToolCall
from suites.base import Item

Record = dict[str, Any]


def chat(messages: Iterable[Message]) -> list[Record]:
    return [_message(message) for message in messages]


def tools_column(tools: Iterable[Tool]) -> Record:
    """The `tools` column, or nothing where there are no tools."""
    listed = [{"type": "function", "function": asdict(tool)} for tool in tools]
    return {"tools": listed} if listed else {}


def origin(item: Item, strategy: str) -> Record:
    """The columns that say where a row came from. Trainers ignore them."""
    return {"dataset": item.dataset, "item_id": item.item_id, "steps": item.steps, "strategy": strategy}


def _message(message: Message) -> Record:
    record: Record = {"role": message.role, "content": message.content}
    if message.tool_calls:
        record["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.answers:
        record |= {"name": message.answers.name, "tool_call_id": message.answers.id}
    return record


def _call(call: ToolCall) -> Record:
    """Templates want the arguments as an object. Those that a model malformed stay as it wrote them."""
    arguments: object = call.arguments
    with suppress(ValueError, RecursionError):
        arguments = json.loads(call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
