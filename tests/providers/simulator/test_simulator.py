import asyncio
import subprocess
import sys

import aiohttp
import pytest

from providers.endpoint import Decoding
from providers.failures import AnnouncedLimits, Failure, RequestError
from providers.messages import FINISH_LENGTH, FINISH_LOOP, Message, Reply, Request
from providers.protocols import PROTOCOLS
from providers.simulator.behaviour import TRANSPORT_FAULTS
from suites.errors import InputError
from tests.providers.servers import (
    ADD,
    ANSWER,
    CALLS,
    CAP,
    CHAT_PROVIDERS,
    QUESTION,
    SCHEMA,
    THOUGHT,
    client,
    simulator,
    tutor,
    with_results,
)

streamed_or_not = pytest.mark.parametrize("stream", [False, True])
each_chat = pytest.mark.parametrize("provider", CHAT_PROVIDERS)
each_protocol = pytest.mark.parametrize("provider", PROTOCOLS)


async def ask(url, request=QUESTION, decoding=CAP, deadline_s=20, **settings):
    async with client(**settings) as model:
        return await model.send(f"{url}/v1", request, decoding, deadline_s)


async def failure(url, **settings):
    with pytest.raises(RequestError) as caught:
        await ask(url, **settings)
    return caught.value


async def call(url, body=None):
    async with aiohttp.request("GET" if body is None else "POST", url, json=body) as response:
        return response.status, await response.json()


async def counts(url):
    return (await call(f"{url}/sim/stats"))[1]["models"]["sim-a"]


@streamed_or_not
@each_chat
async def test_text_reasoning_and_usage_arrive(provider, stream):
    async with simulator(chunk_tokens=1) as url:
        reply = await ask(url, provider=provider, stream=stream)
        stats = await counts(url)
    assert (reply.native is not None) == (provider == "openai_responses")  # it alone replays all reasoning
    assert reply == Reply(ANSWER, THOUGHT, "stop", 4, 25, native=reply.native, served_model="sim-a")
    assert (stats["received"], stats["served"], stats["input_tokens"], stats["output_tokens"]) == (
        1,
        1,
        4,
        25,
    )


@streamed_or_not
async def test_raw_completions_keep_reasoning_inline(stream):
    async with simulator() as url:
        reply = await ask(url, provider="openai_completions", stream=stream)
    assert (reply.text, reply.reasoning, reply.output_tokens) == (
        f"<think>{THOUGHT}</think>{ANSWER}",
        None,
        25,
    )


@streamed_or_not
@each_chat
@pytest.mark.parametrize(("cap", "reasoning", "text"), [(2, THOUGHT[:8], ""), (14, THOUGHT, ANSWER[:8])])
async def test_the_cap_is_spent_on_reasoning_first(provider, stream, cap, reasoning, text):
    async with simulator() as url:
        reply = await ask(url, decoding=Decoding(cap), provider=provider, stream=stream)
    assert (reply.native is not None) == (provider == "openai_responses" and text != "")
    assert reply == Reply(text, reasoning, FINISH_LENGTH, 4, cap, native=reply.native, served_model="sim-a")


@pytest.mark.parametrize("provider", [name for name, each in PROTOCOLS.items() if each.carries_stop])
async def test_no_stop_string_is_sent_unless_asked_for(provider):
    async with simulator(lambda *_: Reply("<think>a\n\nb</think>7")) as url:
        whole = await ask(url, provider=provider)
        stopped = await ask(url, decoding=Decoding(100, stop=("\n\n",)), provider=provider)
    assert (whole.text, stopped.text, stopped.finish_reason) == ("<think>a\n\nb</think>7", "<think>a", "stop")


@streamed_or_not
@each_chat
async def test_a_conversation_with_tools_reaches_the_responder_as_it_was_sent(provider, stream):
    seen = []

    def responder(request, faults, rng):
        seen.append(request)
        return tutor(request, faults, rng)

    first = Request((Message("system", "Be brief."), Message("user", "Add.")), (ADD,))
    async with simulator(responder, chunk_tokens=1) as url:
        reply = await ask(url, first, provider=provider, stream=stream)
        last = await ask(url, with_results(first, reply), provider=provider, stream=stream)
        rebuilt = with_results(first, Reply("Adding.", tool_calls=CALLS))
        await ask(url, rebuilt, provider=provider, stream=stream)
    assert (reply.tool_calls, reply.finish_reason, last.text) == (CALLS, "tool_calls", "call_a=0 call_b=1")
    assert seen == [first, rebuilt, rebuilt]


