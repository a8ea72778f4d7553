"""Classifies each failure that a server reports: retry, fail the item, or stop the model.

The messages made here may still hold a secret that the server echoed. The client scrubs them.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from providers import finishes
from providers.errors.attempts import reply_in_error
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.protocols.base import ReportedError
from providers.rate_headers import amount, reset_after, retry_after
from providers.wire_json import NOT_JSON, MalformedReply

_BY_STATUS = {
    **dict.fromkeys((401, 402, 403, 404, 405, 407, 410, 501), Failure.FATAL),
    **dict.fromkeys((408, 409, 425, 499), Failure.SERVER_ERROR),
    **dict.fromkeys((498, 503, 529), Failure.OVERLOADED),
    429: Failure.THROTTLED,
}
_HINTS = {401: "check the key that api_key_env names", 404: "check base_url and model"}
# Errors inside a 200 that name a type in place of a status.
_STATUS_OF_TYPE = {"invalid_request_error": 400, "rate_limit_error": 429, "rate_limit_exceeded": 429}


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_CREDIT = _any_of(
    "insufficient_quota",
    "credit_balance_exhausted",
    "(spend|usage)_limit_exceeded",
    "enforced_spend_limit_reached",
    "API usage limits",
    "credit balance is too low",
    r"(credits?|balance) (are|is|has been|have been) (depleted|exhausted|used up)",
    r"insufficient[ _](account[ _]|user[ _])?(balance|credits?|funds|quota)",
    "(out of|no remaining|used all available) credits",
    "billing_(hard_limit_reached|not_active)",
    "exceeded_current_quota_error",
    r"(exceeded|reached) (its|your) (monthly )?spend(ing)? (cap|limit)",
)
# Quotas that a few minutes' wait will not renew.
_NO_QUOTA = _any_of(r'"quotaId": "[^"]*Per(Day|Month)', r"\blimit: 0(?!\.?\d)")
_LONG_WINDOW = _any_of(
    r"(tokens|requests|models|calls)[ _-]?(per|/)[ _-]?(day|week|month)",
    r"\([TR]PD\)",
    r"(daily|weekly|monthly) (\w+ ){0,3}(limit|quota|allowance|credits)",
    "free allocated quota",
)
_SHORT_WINDOW = _any_of(r"per[ _-]?(sec|min)")
_CAP_FIELD = r"\W?max_?(?:completion_|output_?|new_)?tokens\W{0,2}"
# An output cap that the model never allows, whatever the prompt.
_CAP_TOO_LARGE = _any_of(
    r"supports at most \d+ (completion|output) tokens",
    "maximum allowed number of output tokens",
    rf"range of{_CAP_FIELD}",
    rf"{_CAP_FIELD}(value )?(must|should) (be (less than|at most|<=|between)|not exceed)",
    rf"{_CAP_FIELD}(\d+ )?(cannot be greater than|exceeds the (model.s )?(max|limit))",
    rf"{_CAP_FIELD}value of \d+ but the supported range",
    "maximum tokens you requested exceeds",
)
_WINDOW = re.compile(r"maximum context length (?:is|of) (\d{1,12})")
_CAP_ASKED = re.compile(
    r"(?:too large: (\d{1,12})|(\d{1,12}) (?:in the (?:completion|output)|output tokens|for its reply))"
)
_WRONG_PATH = _any_of(
    r"(unexpected|unknown|invalid|no such|unrecognized) (endpoint|url|path|route)",
    r"(endpoint|url|path|route|page) (\S+ )?(was |is )?(not found|does not exist)",
    r"(^|[\">:] ?)not[ _]found\.?($|[\"<])",
    r"\b404\W+not[ _]found",
    r"cannot POST /",
    "method not allowed",
)
# A request that does not fit the window. Polars reads this pattern too, so it has no look-around.
TOO_LONG = "|".join(
    (
        "context.length",
        r"exceed\w* (\S+ ){0,4}context.(window|limit|size)",
        "context.?window.?exceed",
        "exceed_context_size_error",
        "(prompt|input) (is )?too long",
        "input token count",
        r"(prompt|input) (length |tokens |token count )?(\S+ ){0,3}exceeds? (the )?(max|limit|configured)",
        r"(longer than|exceeds?) (the )?(\S+ )?(maximum model length|max_model_len)",
        "maximum prompt length",
        "reduce the length of the (messages|prompt|input)",
        "exceeded model token limit",
        "range of input length",
        "too many (input|total text) (tokens|bytes)|too many tokens: ",
        "`inputs` (tokens \\+|must have less than)",
    )
)
_TOO_LONG = _any_of(TOO_LONG)
# Other faults of one prompt, whatever status they come with.
_BAD_PROMPT = _any_of('"Request too large', "flagged_input", "input was flagged")
# Mistakes in a model's settings that some servers answer with 400, and that every item would meet.
_BAD_SETTINGS = _any_of(
    "API_KEY_INVALID",
    "model_not_found",
    "not a valid model",
    "model not exist",
    "Server is pinned to",
    "unsupported_parameter",
    "unsupported_value",
)
_UNSUPPORTED = _any_of(
    r"(not|n't|that) support",
    "unsupported",
    "requires --",
    "not (enabled|permitted|available)",
    "is unavailable",
    "(unknown|unrecognized|unexpected) (field|param|name|request arg)",
)
_TOOLS = _any_of(r"\btools?\b", "tool.choice", "function.call")
_SCHEMA = _any_of("response.?format", "schema", "structured.output", "output_config", "json mode", "grammar")
# Where a validation error repeats the request, whose own text may speak of anything.
_ECHO = re.compile(r'"(input|content|prompt)": "(?:[^"\\]|\\.)*"')
_PAGE_START = 2000
_RETRY_DELAY = re.compile(r'"retryDelay": "([\d.]+)s"')


@dataclass(frozen=True)
class _ServerError:
    """An error as the server described it."""

    message: str
    full_text: str  # codes, types and details too, which servers nest in many ways
    status: int | None

    @classmethod
    def of(cls, error: Any) -> "_ServerError":
        full_text = json.dumps(error)
        if isinstance(error, list) and error:
            error = error[0]
        if isinstance(error, dict) and isinstance(error.get("error"), dict):
            error = error["error"]
        if not isinstance(error, dict):
            return cls(str(error), full_text, None)
        message = error.get("message") or error.get("detail") or error.get("error") or full_text
        if isinstance(error.get("metadata"), dict) and (upstream := error["metadata"].get("raw")):
            message = f"{message}: {upstream}"  # OpenRouter's own message says only that its host failed
        code = str(error.get("code"))
        named = _STATUS_OF_TYPE.get(code) or _STATUS_OF_TYPE.get(str(error.get("type")))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else named
        return cls(message if isinstance(message, str) else json.dumps(message), full_text, status)


def parse_error(body: bytes) -> Any:
    text = body.decode("utf-8", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def reply_or_http_error(status: int, headers: Mapping[str, str], body: bytes, request: Request) -> Reply:
    """The model's attempt that an error response describes. Raises the failure where it describes none."""
    if reply := _attempt_in(body.decode("utf-8", "replace"), request):
        return reply
    raise http_error(status, headers, body, request)


