"""Small requests that show whether tools and schemas work on a model's server."""

from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.reply_validation.doubts import Doubt, doubt_about
from orchestrator.reply_validation.fair_try import SCHEMA_FLAGS, TOOL_FLAGS, Cause, call_markup, why_unfair
from providers.failures import RequestError
from providers.messages import Reply, Request, Tool, UnsupportedFeature
from suites.base import Ask, Generation

ECHO = Tool(
    "echo",
    "Returns its text.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
# A model may pass over one wording, so there are two.
_TOOL_PROMPTS = (
    f"Call the {ECHO.name} tool with the text hello.",
    f"I need to know what the {ECHO.name} function returns for the text ping. Use the function to find out.",
)
# The prompt does not speak of JSON, so only a server that applies the schema can give this shape.
_SCHEMA_CHECK = replace(
    Request.of("Say hello, in one word."),
    schema={
        "type": "object",
        "properties": {"greeting": {"type": "string", "enum": ["hello", "hi"]}},
        "required": ["greeting"],
        "additionalProperties": False,
    },
)
NO_TOOL_CALL = f"the server returns no tool call, even when the model is told to make one. {TOOL_FLAGS}"


@dataclass(frozen=True)
class Finding:
    works: bool | None  # None where the replies could not tell
    detail: str  # where it does not work, this names the server's flag


_CALL_PARSED = Finding(True, "a tool call came back parsed")


async def check_tools(ask: Ask) -> Finding:
    """Takes one call as a rule, and five at most. Errors other than a refusal of tools are raised."""
    try:
        finding = await _ask_for_tool_call(ask)
    except UnsupportedFeature as refusal:
        return Finding(False, _with_advice(refusal, TOOL_FLAGS))
    if finding.works:
        return finding
    # A sampled model may pass over the tool by chance. Some models refuse temperature 0, so it comes last.
    with suppress(RequestError, UnsupportedFeature):
        for prompt in _TOOL_PROMPTS:
            if (await ask(replace(Request.of(prompt), tools=(ECHO,), temperature=0))).tool_calls:
                return _CALL_PARSED
    return finding


async def _ask_for_tool_call(ask: Ask) -> Finding:
    for prompt in _TOOL_PROMPTS:
        request = replace(Request.of(prompt), tools=(ECHO,))
        reply = await ask(request)
        if reply.tool_calls:
            return _CALL_PARSED
        if call_markup(reply) and (unfair := why_unfair(request, reply)):
            return Finding(False, unfair.detail)
        if undecided := _undecided(request, reply):
            return undecided
    if reply.input_tokens and (await ask(Request.of(prompt))).input_tokens == reply.input_tokens:
        return Finding(False, f"the server does not show tools to this model. {TOOL_FLAGS}")
    return Finding(False, NO_TOOL_CALL)


async def check_schema(ask: Ask) -> Finding:
    """Takes one call. Errors other than a refusal of the schema are raised."""
    try:
        reply = await ask(_SCHEMA_CHECK)
    except UnsupportedFeature as refusal:
        return Finding(False, _with_advice(refusal, SCHEMA_FLAGS))
    if undecided := _undecided(_SCHEMA_CHECK, reply):
        return undecided
    if unfair := why_unfair(_SCHEMA_CHECK, reply):
        return Finding(False, unfair.detail)
    return Finding(True, "the reply was held to a schema that the prompt did not mention")


CHECKS = {"tools": check_tools, "schema": check_schema}


def _undecided(request: Request, reply: Reply) -> Finding | None:
    if Generation.of(reply).cut_off:
        return Finding(None, "the output cap ended the reply before it could tell")
    if (unfair := why_unfair(request, reply)) and unfair.cause is not Cause.UNSUPPORTED:
        return Finding(None, unfair.detail)
    doubt = doubt_about(request, reply)
    # Output tokens with nothing to show for them are a tool call that the server swallowed.
    swallowed = request.tools and reply.output_tokens and doubt is Doubt.SILENT
    return Finding(None, f"the reply could not tell ({doubt})") if doubt and not swallowed else None


def _with_advice(refusal: UnsupportedFeature, advice: str) -> str:
    return str(refusal) if advice in str(refusal) else f"{str(refusal).rstrip('.')}. {advice}"