@each_chat
async def test_a_schema_reaches_the_responder(provider):
    async with simulator() as url:
        assert (
            await ask(url, Request(QUESTION.messages, schema=SCHEMA), provider=provider)
        ).text == '{"sum": 7}'


@streamed_or_not
@each_protocol
@pytest.mark.parametrize("fault", TRANSPORT_FAULTS)
async def test_each_transport_fault_is_a_retryable_failure(provider, stream, fault):
    deadline_s = 0.05 if fault == "stalls" else 20
    async with simulator(**{fault: 1}) as url:
        error = await failure(url, provider=provider, stream=stream, deadline_s=deadline_s)
        if fault != "stalls":
            stats = await counts(url)
            assert (stats["faults"][fault], stats["served"]) == (1, 0)
    kinds = {"server_errors": Failure.SERVER_ERROR, "stalls": Failure.TIMEOUT}
    assert error.kind is kinds.get(fault, Failure.BROKEN_REPLY)


@each_protocol
async def test_refusals(provider):
    async with simulator(api_key="right", context=1003) as url:
        assert (await failure(url, provider=provider, api_key="wrong")).kind is Failure.FATAL
        unknown = await failure(url, provider=provider, api_key="right", model="gpt-4o")
        too_long = await failure(url, provider=provider, api_key="right")
        fits = await ask(url, decoding=Decoding(999), provider=provider, api_key="right")
    assert unknown.kind is Failure.FATAL and "gpt-4o" in str(unknown)
    assert too_long.kind is Failure.CONTEXT_EXCEEDED and "1003" in str(too_long)
    assert fits.finish_reason == "stop"


async def test_a_request_that_the_responder_cannot_answer_is_rejected():
    def picky(request, faults, rng):
        if faults:
            raise InputError("No such fault.")

    async with simulator(picky) as url:
        unknown = await failure(url)
        bad_fault = await failure(url, extra_body={"simulate": {"faults": {"x": 1}}})
    assert unknown.kind is bad_fault.kind is Failure.REJECTED
    assert "No such fault." in str(bad_fault)


async def test_replies_depend_on_seed_model_and_prompt_and_vary_only_with_temperature():
    async def text(**settings):
        return (await ask(url, **settings)).text

    async with simulator(lambda request, faults, rng: Reply(str(rng.random()))) as url:
        same = {await text(provider=provider) for provider in PROTOCOLS}
        others = {
            await text(model="sim-b"),
            await text(request=Request.of("Other")),
            await text(extra_body={"simulate": {"seed": 1}}),
            await text(decoding=Decoding(99, temperature=1)),
            await text(decoding=Decoding(99, temperature=1)),
        }
    assert (len(same), len(same | others)) == (1, 6)


@pytest.mark.parametrize(
    ("simulate", "named"),
    [({"latncy_s": 1}, "latncy_s"), ({"resets": 2}, "resets"), ({"rpm": 5}, "rpm"), ([1], "mapping")],
)
async def test_a_bad_simulate_object_is_refused_by_name(simulate, named):
    async with simulator() as url:
        error = await failure(url, extra_body={"simulate": simulate})
    assert error.kind is Failure.REJECTED and named in str(error)


