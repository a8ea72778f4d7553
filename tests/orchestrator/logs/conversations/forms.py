"""Writes one conversation in each form. The messages go through the vendors' own types."""

import json
import random
from typing import NamedTuple

from anthropic.types import Message, TextBlock, ThinkingBlock, ToolUseBlock, Usage
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem


class Made(NamedTuple):
    name: str
    arguments: dict
    result: str
    failed: bool = False


class Chat(NamedTuple):
    task: str
    turns: list[list[Made]]
    message: str


def _assistant(turn, text="One moment."):
    # Each turn uses the same ids again, as some servers do.
    calls = [
        {"id": f"c{at}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given, *_) in enumerate(turn)
    ]
    return ChatCompletionMessage(role="assistant", content=text, tool_calls=calls or None).model_dump()


def openai_chat(chat):
    messages = [{"role": "system", "content": "Be brief."}]
    messages += [{"role": "user", "content": [{"type": "text", "text": chat.task}]}]
    for turn in chat.turns:
        answers = [
            {"role": "tool", "tool_call_id": f"c{at}", "content": each.result} for at, each in enumerate(turn)
        ]
        messages += [_assistant(turn), *reversed(answers)]
    return [{"model": "m", "messages": [*messages, _assistant([], chat.message)]}]


def openai_requests(chat):
    """As a proxy logs it: a line for each request."""
    messages = openai_chat(chat)[0]["messages"]
    return [
        {
            "request": {"model": "m", "messages": messages[:at]},
            "response": ChatCompletion(
                id=f"r{at}",
                object="chat.completion",
                created=1,
                model="m-1",
                choices=[{"index": 0, "finish_reason": "stop", "message": message}],
            ).model_dump(),
        }
        for at, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def openai_responses(chat):
    """Each request names the response that it goes on from."""
    rows, sent, previous = [], chat.task, None
    thought = ResponseReasoningItem(id="t", type="reasoning", summary=[])
    part = {"type": "output_text", "text": chat.message, "annotations": []}
    last = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[part])
    for number, turn in enumerate([*chat.turns, []]):
        calls = [
            ResponseFunctionToolCall(
                type="function_call", id=f"fc{at}", call_id=f"c{at}", name=name, arguments=json.dumps(given)
            )
            for at, (name, given, *_) in enumerate(turn)
        ]
        output, name = (
            [each.model_dump() for each in (thought, *(calls or [last]))],
            f"{hash(chat.task)}-{number}",
        )
        request = {"model": "m", "input": sent, "previous_response_id": previous}
        rows.append({"request": request, "response": {"id": name, "object": "response", "output": output}})
        previous, sent = (
            name,
            [
                {
                    "type": "function_call_output",
                    "call_id": f"c{at}",
                    "output": [{"type": "input_text", "text": each.result}],
                }
                for at, each in enumerate(turn)
            ],
        )
    return rows


def anthropic(chat):
    messages = [{"role": "user", "content": chat.task}]
    for turn in chat.turns:
        blocks = [ThinkingBlock(type="thinking", thinking='{"status": "done"}', signature="s")]
        blocks += [
            ToolUseBlock(type="tool_use", id=f"c{at}", name=each.name, input=each.arguments)
            for at, each in enumerate(turn)
        ]
        results = [
            {"type": "tool_result", "tool_use_id": f"c{at}", "is_error": each.failed}
            | {"content": "It timed out." if each.failed else [{"type": "text", "text": each.result}]}
            for at, each in enumerate(turn)
        ]
        messages += [{"role": "assistant", "content": [each.model_dump() for each in blocks]}]
        messages += [{"role": "user", "content": results}]
    text, usage = TextBlock(type="text", text=chat.message), Usage(input_tokens=1, output_tokens=1)
    reply = Message(id="r", type="message", role="assistant", model="m-1", content=[text], usage=usage)
    return [{"model": "m", "messages": messages, "response": reply.model_dump()}]


def spans(chat, recorded=True):
    """A turn's tools run one after another, so only the model's spans show which were sent together."""
    trace, found = f"{random.Random(chat.task).getrandbits(128):032x}", []

    def add(operation, content, status=0, parent="root", **plain):
        attributes = {"operation.name": operation, **plain, **(content if recorded else {})}
        found.append(
            {
                "traceId": trace,
                "spanId": f"s{len(found)}",
                "parentSpanId": parent,
                "name": operation,
                # The digits change in number, so text would sort wrongly.
                "startTimeUnixNano": str(970 + 10 * len(found)),
                "endTimeUnixNano": str(979 + 10 * len(found)),
                "status": {"code": status},
                "attributes": [
                    {"key": f"gen_ai.{key}", "value": {"stringValue": value}}
                    for key, value in attributes.items()
                ],
            }
        )

    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    asked = {"input.messages": said("user", chat.task)}
    for turn in chat.turns:
        add("chat", asked, **{"request.model": "m"})
        for at, each in enumerate(turn):
            content = {"tool.call.arguments": json.dumps(each.arguments)}
            content |= {} if each.failed else {"tool.call.result": each.result}
            add(
                "execute_tool", content, 2 * each.failed, **{"tool.name": each.name, "tool.call.id": f"c{at}"}
            )
            add(
                "execute_tool", {}, parent=found[-1]["spanId"], **{"tool.name": each.name}
            )  # the MCP server's
    add("chat", asked | {"output.messages": said("assistant", chat.message)}, **{"request.model": "m"})
    return found


def otlp(every_span):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": every_span}]}]}


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
