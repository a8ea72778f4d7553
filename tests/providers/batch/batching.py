"""Runs one batch through a vendor's client."""

from contextlib import asynccontextmanager

from providers.batch import BATCH_APIS
from providers.endpoint import Endpoint
from providers.failures import RequestError
from providers.messages import UnsupportedFeature
from tests.providers.servers import CAP

TOKEN = "0123456789abcdef"
PROVIDERS = ("openai", "openai_responses", "anthropic", "gemini")


@asynccontextmanager
async def batch_api(provider, url, model="sim-a", **settings):
    base_url = f"{url}/{'v1beta' if provider == 'gemini' else 'v1'}"
    api = BATCH_APIS[provider](Endpoint(provider, model, **settings), base_url, 20)
    try:
        yield api
    finally:
        await api.close()


async def create(api, requests, decoding=CAP, token=TOKEN):
    lines = [api.line(f"{token}-{at}", api.body(request, decoding)) for at, request in enumerate(requests)]
    return await api.create(await api.prepare(token, lines))


async def run_batch(api, requests, decoding=CAP):
    """Each request's reply or failure."""
    state = await api.poll(await create(api, requests, decoding))
    assert state.ended
    results, outcomes = await api.results(state), []
    for at, request in enumerate(requests):
        try:
            outcomes.append(api.reply(results.get(f"{TOKEN}-{at}") or state.rest, request))
        except (RequestError, UnsupportedFeature) as error:
            outcomes.append(error)
    return outcomes
