"""A response that describes an attempt by the model is a reply, whatever its status and however it came."""

import json
from contextlib import aclosing

import msgspec
import pytest
from aiohttp import web

from orchestrator.config.price import Price
from providers import finishes
from providers.batch import BATCH_APIS
from providers.batch.base import Result
from providers.client import wire_body
from providers.endpoint import Decoding, Endpoint
from providers.errors.attempts import reply_in_error
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request
from tests.providers.servers import ADD, CAP, QUESTION, Script, client, completion, delta, serving, sse

WITH_TOOLS = Request(QUESTION.messages, (ADD,))
WRITTEN = "<function=add>{\"a\": 'the context length'"
CUT_OFF = "Could not finish the message because max_tokens or model output limit was reached."
ERRORS = [
    (400, {"code": "tool_use_failed", "failed_generation": WRITTEN}, "malformed_function_call", WRITTEN),
    (400, {"code": "json_validate_failed", "failed_generation": WRITTEN}, "malformed_json", WRITTEN),
    (400, {"code": "output_parse_failed", "failed_generation": WRITTEN}, "malformed_output", WRITTEN),
    (
        400,
        {
            "code": "json_validate_failed",
            "failed_generation": "max completion tokens reached before generating a valid document",
        },
        "length",
        "",
    ),
    (400, {"message": CUT_OFF}, "length", ""),
    (500, f"error parsing tool call: raw='{WRITTEN}', err=invalid character", "unparsed_tool_call", WRITTEN),
    (500, {"code": 500, "message": "Failed to parse tool call arguments as JSON"}, "unparsed_tool_call", ""),
    (500, {"message": f"Failed to parse input at pos 12: {WRITTEN}"}, "unparsed_tool_call", WRITTEN),
]


async def batch_line(provider, status, body, request=QUESTION):
    api = BATCH_APIS[provider](Endpoint(provider, "m"), "http://127.0.0.1:1", 1)
    api.aclose = api.close
    async with aclosing(api):
        return api.reply(Result(status, json.dumps(body).encode()), request)


@pytest.mark.parametrize(("status", "error", "finish", "text"), ERRORS)
async def test_an_error_that_describes_an_attempt_is_a_reply(status, error, finish, text):
    body = {"error": error}
    through_a_gateway = {"error": {"message": "Provider error", "metadata": {"raw": json.dumps(body)}}}
    replies = [
        await Script([body], status).ask(request=WITH_TOOLS),
        await Script([through_a_gateway], status).ask(request=WITH_TOOLS),
        await Script([body]).ask(request=WITH_TOOLS),
        await Script(sse(delta(role="assistant"), body)).ask(request=WITH_TOOLS, stream=True),
        await Script([body], status).ask("openai_responses", request=WITH_TOOLS),
        await batch_line("openai", status, body, WITH_TOOLS),
        reply_in_error(f"Error code: {status} - {body}"),
        reply_in_error(f"BadRequestError({f'Error code: {status} - {body}'!r})"),
        reply_in_error(f"litellm.BadRequestError: GroqException - {json.dumps(body)}"),
    ]
    assert [(each.finish_reason, each.text) for each in replies] == [(finish, text)] * len(replies)
    assert finish in finishes.BY_MODEL
    assert [Price(1, 1).cost(each) for each in replies] == [None] * len(replies)


async def test_an_error_for_a_spent_cap_counts_the_cap():
    reply = await Script([{"error": {"message": CUT_OFF}}], 400).ask()
    assert reply.output_tokens == CAP.max_tokens


async def test_a_long_malformed_reply_is_kept_whole():
    error = {"code": "json_validate_failed", "failed_generation": "{" * 200_000}
    assert (await Script([{"error": error}], 400).ask()).text == error["failed_generation"]


@pytest.mark.parametrize(
    "body",
    ["", "{", "Internal error", '{"error": 3}', "[]", '{"detail": [{"input": "why tool_use_failed?"}]}'],
)
def test_other_errors_describe_no_attempt(body):
    assert reply_in_error(body) is None


async def test_a_parser_that_fails_where_no_tool_was_offered_is_the_servers_fault():
    failure = await Script([{"error": "Failed to parse input at pos 3: x"}], 500).failure()
    assert failure.kind is Failure.SERVER_ERROR


USAGE = {"usage": {"prompt_tokens": 5, "completion_tokens": 40}}
HOST_FAILED = {"error": {"code": 502, "message": "the host failed"}}
FAILED_RESPONSE = {
    "status": "failed",
    "error": {"code": "server_error", "message": "the host failed"},
    "output": [{"type": "message", "content": [{"type": "output_text", "text": "S1"}]}],
    "usage": {"input_tokens": 5, "output_tokens": 40},
}


