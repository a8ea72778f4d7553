"""What each error status and body calls for."""

import time
from email.utils import formatdate

import pytest

from providers.failures import AnnouncedLimits, Failure, RequestError
from providers.messages import Request, UnsupportedFeature
from tests.providers.servers import ADD, CAP, QUESTION, SCHEMA, Script, client, completion, serving

WITH_TOOLS = Request(QUESTION.messages, (ADD,))
WITH_SCHEMA = Request(QUESTION.messages, schema=SCHEMA)
STATUSES = {
    Failure.REJECTED: (400, 413, 422),
    Failure.FATAL: (401, 402, 403, 404, 405, 407, 501),
    Failure.SERVER_ERROR: (408, 409, 500, 502, 504, 520, 524),
    Failure.OVERLOADED: (498, 503, 529),
    Failure.THROTTLED: (429,),
}


def error(message="no", **fields):
    return {"error": {"message": message, **fields}}


def gemini_quota(quota_id, message="You exceeded your current quota; check your plan and billing."):
    return error(message, code=429, details=[{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "36s"}])


BODIES = {
    Failure.FATAL: [
        (429, error(type="insufficient_quota")),
        (429, error(code="credit_balance_exhausted")),
        (429, error(code="organization_spend_limit_exceeded")),
        (429, error(code="project_spend_limit_exceeded")),
        (429, error(code="organization_usage_limit_exceeded")),
        (429, error(details={"error_code": "enforced_spend_limit_reached"})),
        (400, error("You have reached your specified API usage limits.")),
        (400, error("Your credit balance is too low.")),
        (429, [gemini_quota("GenerateRequestsPerDayPerProjectPerModel")]),
        (429, gemini_quota("PerMinute", "Quota exceeded for metric: requests, limit: 0, model: x")),
        (429, gemini_quota("PerMinute", "Quota exceeded, limit: 0\nPlease retry.")),
        (400, error("API key not valid.", details=[{"reason": "API_KEY_INVALID"}])),
        (400, {"detail": "Server is pinned to 'a'; requested 'b'."}),
        (400, error("x is not a valid model ID", code=400)),
        (400, error("'temperature' does not support 0", code="unsupported_value")),
    ],
    Failure.THROTTLED: [
        (429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")),
        (429, gemini_quota("PerMinute", "Quota exceeded for metric: requests, limit: 10")),
        (429, error(type="credit_limit")),
        (429, error("Rate limit reached", code="rate_limit_exceeded")),
    ],
    Failure.REJECTED: [
        (429, error("Request too large for this model on tokens per min", code="rate_limit_exceeded")),
        (413, error("Request too large for model", code="rate_limit_exceeded")),
        (403, error("Your input was flagged", metadata={"reasons": ["x"], "flagged_input": "..."})),
        (422, {"detail": [{"msg": "too long", "input": "The credit limit: 0"}]}),
    ],
    Failure.CONTEXT_EXCEEDED: [
        (403, error("Input exceeds the context length of the model")),
        (400, error(code="context_length_exceeded")),
        (400, error(metadata={"error_type": "context_length_exceeded"})),
        (400, {"object": "error", "message": "This model's maximum context length is 9", "code": 400}),
        (500, error(type="exceed_context_size_error", code=500)),
        (400, error("prompt is too long: 9 tokens > 8 maximum")),
        (400, error("input length and max_tokens exceed context limit")),
        (400, error("The input token count (9) exceeds the maximum")),
    ],
    Failure.OVERLOADED: [(503, error("Loading model", code=503))],
}


@pytest.mark.parametrize(("status", "kind"), [(s, kind) for kind, each in STATUSES.items() for s in each])
async def test_statuses(status, kind):
    failure = await Script(["<html>\n<b>no</b>\n</html>"], status).failure()
    assert failure.kind is kind
    assert str(failure).startswith(f"HTTP {status}") and str(failure).endswith("<html> <b>no</b> </html>")


@pytest.mark.parametrize(
    ("status", "body", "kind"), [(*b, kind) for kind, each in BODIES.items() for b in each]
)
async def test_bodies(status, body, kind):
    assert (await Script([body], status).failure()).kind is kind


@pytest.mark.parametrize(
    "body",
    [
        error("why"),
        [error("why")],
        {"error": "why"},
        {"detail": "why"},
        {"object": "error", "message": "why"},
        "why",
    ],
)
async def test_the_message_is_found_in_any_shape_of_body(body):
    assert str(await Script([body], 400).failure()) == "HTTP 400: why"


async def test_the_upstream_cause_behind_a_gateway_is_shown():
    body = error("Provider returned error", metadata={"raw": "temperature is out of range"})
    assert "temperature is out of range" in str(await Script([body], 400).failure())


async def test_a_long_or_binary_message_becomes_one_short_printable_line():
    message = str(await Script([b"\x1b[2J\xff\0\n" * 100_000], 500).failure())
    assert len(message) <= 300 and message.isprintable()


@pytest.mark.parametrize(
    ("status", "headers", "kind"),
    [
        (402, {"Retry-After": "1"}, Failure.THROTTLED),
        (400, {"x-should-retry": "true"}, Failure.SERVER_ERROR),
        (500, {"x-should-retry": "false"}, Failure.REJECTED),
        (401, {"x-should-retry": "false"}, Failure.FATAL),
    ],
)
async def test_headers_can_overrule_the_status(status, headers, kind):
    assert (await Script([error()], status, headers).failure()).kind is kind


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500", "Retry-After": "9"}, 1.5),
        ({"retry-after-ms": "soon", "Retry-After": "0.25"}, 0.25),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"x-ratelimit-reset": "2"}, 2),
        *(
            ({"Retry-After": bad}, None)
            for bad in ("-1", "nan", "inf", "soon", "1 Jan 99999999999 00:00 GMT")
        ),
    ],
)
async def test_waits(headers, seconds):
    assert (await Script([error()], 429, headers).failure()).retry_after == seconds