@pytest.mark.parametrize(
    "body",
    [
        [],
        {},
        {"model": "sim-a", "messages": []},
        {"model": "sim-a", "messages": [{"role": "user", "content": 5}]},
        {"model": "sim-a", "messages": [{"role": "user", "content": "a"}], "max_tokens": "9"},
        {"model": "sim-a", "messages": [{"role": "tool", "content": "a", "tool_call_id": "never made"}]},
    ],
)
async def test_a_malformed_request_is_a_400(body):
    async with simulator() as url:
        assert (await call(f"{url}/v1/chat/completions", body))[0] == 400


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_request_cap_is_shared_announced_and_can_be_changed(provider):
    async with simulator(rpm=0.1, tpm=1e6, burst_s=1200, rate_headers=True) as url, client(provider) as model:
        await ask(url, model="sim-b")
        await model.send(url, QUESTION, CAP, 20)
        assert model.announced == AnnouncedLimits(0.1, 1e6)
        await call(f"{url}/sim/behaviour", {"rpm": 0.05})
        with pytest.raises(RequestError) as caught:
            await model.send(url, QUESTION, CAP, 20)
        assert model.announced == AnnouncedLimits(0.05, 1e6)
        assert (await call(f"{url}/sim/behaviour", {"rmp": 1}))[0] == 400
        await call(f"{url}/sim/behaviour", {"rpm": None})
        await model.send(url, QUESTION, CAP, 20)
        stats = await counts(url)
    assert caught.value.kind is Failure.THROTTLED
    assert caught.value.retry_after == pytest.approx(2400, abs=60)
    assert (stats["received"], stats["served"], stats["refused"]) == (3, 2, 1)


async def test_a_token_cap_can_be_kept_secret():
    async with simulator(tpm=1, retry_after=False) as url, client() as model:
        await model.send(url, QUESTION, CAP, 20)
        error = await failure(url)
    assert (error.kind, error.retry_after, model.announced) == (Failure.THROTTLED, None, None)


async def test_a_concurrency_cap_counts_requests_until_their_clients_hang_up():
    async def until_in_flight(count):
        while (await counts(url))["in_flight"] != count:
            await asyncio.sleep(0.01)

    async with simulator(concurrency=1) as url, asyncio.timeout(20):
        await ask(url)
        stalled = asyncio.create_task(ask(url, extra_body={"simulate": {"stalls": 1}}))
        await until_in_flight(1)
        assert (await failure(url)).kind is Failure.THROTTLED
        stalled.cancel()
        await until_in_flight(0)
        await ask(url)
        assert (await counts(url))["peak_in_flight"] == 1


@each_protocol
async def test_the_watcher_can_hang_up_on_a_loop(provider):
    seen = []

    def watch(piece):
        seen.append(piece)
        return len("".join(seen)) > 100

    looping = Reply("again " * 100_000)
    async with simulator(lambda *_: looping, token_s=0.0005) as url, client(provider, stream=True) as model:
        reply = await model.send(url, QUESTION, Decoding(10**6), 20, watch)
    assert (reply.text, reply.finish_reason, reply.output_tokens) == ("".join(seen), FINISH_LOOP, None)
    assert looping.text.startswith(reply.text)


async def test_embeddings_are_a_bag_of_words():
    async with simulator() as url, client() as model:
        one, same, other, empty = await model.embed(url, ["red fox", "Fox, red!", "blue whale", ""], 20)
    assert one == same
    assert sum(a * b for a, b in zip(one, same, strict=True)) == pytest.approx(1)
    assert sum(a * b for a, b in zip(one, other, strict=True)) == 0
    assert not any(empty)


async def test_serve_prints_the_port_that_it_picked_and_stops_on_sigterm():
    program = (
        "from providers.messages import Reply; from providers.simulator.server import Behaviour, serve;"
        "serve(lambda *_: Reply('7'), Behaviour(latency_s=0.001, latency_spread=1), '127.0.0.1', 0)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1].removesuffix("/v1")
            assert (await ask(url)).text == "7"
            assert (await call(f"{url}/health"))[0] == 200
            assert "simulator" in (await call(f"{url}/version"))[1]["version"]
            assert (await call(f"{url}/v1/models"))[1]["data"][0]["id"] == "sim-a"
        finally:
            server.terminate()
    assert server.returncode == 0


@pytest.mark.parametrize("provider", CHAT_PROVIDERS)
async def test_an_abort_and_a_call_that_does_not_parse_arrive_as_replies(provider):
    async with simulator(aborted=1) as url:
        aborted = await ask(url, provider=provider)
    async with simulator(unparsed_calls=1) as url:
        unparsed = await ask(url, Request(QUESTION.messages, (ADD,)), provider=provider)
    assert (aborted.finish_reason, aborted.text) == ("abort", ANSWER[: len(ANSWER) // 2])
    assert (unparsed.finish_reason, unparsed.text) == ("unparsed_tool_call", '{"a":3,"b":4')