@pytest.mark.parametrize(
    ("provider", "pieces", "finish"),
    [
        ("openai", [completion("abort", content="S1") | USAGE], "abort"),
        ("openai", sse(delta(content="S1"), delta("abort"), {"choices": []} | USAGE), "abort"),
        ("openai", sse(delta(content="S1"), delta("error") | HOST_FAILED | USAGE), "error"),
        ("openai", sse(delta("abort", content="S1"), delta("stop") | USAGE), "abort"),
        ("openai_responses", [FAILED_RESPONSE], "error"),
    ],
)
async def test_a_reply_that_the_server_gave_up_on_keeps_its_text_and_usage(provider, pieces, finish):
    reply = await Script(pieces).ask(provider, stream=len(pieces) > 1)
    assert (reply.finish_reason, reply.text, reply.input_tokens, reply.output_tokens) == (finish, "S1", 5, 40)


@pytest.mark.parametrize(
    ("provider", "body", "finish"),
    [
        ("openai", completion(content=None), "stop"),
        ("openai_completions", {"choices": [{"text": "", "finish_reason": "stop"}]}, "stop"),
        ("anthropic", {"content": [], "stop_reason": "end_turn"}, "stop"),
        ("gemini", {"candidates": [{"finishReason": "STOP"}]}, "stop"),
        ("openai", {"choices": []} | USAGE, "error"),
        ("gemini", {"usageMetadata": {"promptTokenCount": 5}}, "error"),
    ],
)
async def test_an_empty_200_is_a_reply(provider, body, finish):
    reply = await Script([body]).ask(provider)
    assert (reply.text, reply.finish_reason) == ("", finish)


@pytest.mark.parametrize("reply", [Reply("7", None, "stop", 0, 0), Reply("7", None, "stop", 9, 0)])
def test_counts_of_zero_for_a_reply_with_text_are_not_taken_for_free(reply):
    assert Price(1, 1).cost(reply) is None


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens. However, your messages resulted in 5000 tokens.",
        "Your input exceeds the context window of this model. Please adjust your input and try again.",
        "Input tokens exceed the configured limit of 272000 tokens.",
        "prompt is too long: 210000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
        "The decoder prompt (length 5000) is longer than the maximum model length of 4096.",
        "Input length (5000 tokens) exceeds the maximum allowed length (4090 tokens).",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 30720]",
        "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.",
    ],
)
async def test_a_request_that_does_not_fit_the_window_is_named_so(message):
    body = {"error": {"message": message}}
    failures = [await Script([body], 400).failure(), await Script(sse(body)).failure(stream=True)]
    for provider in ("openai", "anthropic", "gemini"):
        with pytest.raises(RequestError) as caught:
            await batch_line(provider, 400, body)
        failures.append(caught.value)
    assert {each.kind for each in failures} == {Failure.CONTEXT_EXCEEDED}
    assert not Failure.CONTEXT_EXCEEDED.retryable


async def test_an_echoed_prompt_that_speaks_of_the_window_is_not_taken_for_too_long():
    body = {"detail": [{"msg": "field required", "input": "What is your context length?"}]}
    assert (await Script([body], 422).failure()).kind is Failure.REJECTED


async def test_a_refusal_by_anthropic_keeps_its_category():
    end = {"stop_reason": "refusal", "stop_details": {"type": "refusal", "category": "cyber"}}
    whole = await Script([end]).ask("anthropic")
    streamed = await Script(sse({"delta": end})).ask("anthropic", stream=True)
    assert [(each.finish_reason, each.finish_detail) for each in (whole, streamed)] == [
        ("refusal", "cyber")
    ] * 2


async def test_a_call_that_broke_its_schema_is_the_models_and_is_not_run():
    call = {"type": "tool_use", "id": "a", "name": "add", "input": {}}
    reply = await Script([{"content": [call], "stop_reason": "schema_enforcement_failed"}]).ask("anthropic")
    assert reply.finish_reason in finishes.BY_MODEL
    assert not reply.tool_calls


def said(text, finish="stop", **choice):
    return {"choices": [{"message": {"content": text}, "finish_reason": finish, **choice}]}


def by_anthropic(text, reason, matched=None):
    return {"content": [{"type": "text", "text": text}], "stop_reason": reason, "stop_sequence": matched}


def by_gemini(text, finish="STOP", **candidate):
    return {
        "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": finish, **candidate}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 400},
    }


OPEN, END = "<answer>7", "</answer>"


