"""Replies in the shapes that the `openai` package's types describe, and cache counts in every protocol."""

import pytest

from providers.failures import Failure
from providers.messages import Message, Request, ToolCall
from tests.providers.servers import CAP, CHAT_PROVIDERS, QUESTION, Script, client, completion, simulator, sse

PROVIDER = "openai_responses"
THINKING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAA"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "add", "arguments": "{}"}
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def said(text, **fields):
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
        **fields,
    }


def script(stream, *output, status="completed", **fields):
    response = {"status": status, "output": list(output), "error": None, **fields}
    return Script(sse({"type": f"response.{status}", "response": response}) if stream else [response])


async def replayed(reply):
    server = script(False, said("ok"))
    await server.ask(
        PROVIDER, Request((*QUESTION.messages, reply.as_message(), Message("user", "Check it.")))
    )
    return server.seen[0][1]["input"][1:-1]


@streamed_or_not
async def test_reasoning_and_phases_go_back_unchanged_even_without_tools(stream):
    output = [THINKING, said("Maybe 6.", phase="commentary"), said("7", phase="final_answer", id="msg_1")]
    reply = await script(stream, *output).ask(PROVIDER, stream=stream)
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("7", "Maybe 6.", "stop")
    assert await replayed(reply) == output


async def test_reasoning_that_the_server_would_refuse_is_not_sent_back():
    cut = await script(False, said("So far"), THINKING, status="incomplete").ask(PROVIDER)
    assert await replayed(cut) == [{"role": "assistant", "content": "So far"}]
    unstored = await script(False, THINKING | {"encrypted_content": None}, CALL).ask(PROVIDER)
    assert unstored.tool_calls == (ToolCall("call_1", "add", "{}"),)
    assert await replayed(unstored) == [{key: CALL[key] for key in CALL if key != "id"}]


async def test_raw_reasoning_wins_over_its_summary():
    parts = {"summary": [{"text": "short"}], "content": [{"text": "long"}]}
    assert (await script(False, THINKING | parts, said("7")).ask(PROVIDER)).reasoning == "long"


@streamed_or_not
@pytest.mark.parametrize(
    ("reason", "finish"),
    [("max_output_tokens", "length"), ("content_filter", "content_filter"), ("steered", "steered")],
)
async def test_an_incomplete_response_keeps_its_reason_and_its_bill(stream, reason, finish):
    fields = {"incomplete_details": {"reason": reason}, "usage": {"input_tokens": 5, "output_tokens": 90}}
    reply = await script(stream, THINKING, status="incomplete", **fields).ask(PROVIDER, stream=stream)
    assert (reply.text, reply.finish_reason, reply.output_tokens) == ("", finish, 90)


@pytest.mark.parametrize(("tokens", "finish"), [(CAP.max_tokens, "length"), (CAP.max_tokens - 1, "stop")])
async def test_a_reply_that_fills_the_cap_was_cut_off_whatever_its_status(tokens, finish):
    reply = await script(False, said("So far"), usage={"output_tokens": tokens}).ask(PROVIDER)
    assert reply.finish_reason == finish


@pytest.mark.parametrize("stream", [False, True])
async def test_a_refusal_in_words_is_the_models_reply(stream):
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    reply = await script(stream, refusal).ask(PROVIDER, stream=stream)
    assert (reply.text, reply.finish_reason) == ("No.", "declined")


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", Failure.BROKEN_REPLY),
        ("rate_limit_exceeded", Failure.THROTTLED),
        ("invalid_prompt", Failure.REJECTED),
        ("bio_policy", Failure.REJECTED),
        ("context_length_exceeded", Failure.CONTEXT_EXCEEDED),
        ("insufficient_quota", Failure.FATAL),
    ],
)
async def test_errors_are_sorted_by_their_code_wherever_they_come(code, kind):
    error = {"code": code, "message": "the cause"}
    for server in (
        script(False, status="failed", error=error),
        script(True, status="failed", error=error),
        Script(sse({"type": "error", **error})),
        Script(sse({"type": "error", "error": error})),
    ):
        failure = await server.failure(PROVIDER, stream=True)
        assert (failure.kind, "the cause" in str(failure)) == (kind, True)


@pytest.mark.parametrize("body", [{"status": "queued", "output": []}, completion(content="7")])
async def test_what_is_no_finished_response_is_never_a_result(body):
    assert (await Script([body]).failure(PROVIDER)).kind is Failure.BROKEN_REPLY


async def test_a_stream_needs_its_last_event_but_that_may_leave_out_the_items():
    events = [
        {"type": "response.output_item.added", "item": THINKING | {"encrypted_content": "g"}},
        {"type": "response.some_new_event.delta", "delta": {"of": "any shape"}},
        {"type": "response.output_item.done", "item": THINKING},
        {"type": "response.output_item.done", "item": CALL},
    ]
    assert (await Script(sse(*events)).failure(PROVIDER, stream=True)).kind is Failure.BROKEN_REPLY
    last = {"type": "response.completed", "response": {"output": []}}
    reply = await Script(sse(*events, last)).ask(PROVIDER, stream=True)
    assert (reply.native, reply.finish_reason) == ([THINKING, CALL], "tool_calls")


@streamed_or_not
@pytest.mark.parametrize("provider", CHAT_PROVIDERS)
async def test_the_caches_tokens_are_counted_inside_the_input(provider, stream):
    opening = Message("system", "x" * 400)
    async with simulator(prompt_cache=True) as url, client(provider, stream=stream) as model:
        await model.send(url, Request((opening, Message("user", "first"))), CAP, 20)
        reply = await model.send(url, Request((opening, Message("user", "y" * 38))), CAP, 20)
    written = 0 if provider == "gemini" else 10  # Gemini charges nothing for a write
    assert (reply.input_tokens, reply.cached_tokens, reply.cache_write_tokens) == (110, 100, written)


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "prompt_cache_hit_tokens": 80},
        {"prompt_tokens": 100, "cached_tokens": 80, "prompt_tokens_details": None},
        {"prompt_tokens": 20, "cache_read_input_tokens": 80, "total_tokens": 105},
    ],
)
async def test_other_servers_words_for_cached_tokens(usage):
    reply = await Script([completion(content="7") | {"usage": usage | {"completion_tokens": 5}}]).ask()
    assert (reply.input_tokens, reply.cached_tokens, reply.output_tokens) == (100, 80, 5)
