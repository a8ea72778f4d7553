"""Each server's way of writing a reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.failures import Failure
from providers.messages import FINISH_LENGTH, FINISH_LOOP, Reply, Request, ToolCall
from providers.sse import EventSplitter
from tests.providers.servers import ADD, QUESTION, Script, as_bytes, completion, delta, sse, with_results

USAGE = {"prompt_tokens": 5, "completion_tokens": 9, "total_tokens": 14, "completion_tokens_details": None}
SEVEN = sse(delta(content="7"), delta("stop"))
CLAUDE_START = {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 1}}}


def candidate(*parts, finish=None, **fields):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": finish}], **fields}


def call(name=None, arguments="", **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


async def test_reasoning_that_used_the_whole_cap_is_a_result():
    script = Script([completion("length", content=None, reasoning="Hmm") | {"usage": USAGE}])
    assert await script.ask() == Reply("", "Hmm", FINISH_LENGTH, 5, 9)
    assert len(script.seen) == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "R"},
        {"reasoning_content": "R"},
        {"reasoning": "R", "reasoning_content": "R"},
        {"reasoning": "R", "reasoning_details": [{"type": "reasoning.text", "text": "R"}]},
        {"reasoning_details": [{"type": "reasoning.summary", "summary": "R"}, {"data": "sealed"}]},
    ],
)
async def test_reasoning_is_kept_once_under_any_name(fields):
    assert await Script([completion(content="7", **fields)]).ask() == Reply("7", "R")
    assert await Script(sse(delta(content=None, **fields)) + SEVEN).ask(stream=True) == Reply("7", "R")


async def test_inline_reasoning_stays_whole_in_the_text():
    events = sse(delta(content="<thi"), delta(content="nk>R</th"), delta("stop", content="ink>7"))
    assert await Script(events).ask(stream=True) == Reply("<think>R</think>7")


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("eos", "stop"),
        (None, "stop"),
        ("length", FINISH_LENGTH),
        ("model_length", FINISH_LENGTH),
        ("repetition", FINISH_LOOP),
        ("content_filter", "content_filter"),
        ("something_new", "something_new"),
    ],
)
async def test_finish_reasons(said, meant):
    assert (await Script([completion(said, content="7")]).ask()).finish_reason == meant


async def test_a_later_stop_does_not_hide_the_cap():
    assert (await Script(sse(delta("length"), delta("stop"))).ask(stream=True)).finish_reason == FINISH_LENGTH


async def test_a_refusal_in_words_is_the_models_reply():
    whole = await Script([completion(content=None, refusal="No.")]).ask()
    streamed = await Script(sse(delta(refusal="N"), delta("stop", refusal="o."))).ask(stream=True)
    assert whole == streamed == Reply("No.", None, "declined")


async def test_the_served_model_and_fingerprint_are_kept():
    reply = await Script([completion(content="7") | {"model": "m-1", "system_fingerprint": "fp"}]).ask()
    assert (reply.served_model, reply.fingerprint) == ("m-1", "fp")


async def test_reasoning_that_is_billed_only_in_the_total_is_counted():
    assert (await Script([completion() | {"usage": USAGE | {"total_tokens": 50}}]).ask()).output_tokens == 45


STREAMS = {
    "usage last": SEVEN + sse({"choices": [], "usage": USAGE}, "[DONE]"),
    "azure": sse({"choices": [], "model": ""}, {"choices": [{"index": 0}]}) + SEVEN + sse({"usage": USAGE}),
    "comments": [": OPENROUTER PROCESSING\n\n", ": keep-alive\n\n", *SEVEN, *sse(delta() | {"usage": USAGE})],
    "groq": sse(delta(content="7"), delta("stop") | {"x_groq": {"usage": USAGE}}, "[DONE]"),
    "crlf": [event.replace(b"\n", b"\r\n") for event in SEVEN + sse({"usage": USAGE}, "[DONE]")],
    "no space, no last newline": [*SEVEN, b"data:" + as_bytes({"usage": USAGE})],
    "byte order mark": [b"\xef\xbb\xbf", *SEVEN, "id: 1\nretry: 5\ndata:\n\n", *sse({"usage": USAGE})],
    "an unknown field": ["ping\n\n", *SEVEN, *sse({"usage": USAGE})],
    "a ping as data": [*sse(": ping"), *SEVEN, *sse("keep-alive", ': {"ping":1}', {"usage": USAGE})],
    "an event over several lines": [
        'data: {"choices":[{"delta":{"content":"7"}\n',
        'data: ,"finish_reason":"stop"}]}\n\n',
        *(f"data: {line}\n" for line in json.dumps({"usage": USAGE}, indent=1).splitlines()),
    ],
    "no blank lines": [event[:-1] for event in sse(": ping") + SEVEN + sse({"usage": USAGE}, "[DONE]")],
    "second choice": sse({"choices": [{"index": 1, "delta": {"content": "8"}}], "usage": USAGE}) + SEVEN,
    "not streamed after all": [json.dumps(completion(content="7") | {"usage": USAGE}, indent=2)],
}


@pytest.mark.parametrize("name", STREAMS)
async def test_stream_quirks(name):
    assert await Script(STREAMS[name]).ask(stream=True) == Reply("7", None, "stop", 5, 9)


async def test_a_stream_that_was_not_asked_for_is_read():
    assert await Script(SEVEN, headers={"Content-Type": "text/event-stream"}).ask() == Reply("7")


async def test_blank_lines_may_come_before_the_reply():
    assert await Script(["\n", "\r\n", completion(content="7")]).ask() == Reply("7")


BROKEN_STREAMS = {
    "ollama": (sse(delta(content="7"), delta(content="")), "no finish reason"),
    "done but unfinished": (sse(delta(content="7"), "[DONE]"), "no finish reason"),
    "empty": ([], "no finish reason"),
    "openrouter": (sse(delta("error") | {"error": {"message": "gone"}}), "gone"),
    "sglang": (sse({"error": {"message": "busy", "code": 503}}, "[DONE]"), "busy"),
    "llama.cpp": (
        [*sse(delta(content="7")), 'error: {"code":500,"message":"oom"}\n\n', *sse("[DONE]")],
        "oom",
    ),
    "groq": (sse(delta("stop", content="7") | {"x_groq": {"error": "over capacity"}}), "over capacity"),
    "error after the finish": (SEVEN + sse({"error": "late"}), "late"),
    "a damaged event": ([*sse(delta(content="1")), 'data: {"choices":[{"del\n\n', *SEVEN], "not JSON"),
    "the end of an event": (sse('tent":"1"}}]}') + SEVEN, "not JSON"),
    "a page": (["<html>Sign in</html>"], "Sign in"),
}


@pytest.mark.parametrize("name", BROKEN_STREAMS)
async def test_a_broken_stream_is_never_partial_text(name):
    pieces, cause = BROKEN_STREAMS[name]
    error = await Script(pieces).failure(stream=True)
    assert error.kind is Failure.BROKEN_REPLY and cause in str(error)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", {"error": {"code": 502, "message": "upstream"}}),
        ("openai", {"choices": [{"message": {"content": "par"}, "error": {"code": 502}}]}),
        ("openai", {"object": "error", "message": "flat", "code": 500}),
        ("openai", completion(content=["7"])),
        ("openai", {"choices": []}),
        ("openai", {"choices": [{}]}),
        ("openai", "null"),
        ("openai", ""),
        ("openai", "[" * 100_000),
        ("anthropic", {"content": [{"type": "text", "text": "par"}], "stop_reason": None}),
        ("anthropic", {"content": [{"type": "tool_use"}], "stop_reason": "tool_use"}),
        ("anthropic", {"content": [], "stop_reason": "end_turn", "usage": {"output_tokens": "many"}}),
        ("gemini", {}),
        ("gemini", []),
        ("gemini", candidate({"text": 7}, finish="STOP")),
    ],
    ids=lambda value: str(value)[:60],
)
async def test_a_broken_200_is_a_failure(provider, body):
    assert (await Script([body]).failure(provider)).kind is Failure.BROKEN_REPLY


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"code": 400, "message": "bad"}, Failure.REJECTED),
        ({"code": 429, "message": "slow down"}, Failure.THROTTLED),
        ({"code": 402, "message": "no credit"}, Failure.FATAL),
    ],
)
async def test_an_error_inside_a_200_is_sorted_by_its_code(error, kind):
    assert (await Script(sse({"error": error})).failure(stream=True)).kind is kind


async def test_a_huge_event_written_in_pieces_that_split_characters_is_exact():
    text = "é→🙂" * 240_000
    (line,) = sse(json.dumps(delta("stop", content=text), ensure_ascii=False))
    pieces = [line[at : at + 65_537] for at in range(0, len(line), 65_537)]
    assert len(line) > 2_000_000
    assert (await Script(pieces).ask(stream=True)).text == text


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text(), max_size=6), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 40))
def test_events_do_not_depend_on_how_the_network_splits_them(texts, newline, size):
    events = [{"text": text} for text in texts]
    written = sse(*(json.dumps(event, ensure_ascii=False) for event in events), "[DONE]")
    stream = b": ping\nevent: x\n".join(written).replace(b"\n", newline)
    splitter = EventSplitter()
    batches = [splitter.feed(stream[at : at + size]) for at in range(0, len(stream), size)]
    assert [event for batch in batches if batch for event in json.loads(batch)] == events
    assert not splitter.other_lines


async def test_half_a_surrogate_pair_is_replaced_everywhere():
    calls = [call("add", "\ud83d", id="\udc00")]
    reply = await Script([completion(content="a\ud83db", reasoning="\ude00", tool_calls=calls)]).ask()
    assert (reply.text, reply.reasoning) == ("a\ufffdb", "\ufffd")
    assert reply.tool_calls == (ToolCall("\ufffd", "add", "\ufffd"),)
    assert b"a\xef\xbf\xbdb" in json.dumps(reply.native, ensure_ascii=False).encode()


async def test_a_surrogate_pair_split_over_two_events_is_joined():
    assert (
        await Script(sse(delta(content="\ud83d"), delta("stop", content="\ude42"))).ask(stream=True)
    ).text == "🙂"


async def test_flawed_json_is_still_read():
    body = b'{"choices":[{"message":{"content":"7\xff"},"logprobs":-Infinity}],"usage":{"prompt_tokens":5.0}}'
    assert await Script([body]).ask() == Reply("7\ufffd", input_tokens=5)


@pytest.mark.parametrize(
    "fragments",
    [
        [
            call("f", id="a", index=0),
            call("g", "[", id="b", index=1),
            call(None, "{", index=0),
            call(index=1),
        ],
        [call("f", "{", id="a", index=0), call("g", "[", id="b", index=0)],
        [call("f", "{", id="a"), call("g", id="b"), call(None, "[")],
        [call("f", id="a", index=0), call("f", "{", index=0), call("g", "[", id="b", index=1)],
    ],
)
async def test_tool_calls_are_joined_and_their_arguments_left_as_written(fragments):
    reply = await Script(sse(*(delta(tool_calls=[each]) for each in fragments), delta("stop"))).ask(
        stream=True
    )
    assert reply.tool_calls == (ToolCall("a", "f", "{"), ToolCall("b", "g", "["))


async def replayed(provider, events, field):
    script = Script(sse(*events))
    request = Request(QUESTION.messages, (ADD,))
    reply = await script.ask(provider, request, stream=True)
    await script.ask(provider, with_results(request, reply), stream=True)
    return script.seen[1][1][field][1:]


async def test_openai_style_reasoning_is_replayed_with_tool_calls():
    made = call("add", "{}", id="a", type="function", extra_content={"google": {"thought_signature": "S"}})
    turn, result = await replayed(
        "openai", [delta("stop", reasoning_content="R", tool_calls=[made])], "messages"
    )
    assert turn == {"role": "assistant", "content": "", "tool_calls": [made], "reasoning_content": "R"}
    assert result == {"role": "tool", "content": "0", "tool_call_id": "a"}

    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "data": "D"}
    details = [text | {"text": "R"}, text | {"text": "S"}, text | {"text": "", "signature": "sig"}, sealed]
    events = [*(delta(reasoning_details=[each]) for each in details), delta("stop", tool_calls=[made])]
    turn, _ = await replayed("openai", events, "messages")
    assert turn["reasoning_details"] == [text | {"text": "RS", "signature": "sig"}, sealed]


async def test_anthropic_blocks_are_replayed_unchanged():
    redacted = {"type": "redacted_thinking", "data": "D"}
    use = {"type": "tool_use", "id": "a", "name": "add", "input": {}}
    events = [
        CLAUDE_START,
        {"index": 0, "content_block": {"type": "thinking", "thinking": ""}},
        {"index": 0, "delta": {"signature": "S"}},
        {"index": 1, "content_block": redacted},
        {"index": 2, "content_block": use},
        {"index": 2, "delta": {"partial_json": ""}},
        {"delta": {"stop_reason": "tool_use"}},
    ]
    turn, _ = await replayed("anthropic", events, "messages")
    assert turn["content"] == [{"type": "thinking", "thinking": "", "signature": "S"}, redacted, use]


async def test_gemini_signatures_are_replayed_and_no_id_is_invented():
    part = {"functionCall": {"name": "add", "args": {"a": 1}}, "thoughtSignature": "S"}
    turn, result = await replayed(
        "gemini", [candidate(part), candidate({"text": ""}, finish="STOP")], "contents"
    )
    assert turn == {"role": "model", "parts": [part]}
    assert result["parts"] == [{"functionResponse": {"name": "add", "response": {"output": "0"}}}]


@pytest.mark.parametrize(
    ("said", "meant"),
    [("stop_sequence", "stop"), ("model_context_window_exceeded", FINISH_LENGTH), ("refusal", "refusal")],
)
async def test_anthropic_counts_cached_input_and_may_send_no_text(said, meant):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 4}
    body = {"content": [], "stop_reason": said, "usage": usage | {"output_tokens": 9}}
    assert await Script([body]).ask("anthropic") == Reply(
        "", None, meant, 7, 9, cached_tokens=4, cache_write_tokens=2
    )


async def test_anthropic_usage_is_cumulative():
    counts = [
        {"delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": None, "output_tokens": n}}
        for n in (4, 9)
    ]
    assert await Script(sse(CLAUDE_START, *counts)).ask("anthropic", stream=True) == Reply(
        "", None, "stop", 5, 9
    )


async def test_anthropic_may_be_overloaded_after_a_200():
    events = sse(
        CLAUDE_START, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    )
    error = await Script(events).failure("anthropic", stream=True)
    assert error.kind is Failure.BROKEN_REPLY and "Overloaded" in str(error)


async def test_gemini_thinking_may_leave_no_content():
    usage = {"promptTokenCount": 5, "thoughtsTokenCount": 9}
    body = {"candidates": [{"finishReason": "MAX_TOKENS"}], "usageMetadata": usage}
    assert await Script([body]).ask("gemini") == Reply("", None, FINISH_LENGTH, 5, 9)
    assert await Script([candidate(finish="SAFETY")]).ask("gemini") == Reply("", None, "safety")


async def test_a_prompt_that_gemini_blocks_fails_the_item():
    error = await Script([{"promptFeedback": {"blockReason": "SAFETY"}}]).failure("gemini")
    assert error.kind is Failure.REJECTED and "SAFETY" in str(error)


@pytest.mark.parametrize("before", [[], sse(candidate({"text": "par"}))])
async def test_gemini_may_break_a_stream_with_bare_json(before):
    bare = json.dumps([{"error": {"code": 503, "message": "try later"}}], indent=2)
    error = await Script([*before, bare]).failure("gemini", stream=True)
    assert error.kind is Failure.BROKEN_REPLY and "try later" in str(error)


def thinking(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    "pieces",
    [
        [completion(content=[thinking("3 + 4"), {"type": "text", "text": "It is 7"}])],
        [completion(content=[{"type": "thinking", "thinking": "3 + 4"}, {"text": "It is 7"}])],
        [completion(content=[{"type": "reasoning", "summary": [{"text": "3 + 4"}]}, {"text": "It is 7"}])],
        sse(
            delta(content=[thinking("3 +")]),
            delta(content=[thinking(" 4"), {"type": "text", "text": "It"}]),
            delta("stop", content=" is 7"),
        ),
    ],
)
async def test_content_in_parts_is_stored_with_its_reasoning_apart(pieces):
    assert await Script(pieces).ask(stream=len(pieces) > 1) == Reply("It is 7", "3 + 4")


async def test_reasoning_that_came_in_parts_is_replayed_in_parts():
    reply = await Script([completion(content=[thinking("hm")], tool_calls=[call("f", "{}", id="a")])]).ask()
    assert reply.native["content"] == [thinking("hm")] and "reasoning" not in reply.native