@pytest.mark.parametrize(
    ("provider", "body", "stops", "text"),
    [
        ("openai", said(OPEN), [END], OPEN + END),
        ("openai", said(OPEN), ["<|im_end|>", f"{END}\n"], OPEN + END),
        ("openai", said(OPEN, stop_reason=END), [".", END], OPEN + END),
        ("openai", said(OPEN, matched_stop=END), [END], OPEN + END),
        ("openai", said('```json\n{"a": 1}'), ["\n```"], '```json\n{"a": 1}\n```'),
        ("openai", said(r"\boxed{7"), ["}"], r"\boxed{7}"),
        ("openai_completions", {"choices": [{"text": OPEN, "finish_reason": "stop"}]}, [END], OPEN + END),
        ("anthropic", by_anthropic(OPEN, "stop_sequence", END), [END], OPEN + END),
        ("gemini", by_gemini(OPEN), [END], OPEN + END),
        ("openai", said(OPEN + END), [END], OPEN + END),
        ("openai", said("7"), [END], "7"),
        ("openai", said("{}", stop_reason="\nQ:"), ["\nQ:"], "{}"),
        ("openai", said(OPEN, "length"), [END], OPEN),
        ("openai", said(OPEN), [".", END], OPEN),
        ("openai", said(OPEN, stop_reason="\n"), ["\n", END], OPEN),
        ("openai", said(OPEN, stop_reason=None), [END], OPEN),
        ("openai", said(OPEN, matched_stop=151645), [END], OPEN),
        ("anthropic", by_anthropic(OPEN, "end_turn"), [END], OPEN),
    ],
)
async def test_a_stop_string_is_put_back_only_where_it_closed_something(provider, body, stops, text):
    decoding = Decoding(1000, stop=tuple(stops))
    assert (await Script([body]).ask(provider, decoding=decoding)).text == text
    if provider != "anthropic":
        assert (await Script(sse(body)).ask(provider, decoding=decoding, stream=True)).text == text


async def in_parts(*parts, stream=False):
    """Gemini's reply, and the token that each request carried."""
    tokens = []

    async def handle(request):
        tokens.append((await request.json()).get("continuationToken"))
        part = parts[min(len(tokens), len(parts)) - 1]
        if "error" in part:
            return web.json_response(part, status=503)
        return web.Response(body=sse(part)[0]) if stream else web.json_response(part)

    async with serving(handle) as url, client("gemini", stream=stream) as model:
        return await model.send(url, QUESTION, CAP, 20), tokens


FIRST_PART = by_gemini("<ans", "CONTINUATION", continuationToken="dG9rZW4=")


@pytest.mark.parametrize("stream", [False, True])
async def test_an_unfinished_reply_is_asked_to_go_on(stream):
    reply, tokens = await in_parts(FIRST_PART, by_gemini("wer>"), stream=stream)
    assert tokens == [None, "dG9rZW4="]
    assert (reply.text, reply.finish_reason, reply.continuation) == ("<answer>", "stop", None)
    assert (reply.input_tokens, reply.reread_tokens, reply.output_tokens) == (20, 10, 800)


async def test_a_reply_that_would_go_on_for_ever_ends_at_the_cap():
    reply, tokens = await in_parts(FIRST_PART)
    assert (reply.finish_reason, len(tokens)) == ("length", 3)


async def test_a_failure_to_go_on_keeps_what_was_paid_for():
    reply, _ = await in_parts(FIRST_PART, {"error": {"message": "busy"}})
    assert (reply.finish_reason, reply.text, reply.output_tokens) == ("error", "<ans", 400)


def test_a_reply_that_was_logged_with_fewer_fields_is_still_read():
    assert msgspec.json.decode('{"text": "7", "finish_reason": "stop"}', type=Reply) == Reply("7")


async def test_a_long_header_is_read():
    script = Script([completion(content="7")], headers={"Set-Cookie": "a" * 60_000})
    assert (await script.ask()).text == "7"


@pytest.mark.parametrize(
    ("base_url", "extra_body", "store"),
    [
        ("https://api.openai.com/v1", {}, False),
        ("https://eu.api.openai.com/v1", {}, False),
        ("https://api.openai.com/v1", {"store": True}, True),
        ("https://api.openai.com.example.org/v1", {}, None),
        ("http://127.0.0.1:8000/v1", {}, None),
    ],
)
def test_only_openai_is_told_not_to_store_a_chat(base_url, extra_body, store):
    endpoint = Endpoint("openai", "m", extra_body=extra_body)
    assert wire_body(endpoint, QUESTION, CAP, base_url).get("store") is store
