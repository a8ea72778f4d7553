"""Makes one generation of several replies."""

from collections.abc import Mapping, Sequence
from typing import Any

from providers.messages import Reply
from suites.base import Generation


def joined(replies: Sequence[Reply], notes: Mapping[str, Any] | None) -> Generation:
    """What the model wrote, in order, and nothing that it was sent."""
    response = "\n\n".join(reply.text for reply in replies if reply.text)
    reasoning = "\n\n".join(reply.reasoning for reply in replies if reply.reasoning)
    return Generation(response, reasoning or None, replies[-1].finish_reason, notes)