def reply_or_error_in_200(reported: ReportedError, request: Request) -> Reply:
    """As `reply_or_http_error`, for an error inside a 200. The reply keeps what came before the error."""
    so_far = reported.so_far or Reply("")
    if described := _attempt_in(json.dumps(reported.error), request):
        return replace(
            so_far,
            text=described.text or so_far.text,
            finish_reason=described.finish_reason,
            finish_detail=described.finish_detail,
            tool_calls=(),
            native=None,
        )
    failure = error_in_200(reported.error, request)
    is_passing = isinstance(failure, RequestError) and failure.kind is Failure.BROKEN_REPLY
    has_begun = so_far.text or so_far.reasoning or so_far.output_tokens
    if is_passing and has_begun and so_far.finish_reason in finishes.ABORTED:
        return replace(so_far, finish_detail=_ServerError.of(reported.error).message)
    raise failure


def _attempt_in(body: str, request: Request) -> Reply | None:
    reply = reply_in_error(body)
    if reply and reply.finish_reason == finishes.UNPARSED_CALL and request.messages and not request.tools:
        return None  # with no tools on offer, no check could show that the parser works
    return reply


def http_error(status: int, headers: Mapping[str, str], body: bytes, request: Request) -> Exception:
    details = _ServerError.of(parse_error(body))
    kind = _kind(status, details)
    if unsupported := _unsupported(kind, details, request):
        return unsupported
    wait = retry_after(headers)
    if status == 402 and wait is not None:
        kind = Failure.THROTTLED  # OpenRouter: the credit is held by requests in flight
    match headers.get("x-should-retry"):
        case "true" if not kind.retryable:
            kind = Failure.SERVER_ERROR
        case "false" if kind.retryable:
            kind = Failure.REJECTED
    if wait is None and kind is Failure.THROTTLED:
        delay = _RETRY_DELAY.search(details.full_text)
        wait = amount(delay[1]) if delay else reset_after(headers)
    hint = _hint(status, details)
    return RequestError(kind, f"HTTP {status}{hint}: {details.message.strip() or 'no message'}", wait)


