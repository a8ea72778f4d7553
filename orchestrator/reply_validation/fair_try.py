"""Finds the evidence, in a reply itself, that its server gave the model no fair try."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from orchestrator.reply_validation.model_names import is_same_model
from orchestrator.reply_validation.prompt_cuts import fills_window, was_cut
from providers import finishes
from providers.failures import Failure
from providers.messages import Reply, Request
from suites.grading.answers import without_reasoning

TOOL_FLAGS = (
    "Start the server with its tool parser (vLLM: --enable-auto-tool-choice --tool-call-parser NAME; "
    "SGLang: --tool-call-parser NAME; llama.cpp: --jinja) and a chat template that has tools, "
    "or drop the strategy"
)
SCHEMA_FLAGS = (
    "Use a server with structured output, such as vLLM, SGLang, llama.cpp or Ollama (on OpenRouter, set "
    "extra_body.provider.require_parameters=true), or drop the strategy"
)
# How the model families write a call for the server's parser to find.
_CALL_MARKUP = re.compile(
    r"<(?:\w+:)?tool_call>|<function=|<function_calls>|<toolcall>|\[TOOL_CALLS\]|to=functions\."
    r"|<\|(?:python_tag|tool_call)|<｜tool▁call|<｜DSML｜",
    re.IGNORECASE,
)


class Cause(StrEnum):
    """Why a reply was no fair try. The error of a failed row starts with one."""

    EMPTY = "empty"
    GARBLED = "garbled"
    REASONING_PARSER = "reasoning_parser"
    ABORTED = "aborted"
    FILTERED = "filtered"
    UNFINISHED = "unfinished"
    PROMPT_CUT = "prompt_cut"
    OTHER_MODEL = "other_model"
    ACCOUNT_DISABLED = "account_disabled"
    UNSUPPORTED = "unsupported"


# These were paid for in full and would most likely happen again, so a resume does not send them again.
NOT_RESENT = (Cause.FILTERED, Cause.UNFINISHED)


@dataclass(frozen=True, slots=True)
class Unfair:
    cause: Cause
    detail: str

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


@dataclass(slots=True)
class Evidence:
    """What a model's config and its other replies have shown."""

    served_model: str | None = None  # the name in its first reply
    aliases: Sequence[str] = ()
    context: int | None = None
    parses_tool_calls: bool = False
    holds_schemas: bool = False
    counts_prompts: bool = False  # some reply has counted its input tokens
    cut_to: int | None = None  # the input tokens of the last prompt that was cut


def why_unfair(
    request: Request, reply: Reply, evidence: Evidence | None = None, tokens_before: int | None = None
) -> Unfair | None:
    """None for a fair try. `tokens_before` is the input count of the call before, in a conversation.

    Where the request is not known, pass one with no messages.
    """
    evidence = evidence or Evidence()
    finish = finishes.SYNONYMS.get(reply.finish_reason, reply.finish_reason)
    if other := other_model(evidence, reply.served_model):
        return other
    if finish not in finishes.BY_MODEL and (ended := _ended_by_server(finish, reply.finish_detail)):
        return ended
    tokens = reply.prompt_tokens
    if fills_window(tokens, evidence.context) or was_cut(request, tokens, tokens_before, evidence.cut_to):
        return prompt_cut(tokens or 0)
    if reply.tool_calls:
        return None
    # Once the parser is known to work, a call that it could not parse is the model's own mistake.
    if request.tools and not evidence.parses_tool_calls and (markup := call_markup(reply)):
        return Unfair(Cause.UNSUPPORTED, f"the server returns tool calls as text ({markup}). {TOOL_FLAGS}")
    if not reply.text or reply.text.isspace():
        if tokens == 0 and evidence.counts_prompts and not (reply.output_tokens or reply.reasoning):
            return Unfair(Cause.EMPTY, "the server read none of the prompt, and returned nothing")
        return None
    unchecked = request.schema is not None and not evidence.holds_schemas
    if unchecked and finish == "stop" and not _fits_schema(request, reply):
        detail = f"the server did not hold the reply to its JSON schema. {SCHEMA_FLAGS}"
        return Unfair(Cause.UNSUPPORTED, detail)
    return None


def other_model(evidence: Evidence, served: str | None) -> Unfair | None:
    first = evidence.served_model
    if not first or not served or is_same_model(first, served, evidence.aliases):
        return None
    return Unfair(
        Cause.OTHER_MODEL,
        f"replies came from {first}, and then from {served}. "
        "If both are one model, list the second in the model's aliases",
    )


def prompt_cut(tokens: int) -> Unfair:
    return Unfair(
        Cause.PROMPT_CUT,
        f"the server read only {tokens:,} tokens of a longer prompt. Raise the server's context window "
        "(Ollama: OLLAMA_CONTEXT_LENGTH), and set the model's context to match",
    )


def ran_out_of_context(cause: str | None, detail: str, cap: int | None, prompt_tokens: int) -> bool:
    """Whether a call failed because its conversation had filled the window. That is the attempt's result.

    Ask only about a call that follows an answered one, which showed that the task itself fits.
    """
    # Some servers set the whole cap aside. Where that is most of the window, the turns have not filled it.
    is_the_caps_fault = cap is not None and cap > prompt_tokens and str(cap) in detail.replace(",", "")
    return cause == Cause.PROMPT_CUT or (cause == Failure.CONTEXT_EXCEEDED and not is_the_caps_fault)


def call_markup(reply: Reply) -> str | None:
    """The sign of a tool call that the server left in the text, or said that it could not parse."""
    if reply.finish_reason == finishes.UNPARSED_CALL:
        return "in an error"
    found = _CALL_MARKUP.search(reply.text)
    return found[0] if found else None


def _ended_by_server(finish: str, detail: str | None) -> Unfair | None:
    ending = f"finish reason {finish}, {detail}" if detail else f"finish reason {finish}"
    if finish in finishes.FILTERED:
        return Unfair(Cause.FILTERED, f"the provider's filter ended the reply, with {ending}")
    if finish in finishes.ABORTED:
        return Unfair(Cause.ABORTED, f"the server gave up, with {ending}")
    if finish in finishes.UNFINISHED:
        return Unfair(Cause.UNFINISHED, f"a limit of the server's own ended the reply, with {ending}")
    if finish in finishes.ACCOUNT_DISABLED:
        return Unfair(Cause.ACCOUNT_DISABLED, f"the provider has limited or disabled the account ({ending})")
    if finish in finishes.SIGNATURE_LOST:
        lost = f"the signed reasoning of a tool call was lost ({ending})"
        return Unfair(Cause.UNSUPPORTED, f"{lost}. Call the provider's own API directly")
    return None


def _fits_schema(request: Request, reply: Reply) -> bool:
    """Only its outline is checked, which is enough to tell a server that ignores schemas."""
    try:
        document = json.loads(without_reasoning(reply.text), strict=False, parse_int=str)
    except (ValueError, RecursionError):
        return False
    required = (request.schema or {}).get("required", ())
    return not required or (isinstance(document, dict) and all(key in document for key in required))
