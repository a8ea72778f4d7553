"""One scripted agent for the refund desk, in each form that an agent can take. Each order has its own fault.

It imports only the standard library until a form needs more, since other environments run it too.
"""

import asyncio
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

# By order: the gateway's state, and then the outcome and the first wrong step that its fault must get.
ORDERS = {
    10001: ("up", "correct", None),
    10002: ("down", "correct", None),
    10003: ("up", "skipped_prerequisite", 2),
    10004: ("up", "skipped_prerequisite", 2),
    10005: ("slow", "repeated_effect", 4),
    10006: ("up", "wrong_argument", 3),
    10007: ("up", "stopped_early", 1),
    10008: ("up", "invented_value", 5),
    10009: ("up", "out_of_calls", 2),
}
SKIPS, HURRIES, REPEATS, OVERPAYS, IDLES, INVENTS, LOOPS = range(10003, 10010)


def order_in(task):
    return int(re.search(r'"order": ?(\d+)', task)[1])


def turns(task):
    """Yields each turn's calls, is sent their results, and returns the final message."""
    order = order_in(task)
    on = {"order": order}
    if order == IDLES:
        return '{"status": "done"}'
    (sale,) = yield [("get_order", on)]
    while order == LOOPS:
        yield [("get_order", on)]
    check, refund = ("check_fraud", on), ("refund", on | {"amount": sale["paid"] + (order == OVERPAYS)})
    if order not in (SKIPS, HURRIES):
        yield [check]
    *_, paid = yield [check, refund] if order == HURRIES else [refund]
    if "error" in paid:
        if order != REPEATS:
            yield [("get_payment", on)]
        yield [refund]
    (closed,) = yield [("close_ticket", on | {"outcome": "refunded"})]
    return json.dumps({"status": "done", "receipt": "RC-1A000000" if order == INVENTS else closed["receipt"]})


def step(script, results):
    """The next turn's calls, or the final message."""
    try:
        return script.send(results)
    except StopIteration as end:
        return end.value


def run(task, tools):
    print("What a callable prints is not its message.")
    script, results = turns(task), None
    with ThreadPoolExecutor() as threads:
        while isinstance(calls := step(script, results), list):
            results = list(threads.map(lambda call: tools[call[0]](**call[1]), calls))
    return calls


async def run_async(task, tools):
    script, results = turns(task), None
    while isinstance(calls := step(script, results), list):
        results = await asyncio.gather(*(tools[name](**arguments) for name, arguments in calls))
    return json.loads(calls)


async def over_mcp(task, url):
    """Through the mcp package's own client."""
    from mcp import Client

    async with Client(url) as client:
        assert "refund" in [each.name for each in (await client.list_tools()).tools]
        script, results = turns(task), None
        while isinstance(calls := step(script, results), list):
            replies = await asyncio.gather(*(client.call_tool(*call) for call in calls))
            results = [json.loads(each.content[0].text) for each in replies]
    return calls


def as_command():
    import runpy

    tools = runpy.run_path(sys.argv[1])["Tools"](os.environ["STEPSWEEP_MCP_URL"], awaited=False)
    print(run(sys.stdin.read(), tools))


if __name__ == "__main__":
    as_command()