def error_in_200(error: Any, request: Request) -> Exception:
    details = _ServerError.of(error)
    if details.status in (None, 404) and _WRONG_PATH.search(details.message):
        return _wrong_path(details.message)
    kind = _kind(details.status or 500, details)
    if unsupported := _unsupported(kind, details, request):
        return unsupported
    if kind in (Failure.SERVER_ERROR, Failure.OVERLOADED):
        kind = Failure.BROKEN_REPLY
    failure = RequestError(kind, f"error inside a 200{_hint(details.status, details)}: {details.message}")
    if isinstance(error, str) and error.lstrip().startswith("<"):
        failure.shape = NOT_JSON  # a web page where a stream should be
    return failure


def malformed(error: MalformedReply) -> RequestError:
    """Classifies a 200 that could not be read."""
    if error.shape and _WRONG_PATH.search(str(error)[:_PAGE_START]):
        return _wrong_path(str(error))
    failure = RequestError(Failure.BROKEN_REPLY, str(error))
    failure.shape = error.shape
    return failure


def _wrong_path(message: str) -> RequestError:
    return RequestError(
        Failure.FATAL, f"the server has no such path (check base_url and provider): {message}"
    )


def _hint(status: int | None, details: _ServerError) -> str:
    if _is_cap_too_large(details):
        return " (lower decoding.max_tokens, or set context)"
    return f" ({_HINTS[status]})" if status in _HINTS else ""


def _is_cap_too_large(details: _ServerError) -> bool:
    window, cap = _WINDOW.search(details.message), _CAP_ASKED.search(details.message)
    if window and cap:
        return int(cap[1] or cap[2]) >= int(window[1])
    # Together adds the prompt's tokens to the cap, so a shorter prompt may pass.
    return "tokens +" not in details.message and bool(_CAP_TOO_LARGE.search(details.message))


def _is_out_of_quota(status: int, details: _ServerError) -> bool:
    # A 422 echoes the request, whose own text may speak of funds.
    if status != 422 and _NO_CREDIT.search(details.full_text):
        return True
    # A refusal for a limit a minute may go on to advertise a plan's limit a day, so the first counts.
    first_named = _SHORT_WINDOW.split(details.message, maxsplit=1)[0]
    return status == 429 and bool(_NO_QUOTA.search(details.full_text) or _LONG_WINDOW.search(first_named))


def _is_too_long(status: int, details: _ServerError) -> bool:
    if status == 429 and _SHORT_WINDOW.search(details.full_text):
        return False  # a limit on input tokens a minute
    return bool(_TOO_LONG.search(_ECHO.sub("", details.full_text)))


def _kind(status: int, details: _ServerError) -> Failure:
    if status != 429 and _is_cap_too_large(details):
        return Failure.FATAL
    if _BAD_PROMPT.search(details.full_text):
        return Failure.REJECTED
    if _is_too_long(status, details):
        return Failure.CONTEXT_EXCEEDED
    if _is_out_of_quota(status, details):
        return Failure.FATAL
    if status < 500 and _BAD_SETTINGS.search(details.full_text):
        return Failure.FATAL
    return _BY_STATUS.get(status, Failure.SERVER_ERROR if status >= 500 else Failure.REJECTED)


def _unsupported(kind: Failure, details: _ServerError, request: Request) -> UnsupportedFeature | None:
    if kind in (Failure.THROTTLED, Failure.OVERLOADED, Failure.CONTEXT_EXCEEDED):
        return None
    if _BAD_PROMPT.search(details.full_text) or not _UNSUPPORTED.search(details.message):
        return None
    if request.tools and _TOOLS.search(details.full_text):
        return UnsupportedFeature(f"the server does not take tools: {details.message}")
    if request.schema is not None and _SCHEMA.search(details.full_text):
        return UnsupportedFeature(
            f"the server does not take a schema for structured output: {details.message}"
        )
    return None