async def test_waits_given_as_a_moment_or_in_the_body():
    later = time.time() + 1000
    for headers in (
        {"Retry-After": formatdate(later, usegmt=True)},
        {"X-RateLimit-Reset": f"{later * 1000:.0f}"},
    ):
        assert (await Script([error()], 429, headers).failure()).retry_after == pytest.approx(1000, abs=60)
    assert (await Script([gemini_quota("PerMinute")], 429).failure()).retry_after == 36


@pytest.mark.parametrize(
    ("headers", "announced"),
    [
        ({"x-ratelimit-limit-requests": "60", "x-ratelimit-limit-tokens": "900"}, AnnouncedLimits(60, 900)),
        ({"anthropic-ratelimit-requests-limit": "50"}, AnnouncedLimits(50, None)),
        (
            {"x-ratelimit-limit-requests": "14400", "x-ratelimit-limit-tokens": "900", "x-groq-region": "a"},
            AnnouncedLimits(None, 900),
        ),
        ({"x-ratelimit-limit-requests": "-1", "x-ratelimit-limit-tokens": "0"}, None),
    ],
)
async def test_announced_limits_outlast_a_reply_without_them(headers, announced):
    script = Script([error()], 429, headers)
    async with serving(script.handle) as url, client() as model:
        with pytest.raises(RequestError):
            await model.send(url, QUESTION, CAP, 20)
        script.pieces, script.status, script.headers = [completion()], 200, {}
        await model.send(url, QUESTION, CAP, 20)
    assert model.announced == announced


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        (WITH_TOOLS, 400, "smol does not support tools"),
        (WITH_TOOLS, 400, '"auto" tool choice requires --enable-auto-tool-choice'),
        (WITH_TOOLS, 500, "tools param requires --jinja flag"),
        (WITH_TOOLS, 404, "No endpoints found that support tool use"),
        (WITH_TOOLS, 400, "Function calling is not enabled for this model"),
        (WITH_SCHEMA, 400, "This response_format type is unavailable now"),
        (WITH_SCHEMA, 422, "Unexpected fields in the request: {'response_format'}"),
    ],
)
async def test_a_refused_feature_is_named(request_, status, message):
    script = Script([error(message)], status)
    with pytest.raises(UnsupportedFeature, match="tools" if request_.tools else "schema") as caught:
        await script.ask(request=request_)
    assert message in str(caught.value)
    assert isinstance(await script.failure(), RequestError)  # the same words, when the feature was not used


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, error("The context length that we support is passed by tools"), Failure.CONTEXT_EXCEEDED),
        (503, error("The tool service is unavailable"), Failure.OVERLOADED),
        (500, error("Unexpected error while parsing a tool call; contact support"), Failure.SERVER_ERROR),
    ],
)
async def test_other_errors_that_mention_tools_are_not_refusals(status, body, kind):
    assert (await Script([body], status).failure(request=WITH_TOOLS)).kind is kind


