"""Finds the replies that a model could have written, and that a broken server could have written too."""

import re
from enum import StrEnum

from providers import finishes
from providers.messages import FINISH_CONTEXT, FINISH_LENGTH, Reply, Request
from suites.base import Generation

# How much of a reply is looked at, and how little cannot be judged, in characters.
SAMPLE_CHARACTERS, _SHORTEST = 200, 16
# Garbage can hit on a digit or a common word by chance.
_CHANCE_SHARE = 0.05
_WORD = re.compile(r"\d+|[^\W\d_]{2,}")
_DIGIT = re.compile(r"\d")
_COMMON_WORDS = frozenset(
    _WORD.findall(
        "the of and to in is are it that this so but we you your for with not can be as answer hello"
    )
)


class Doubt(StrEnum):
    """Why a reply alone does not show whose fault it is. Without more evidence, it is scored."""

    SILENT = "silent"
    GARBLED = "garbled"
    ONLY_REASONING = "only_reasoning"
    UNKNOWN_FINISH = "unknown_finish"


def doubt_about(request: Request, reply: Reply) -> Doubt | None:
    """Looks at a reply that `why_unfair` has passed."""
    finish = finishes.SYNONYMS.get(reply.finish_reason, reply.finish_reason)
    if finish not in finishes.BY_MODEL and finish != FINISH_CONTEXT:
        return Doubt.UNKNOWN_FINISH
    cut_off = Generation("", finish_reason=finish).cut_off
    if reply.tool_calls or finish == FINISH_CONTEXT or not (cut_off or finish in ("stop", "tool_calls")):
        return None
    text, reasoning = reply.text.strip(), (reply.reasoning or "").strip()
    if not text and not reasoning:
        return None if _is_explained(request, reply, finish) else Doubt.SILENT
    if _is_garbled(text or reasoning, request, cut_off):
        return Doubt.GARBLED
    return None if text or cut_off else Doubt.ONLY_REASONING


def _is_explained(request: Request, reply: Reply, finish: str) -> bool:
    """Whether the server said in words that the cap was spent, or the model was done with its calls."""
    if finish == FINISH_LENGTH:
        return bool(reply.finish_detail)
    follows_tool = bool(request.messages) and request.messages[-1].role == "tool"
    return follows_tool and finish == "stop" and bool(reply.output_tokens)


def _is_garbled(text: str, request: Request, cut_off: bool) -> bool:
    """Whether the text has next to no number, common word or word of its prompt, whatever it has instead.

    A server that breaks within a reply writes on to the cap, so a cut-off reply is judged by its end.
    """
    sample = text[-SAMPLE_CHARACTERS:] if cut_off else text[:SAMPLE_CHARACTERS]
    if len(sample) < _SHORTEST or (not cut_off and _DIGIT.search(sample)):
        return False
    allowed = _CHANCE_SHARE * len(sample) if cut_off else 0
    words = _WORD.findall(sample.lower())
    if not cut_off and len(sample) < SAMPLE_CHARACTERS and len(set(words)) > 1:
        return False  # a short answer may be in any words
    sense = sum(len(word) for word in words if word.isdigit() or word in _COMMON_WORDS)
    if sense > allowed:
        return False
    told = " ".join(message.content for message in request.messages if message.role != "assistant")
    known = set(_WORD.findall(told.lower())) - _COMMON_WORDS
    return sense + sum(len(word) for word in words if word in known and not word.isdigit()) <= allowed
