"""Which replies are the model's own attempt."""

import random
from dataclasses import replace

import pytest

from orchestrator.reply_validation.doubts import Doubt, doubt_about
from orchestrator.reply_validation.fair_try import Cause, Evidence, why_unfair
from orchestrator.reply_validation.model_names import is_same_model
from providers import finishes
from providers.messages import Message, Reply, Request
from tests.providers.servers import ADD, CALLS, QUESTION, SCHEMA

WITH_TOOLS = replace(QUESTION, tools=(ADD,))
WITH_SCHEMA = replace(QUESTION, schema=SCHEMA)
WORDS = ["the", "court", "shall", "increase", "offense", "level", "if", "a", "firearm", "was", "used."]
PROSE = " ".join(random.Random(0).choices(WORDS, k=17_000))[:90_000]


def cause(reply, request=QUESTION, **more):
    unfair = why_unfair(request, reply, **more)
    return unfair.cause if unfair else doubt_about(request, reply)


def after_a_tool(result="7"):
    turns = Message("assistant", "", CALLS), Message("tool", result, answers=CALLS[0])
    return Request((*QUESTION.messages, *turns), (ADD,))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply("", output_tokens=0), Doubt.SILENT),
        (Reply(" \n"), Doubt.SILENT),
        (Reply("", output_tokens=900), Doubt.SILENT),
        (Reply("", finish_reason="length", output_tokens=0), Doubt.SILENT),
        (Reply("", finish_reason="tool_calls"), Doubt.SILENT),
        (Reply("", finish_reason="length", output_tokens=32_000), Doubt.SILENT),
        (Reply("", "Still thinking", "length"), None),
        (Reply("", "It is 7."), Doubt.ONLY_REASONING),
        (Reply("", tool_calls=CALLS, finish_reason="tool_calls"), None),
        (Reply("7", finish_reason="eos"), None),
        (Reply("", finish_reason="malformed_function_call"), None),
        (Reply("S3 =", finish_reason="content_filter"), Cause.FILTERED),
        (Reply("S3 =", finish_reason="recitation"), Cause.FILTERED),
        (Reply("S3 =", finish_reason="malformed_response"), Cause.ABORTED),
        (Reply("S3 =", finish_reason="continuation"), Cause.UNFINISHED),
        (Reply("S3 =", finish_reason="missing_thought_signature"), Cause.UNSUPPORTED),
        (Reply("S3 =", finish_reason="pup_limited_disabled"), Cause.ACCOUNT_DISABLED),
        (Reply("S3 =", finish_reason="something_new"), Doubt.UNKNOWN_FINISH),
    ],
    ids=str,
)
def test_how_a_reply_ended(reply, expected):
    assert cause(reply) is expected


@pytest.mark.slow
def test_every_finish_reason_in_the_vendors_packages_is_known():
    from anthropic.types import StopReason
    from google.genai.types import FinishReason

    names = [each.value.lower() for each in FinishReason if "IMAGE" not in each.value]
    for name in {*names, *StopReason.__args__} - {"finish_reason_unspecified"}:
        finish = finishes.SYNONYMS.get(name, name)
        assert cause(Reply("7", finish_reason=finish)) is not Doubt.UNKNOWN_FINISH, name


@pytest.mark.parametrize("finish", ["length", "stop"])
@pytest.mark.parametrize(
    "garbage",
    [
        "!" * 4000,
        "G" * 40,
        "<unk>" * 500,
        "<pad> " * 500,
        "\ufffd" * 300,
        "\x00" * 300,
        " ".join(random.Random(0).choices(["Ẕĉ", "ствен", "_wrap", "漢字", "')){", "ategor", "ولا"], k=500)),
    ],
    ids=lambda text: ascii(text[:6]),
)
def test_garbage_is_doubted_whatever_it_is_made_of(garbage, finish):
    assert cause(Reply(garbage, finish_reason=finish)) is Doubt.GARBLED
    assert cause(Reply("", garbage, finish)) is Doubt.GARBLED


