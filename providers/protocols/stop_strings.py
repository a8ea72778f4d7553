"""Puts back the stop string that closed a reply's answer, which servers leave out."""

import re
from collections.abc import Sequence

from providers.messages import Reply

_CLOSING_TAG = re.compile(r"</([\w:-]+) ?>|\[/([\w:-]+)\]")
_BRACKETS = {"}": "{", "]": "[", ")": "("}
_FENCES = ("```", "$$")
_PART_OF_A_NUMBER = re.compile(r"[\d.,/ -]+")


def restore_stop(reply: Reply, stops: Sequence[str]) -> None:
    """Appends the mark that the matched stop string begins with, if that closes what the text left open.

    Any other stop string, such as the start of a next question, is no part of the reply and stays out.
    """
    if reply.finish_reason != "stop":
        return
    if reply.matched_stop is not None:
        stops = [reply.matched_stop]
    elif any(_PART_OF_A_NUMBER.fullmatch(stop) for stop in stops):
        return  # "<answer>12" may be what is left of "<answer>12.5"
    written = reply.text or reply.reasoning or ""
    closing = next(filter(None, (_closing(written, stop) for stop in stops)), "")
    if reply.text:
        reply.text += closing
    elif reply.reasoning:
        reply.reasoning += closing


def _closing(text: str, stop: str) -> str:
    """The start of `stop` that closes a tag, bracket or fence which is open at the end of `text`, or ""."""
    mark = stop.lstrip()
    if tag := _CLOSING_TAG.match(mark):
        mark, lower = tag[0].lower(), text.lower()
        is_open = lower.rfind(mark.replace("/", "", 1)) > lower.rfind(mark)
    elif mark[:1] in _BRACKETS:
        mark = mark[0]
        is_open = text.count(_BRACKETS[mark]) > text.count(mark)
    else:
        mark = next((fence for fence in _FENCES if mark.startswith(fence)), "")
        is_open = bool(mark) and text.count(mark) % 2 == 1
    return stop[: len(stop) - len(stop.lstrip()) + len(mark)] if is_open else ""
