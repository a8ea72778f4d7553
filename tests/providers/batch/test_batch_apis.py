"""A line of a batch ends as the same request would have live, and a batch whose id was lost is found."""

from dataclasses import replace

import pytest
from aiohttp import web

from providers.batch import BATCH_APIS
from providers.batch.base import Intent, Undecided
from providers.endpoint import Endpoint
from providers.failures import Failure, RequestError
from providers.messages import Request, UnsupportedFeature
from tests.providers.batch.batching import PROVIDERS, TOKEN, batch_api, create, run_batch
from tests.providers.servers import ADD, CAP, QUESTION, SCHEMA, client, serving, simulator, with_results

each_provider = pytest.mark.parametrize("provider", PROVIDERS)
TOOLS = replace(QUESTION, tools=(ADD,))
KEY = "sk-a-secret-of-some-length"


@each_provider
async def test_replies_equal_live_ones(provider):
    async with simulator() as url, batch_api(provider, url) as api, client(provider) as live:
        called = await live.send(url, TOOLS, CAP, 20)
        requests = [QUESTION, TOOLS, with_results(TOOLS, called), replace(QUESTION, schema=SCHEMA)]
        assert await run_batch(api, requests) == [await live.send(url, each, CAP, 20) for each in requests]


@each_provider
@pytest.mark.parametrize(
    ("behaviour", "model", "kind"),
    [
        ({"context": 1001}, "sim-a", Failure.CONTEXT_EXCEEDED),
        ({"server_errors": 1}, "sim-a", Failure.SERVER_ERROR),
        ({"batch_expired": 1}, "sim-a", Failure.SERVER_ERROR),
        ({"out_of_quota": True}, "sim-a", Failure.FATAL),
        ({}, "no-such-model", Failure.FATAL),
    ],
)
async def test_failed_lines_are_sorted_as_live_failures_are(provider, behaviour, model, kind):
    async with simulator(**behaviour) as url, batch_api(provider, url, model) as api:
        assert [error.kind for error in await run_batch(api, [QUESTION] * 2)] == [kind] * 2


@each_provider
async def test_refused_tools_are_unsupported(provider):
    async with simulator(tools="refused") as url, batch_api(provider, url) as api:
        plain, refused = await run_batch(api, [QUESTION, TOOLS])
    assert plain.text and isinstance(refused, UnsupportedFeature)


@pytest.mark.parametrize("provider", ["openai", "gemini"])
async def test_a_batch_is_found_by_its_label_behind_a_page_of_others(provider):
    async with simulator(batch_s=60) as url, batch_api(provider, url) as api:
        intent = Intent(TOKEN, 1, await api.since())
        assert await api.find(intent, ()) is None
        ours = await create(api, [QUESTION])
        # One at a time, as a sweep does. A call that waits for one of the pool's connections can time out.
        for at in range(101):
            await create(api, [QUESTION], token=f"other{at}")
        assert await api.find(intent, ()) == ours


async def test_anthropic_is_not_taken_in_by_another_batch_of_the_same_size():
    async with simulator() as url, batch_api("anthropic", url) as api:
        intent = Intent(TOKEN, 1, await api.since())
        await create(api, [QUESTION], token="before")
        assert await api.find(intent, ()) is None
        ours = await create(api, [QUESTION])
        await create(api, [QUESTION], token="after")
        assert await api.find(intent, ()) == ours


async def test_anthropic_cannot_tell_while_a_batch_of_the_same_size_runs():
    async with simulator(batch_s=60) as url, batch_api("anthropic", url) as api:
        other = await create(api, [QUESTION], token="other")
        with pytest.raises(Undecided):
            await api.find(Intent(TOKEN, 1, 0), ())
        assert await api.find(Intent(TOKEN, 1, 0), [other]) is None
        assert await api.find(Intent(TOKEN, 2, 0), ()) is None


@each_provider
async def test_an_echoed_key_is_scrubbed(provider):
    async def echo(request):
        return web.json_response({"error": {"message": f"{KEY} is wrong"}}, status=401)

    async with serving(echo) as url, batch_api(provider, url, api_key=KEY) as api:
        with pytest.raises(RequestError, match=r"\[redacted\] is wrong") as caught:
            await create(api, [Request.of("x")])
    assert caught.value.kind is Failure.FATAL


async def test_an_echoed_key_from_the_address_is_scrubbed():
    async def echo(request):
        return web.json_response({"error": {"message": f"{request.query['key']} is wrong"}}, status=401)

    async with serving(echo) as url:
        api = BATCH_APIS["openai"](Endpoint("openai", "m"), f"{url}/v1?key=a-secret-of-some-length", 20)
        with pytest.raises(RequestError, match=r"\[redacted\] is wrong"):
            await api.poll("b")
        await api.close()


async def test_a_redirected_download_takes_no_key_to_another_origin():
    seen = []

    async def storage(request):
        seen.append(request.headers.get("Authorization"))
        return web.Response(text='{"custom_id": "a", "error": "a plain string"}')

    async def vendor(request):
        if request.path.endswith("content"):
            return web.Response(status=302, headers={"Location": f"{elsewhere}/signed"})
        return web.json_response({"id": "b", "status": "completed", "output_file_id": "f"})

    async with serving(storage) as elsewhere, serving(vendor) as url:  # noqa: SIM117
        async with batch_api("openai", url, api_key=KEY) as api:
            results = await api.results(await api.poll("b"))
    assert list(results) == ["a"] and seen == [None]
