"""A service that gives a test's own replies, live and in OpenAI's batches."""

from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web

import stepsweep
from providers.simulator.batch import add_batch_routes
from providers.simulator.batch.queue import BatchQueue
from providers.simulator.behaviour import Behaviour
from providers.simulator.protocols.base import ErrorInfo
from tests.orchestrator.harness import serving

# The first items of the harness's grid.
SUITE = stepsweep.load_suite(
    "arithmetic", inputs=["float_1_10"], operations=["add"], look_back=[1], steps=[5], samples=20
)
ITEMS = SUITE.items()


def said(text, finish="stop", tokens=20, prompt_tokens=100, **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
    return {"object": "chat.completion", "model": "sim-m", "choices": [choice], "usage": usage}


HELLO = said("Hello.", tokens=2)
NAN = said("!" * 2000, "length", 2000)


def right(item):
    return said(f"<answer>{item.data['expected_output']}</answer>")


def item_of(body):
    prompt = prompt_of(body)
    shown = (item for item in ITEMS if all(str(item.data[key]) in prompt for key in ("algorithm", "x", "y")))
    return next(shown, None)


def prompt_of(body):
    return body.get("prompt") or body["messages"][0]["content"]


def is_control(body):
    return prompt_of(body).startswith("Say hello") and "response_format" not in body


@contextmanager
def vendor(answer):
    """`answer(body)` gives a reply as JSON, or an ErrorInfo."""
    server, app = SimpleNamespace(bodies=[], url=None), web.Application()

    def logged(body):
        server.bodies.append(body)
        return answer(body)

    async def live(request):
        outcome = logged(await request.json())
        if isinstance(outcome, ErrorInfo):
            error = {"code": outcome.code, "message": outcome.message}
            return web.json_response({"error": error}, status=outcome.status)
        return web.json_response(outcome)

    app.router.add_post("/v1/chat/completions", live)
    app.router.add_post("/v1/completions", live)
    add_batch_routes(app, BatchQueue(lambda _protocol, body, _target: logged(body), Behaviour))
    with serving(app) as server.url:
        yield server