@pytest.mark.parametrize(
    ("text", "finish", "expected"),
    [
        ("S3 = 3 + 4 = 7\nS4 = " + "!" * 300, "length", Doubt.GARBLED),
        ("S3 = 1 / 3 = 0." + "3" * 3000, "length", None),
        ("Wait, that is not right. Let me check it again. " * 80, "length", None),
        ("第三步：3 加 4 等于 7。" * 80, "length", None),
        ("I would rather not answer.", "stop", None),
        ("deny", "stop", None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_models_own_loops_and_short_answers_are_not_garbage(text, finish, expected):
    assert cause(Reply(text, finish_reason=finish)) is expected


def test_silence_is_the_servers_where_it_counts_prompts_and_read_none_of_this_one():
    unread = Reply("", input_tokens=0, output_tokens=0)
    assert cause(unread, evidence=Evidence(counts_prompts=True)) is Cause.EMPTY
    assert cause(unread) is Doubt.SILENT


def test_a_reply_that_breaks_a_schema_is_the_models_once_the_server_has_held_one():
    assert cause(Reply("The sum is 7."), WITH_SCHEMA, evidence=Evidence(holds_schemas=True)) is None


def test_a_model_may_have_nothing_to_add_to_its_tool_calls():
    assert cause(Reply("", output_tokens=2), after_a_tool()) is None
    assert cause(Reply("", output_tokens=0), after_a_tool()) is Doubt.SILENT


@pytest.mark.parametrize(
    ("prompt", "tokens", "cut"),
    [
        (PROSE, 2050, True),
        (PROSE, 3333, True),
        (PROSE[:25_000], 4096, True),
        ("x" * 90_000, 2050, True),
        ("法院应当提高" * 9000, 2050, True),
        (PROSE, 17_500, False),
        (PROSE, 11_500, False),  # a tokenizer that merges phrases
        (PROSE[:20_000], 4096, False),
        (PROSE, None, False),
        (PROSE, 0, False),
        (PROSE, 12, False),  # all but the last few were cached, and the server counts only the rest
        (("|" + "-" * 120 + "|\n" + " " * 80 + "rule\n") * 300, 2048, False),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_prompt_is_cut_only_where_no_tokenizer_could_give_that_count(prompt, tokens, cut):
    unfair = why_unfair(Request.of(prompt), Reply("7", input_tokens=tokens))
    assert bool(unfair) is cut
    assert not cut or (unfair.cause is Cause.PROMPT_CUT and "context" in unfair.detail)


def test_a_count_that_fills_the_stated_context_is_a_cut_however_little_was_lost():
    request, known = Request.of(PROSE[:15_000]), Evidence(context=4096)
    causes = [cause(Reply("7", input_tokens=n), request, evidence=known) for n in (4000, 4096, 5000)]
    assert causes == [None, Cause.PROMPT_CUT, None]


def test_a_conversation_whose_count_falls_has_lost_its_start():
    request, reply = after_a_tool(PROSE[:25_000]), Reply("7", input_tokens=3700)
    assert cause(reply, request, tokens_before=3900) is Cause.PROMPT_CUT
    assert cause(reply, request, tokens_before=3500) is None
    # Hosts of one model count its tools differently.
    assert cause(reply, after_a_tool(PROSE[:15_000]), tokens_before=3900) is None


def test_once_a_window_is_known_a_prompt_just_over_it_is_seen_to_be_cut():
    request, reply = Request.of(PROSE[:8000]), Reply("7", input_tokens=2050)
    assert (cause(reply, request), cause(reply, request, evidence=Evidence(cut_to=2050))) == (
        None,
        "prompt_cut",
    )


@pytest.mark.parametrize(
    "text", ['<tool_call>{"name":"add"}</tool_call>', "[TOOL_CALLS]add{}", "<function=add>"]
)
def test_a_call_left_as_text_names_the_parser_unless_the_parser_is_known_to_work(text):
    assert "--tool-call-parser" in why_unfair(WITH_TOOLS, Reply(text)).detail
    assert cause(Reply(text), WITH_TOOLS, evidence=Evidence(parses_tool_calls=True)) is None
    assert cause(Reply(text)) is None


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply('{"sum": 7}'), None),
        (Reply('<think>Hm.</think>\n{"sum": 7}'), None),
        (Reply('{"sum": ', finish_reason="length"), None),
        (Reply('{"sum": ', finish_reason="safety"), Cause.FILTERED),
        (Reply("The sum is 7."), Cause.UNSUPPORTED),
        (Reply('{"total": 7}'), Cause.UNSUPPORTED),
    ],
)
def test_a_schema_must_have_held(reply, expected):
    assert cause(reply, WITH_SCHEMA) is expected


@pytest.mark.parametrize(
    ("first", "other", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4o-2024-08-06", "gpt-4o-2024-11-20", True),
        ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929", True),
        ("qwen/qwen3-14b:free", "Qwen/Qwen3-14B-FP8", True),
        ("gemini-2.5-flash", "models/gemini-2.5-flash-preview-05-20", True),
        ("magistral-small-latest", "magistral-small-2509", True),
        ("accounts/fireworks/models/llama-v3p1-8b", "meta/llama-3.1-8b", True),
        ("org/smol@main", "/weights/smol.gguf", True),
        ("gpt-4o", "gpt-4o-mini", False),
        ("qwen3:14b", "qwen3:4b", False),
        ("qwen3-1.7b", "qwen3-17b", False),
        ("claude-sonnet-4-20250514", "claude-sonnet-4-5-20250929", False),
        ("deepseek-chat", "deepseek-reasoner", False),
        ("run/checkpoint-1000", "run/checkpoint-2000", False),
        ("model-a", "model-b", False),
    ],
)
def test_names_of_one_model(first, other, same):
    assert is_same_model(first, other) is is_same_model(other, first) is same


def test_another_model_is_named_beside_the_first_unless_it_is_an_alias():
    reply = Reply("7", served_model="big-v2")
    assert "from small, and then from big-v2" in why_unfair(QUESTION, reply, Evidence("small")).detail
    assert cause(reply, evidence=Evidence("small", aliases=["big-*"])) is None
    assert cause(Reply("7"), evidence=Evidence("small")) is None
