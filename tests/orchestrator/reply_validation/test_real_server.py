"""The fair-try rules on a real Ollama, which cuts long prompts without an error."""

import asyncio

import pytest

from orchestrator.reply_validation.fair_try import Cause, why_unfair
from providers.endpoint import Decoding
from providers.messages import Request
from tests.orchestrator.reply_validation.test_fair_try import PROSE
from tests.providers.real_servers import ollama
from tests.providers.servers import client


@pytest.mark.model
def test_a_prompt_that_ollama_cuts_is_told_from_one_that_it_has_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("OLLAMA_CONTEXT_LENGTH", "512")
    fits, too_long = Request.of(PROSE[:1500]), Request.of(PROSE[:6000])

    async def causes(url, model):
        async with client(model=model) as connection:
            for request in (fits, fits, too_long):
                reply = await connection.send(url, request, Decoding(4, 0), 300)
                unfair = why_unfair(request, reply)
                yield unfair and unfair.cause

    async def main(*server):
        return [cause async for cause in causes(*server)]

    with ollama(tmp_path) as server:
        assert asyncio.run(main(*server)) == [None, None, Cause.PROMPT_CUT]
