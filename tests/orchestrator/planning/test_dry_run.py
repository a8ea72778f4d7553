"""A dry run sees a strategy's requests, however the strategy handles errors."""

import asyncio
from contextlib import suppress

import pytest

from orchestrator.planning.estimates.dry_run import opening_requests
from providers.messages import Request
from suites.base import Generation, Strategy


async def gathering(_, ask):
    replies = await asyncio.gather(*(ask(Request.of(each)) for each in "ab"), return_exceptions=True)
    return Generation.of(replies[0])


async def grouping(_, ask):
    async with asyncio.TaskGroup() as group:
        for each in "ab":
            group.create_task(ask(Request.of(each)))


async def insisting(_, ask):
    for _ in range(3):
        with suppress(Exception):
            await asyncio.gather(ask(Request.of("a")), ask(Request.of("b")))


@pytest.mark.parametrize("run", [gathering, grouping, insisting])
def test_it_ends_at_the_first_missing_reply(run):
    assert asyncio.run(opening_requests(Strategy(run), None)) == [Request.of("a"), Request.of("b")]


def test_a_strategys_own_error_is_raised():
    async def broken(item, ask):
        raise KeyError("oops")

    with pytest.raises(KeyError):
        asyncio.run(opening_requests(Strategy(broken), None))