@pytest.mark.parametrize("request_", [WITH_TOOLS, WITH_SCHEMA])
async def test_raw_completions_refuse_features_before_sending(request_):
    script = Script([completion()])
    with pytest.raises(UnsupportedFeature, match="openai_completions"):
        await script.ask("openai_completions", request_)
    assert not script.seen


QUOTAS = [
    (429, "Rate limit reached for model `m` on tokens per day (TPD): Limit 500000, Used 499990. Try in 7m."),
    (429, "Rate limit reached for m on requests per day (RPD): Limit 200."),
    (429, "Your prepayment credits are depleted. Please go to AI Studio to manage your billing."),
    (429, "Rate limit exceeded: free-models-per-day. Add 10 credits to unlock more."),
    (429, "Your project has exceeded its monthly spending cap."),
    (429, "Your account is suspended due to insufficient balance, please recharge"),
    (429, "Your team has either used all available credits or reached its monthly spending limit."),
    (429, "You have exceeded your monthly included credits."),
    (400, "Daily request limit reached, and you are out of credits."),
]


@pytest.mark.parametrize(("status", "words"), QUOTAS)
async def test_a_spent_quota_stops_the_model_in_the_servers_words(status, words):
    failure = await Script(
        [error(words, code="rate_limit_exceeded")], status, {"Retry-After": "420"}
    ).failure()
    assert failure.kind is Failure.FATAL and words in str(failure)


@pytest.mark.parametrize(
    "words",
    [
        "Rate limit reached on tokens per minute (TPM): Limit 6000. Upgrade for 1M tokens per day.",
        "Rate limit exceeded: free-models-per-min.",
        "You exceeded your current quota, please check your plan and billing details.",
    ],
)
async def test_a_limit_that_soon_passes_is_waited_for(words):
    assert (await Script([error(words)], 429).failure()).kind is Failure.THROTTLED


@pytest.mark.parametrize(
    "words",
    [
        "max_tokens is too large: 32000. This model supports at most 16384 completion tokens.",
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens for m",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "`max_completion_tokens` must be less than or equal to `8192`",
        "The request has a maxOutputTokens value of 32000 but the supported range is from 1",
        "max_tokens=32000 cannot be greater than max_model_len=4096.",
        "Range of max_tokens should be [1, 8192]",
        "This model's maximum context length is 16384 tokens. However, you requested 32090 tokens "
        "(90 in the messages, 32000 in the completion).",
    ],
)
async def test_a_cap_that_no_prompt_could_have_stops_the_model_and_names_the_key(words):
    failure = await Script([error(words)], 400).failure()
    assert failure.kind is Failure.FATAL and "decoding.max_tokens" in str(failure)


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 32768 tokens. However, you requested 33000 tokens "
        "(1000 in the messages, 32000 in the completion).",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193. Given: 7000 and 2000",
    ],
)
async def test_a_cap_that_a_shorter_prompt_could_have_fails_only_the_item(words):
    assert (await Script([error(words)], 400).failure()).kind is Failure.CONTEXT_EXCEEDED


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("provider", "body"),
    [
        (
            "openai",
            {"error": "Unexpected endpoint or method. (POST /chat/completions). Returning 200 anyway"},
        ),
        ("openai", {"detail": "Not Found"}),
        ("openai", {"code": 500, "msg": "404 NOT_FOUND", "success": False}),
        ("openai", "404 page not found"),
        ("anthropic", "<html><pre>Cannot POST /messages</pre></html>"),
        ("gemini", {"message": "Route /models/m not found"}),
    ],
)
async def test_a_200_that_says_the_path_is_wrong_stops_the_model(provider, body, stream):
    failure = await Script([body]).failure(provider, stream=stream)
    assert failure.kind is Failure.FATAL and "base_url" in str(failure)
