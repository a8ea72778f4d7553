"""What a server's headers say of its limits."""

import math
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache

from providers.failures import AnnouncedLimits

_EPOCH_MILLISECONDS = 1e12
_EPOCH_SECONDS = 1e9


def amount(text: str | None) -> float | None:
    """The number that the text holds, if it is finite and not negative."""
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if 0 <= value < math.inf else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait."""
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    stated = headers.get("retry-after", "")
    if (seconds := amount(stated)) is not None:
        return seconds
    try:
        date = parsedate_tz(stated)
        return None if date is None else _until(mktime_tz(date))
    except (ValueError, OverflowError):
        return None


def reset_after(headers: Mapping[str, str]) -> float | None:
    """The seconds until the window reopens: Together gives a duration, OpenRouter a moment."""
    reset = amount(headers.get("x-ratelimit-reset"))
    if reset is None or reset < _EPOCH_SECONDS:
        return reset
    return _until(reset / 1000 if reset >= _EPOCH_MILLISECONDS else reset)


def _until(moment: float) -> float:
    return max(0.0, moment - time.time())


def announced_limits(headers: Mapping[str, str], host: str) -> AnnouncedLimits | None:
    requests = headers.get("x-ratelimit-limit-requests") or headers.get("anthropic-ratelimit-requests-limit")
    tokens = headers.get("x-ratelimit-limit-tokens") or headers.get("anthropic-ratelimit-tokens-limit")
    if requests and (host.endswith("groq.com") or "x-groq-region" in headers):
        requests = None  # Groq's figure is for a day
    input_tokens = headers.get("anthropic-ratelimit-input-tokens-limit")
    return _limits(requests, tokens, input_tokens, headers.get("anthropic-ratelimit-output-tokens-limit"))


@lru_cache(maxsize=64)
def _limits(*stated: str | None) -> AnnouncedLimits | None:
    amounts = [amount(text) or None for text in stated]
    return AnnouncedLimits(*amounts) if any(amounts) else None
