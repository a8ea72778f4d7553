"""Batch sweeps in this process, against a simulator whose calls a test can watch and hold up."""

import io
import json
from contextlib import contextmanager
from urllib.request import Request, urlopen

from aiohttp import web
from rich.console import Console

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.driver.sweep import sweep as run_sweep
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.arithmetic import simulated
from tests.orchestrator.harness import grid, serving

PROVIDERS = ("openai", "openai_responses", "anthropic", "gemini")
INPUT_PRICE, OUTPUT_PRICE = 3, 15


def step_of(request):
    """Which step in a batch's life an HTTP request is."""
    path = request.path
    if request.method == "DELETE":
        return "delete"
    if request.method == "POST" and path.endswith("/files"):
        return "upload"
    if path.endswith(("/batches", ":batchGenerateContent")):
        return "create" if request.method == "POST" else "list"
    if path.endswith(("/content", "/results")):
        return "download"
    return "poll" if "/batches/" in path else "other"


class Vendor:
    def __init__(self):
        self.url = None
        self.hook = None  # async (step, request, handler) -> the response

    @web.middleware
    async def middleware(self, request, handler):
        return await (self.hook(step_of(request), request, handler) if self.hook else handler(request))

    def call(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        with urlopen(Request(f"{self.url.removesuffix('/v1')}/sim/{route}", data)) as response:
            return json.load(response)

    @property
    def batch_sizes(self):
        return [batch["requests"] for batch in self.call("stats")["batches"] if batch["requests"]]

    def counts(self, model="sim-m"):
        return self.call("stats")["models"][model]

    def bill(self, model="sim-m", factor=0.5):
        counts = self.counts(model)
        return factor * (counts["input_tokens"] * INPUT_PRICE + counts["output_tokens"] * OUTPUT_PRICE) / 1e6

    def settings(self, out, provider="openai", samples=4, steps=3):
        url = f"{self.url}beta" if provider == "gemini" else self.url
        model = f"model:sim-m,provider:{provider},base_url:{url},batch:true"
        return [
            "models=[endpoint]",
            f"models.endpoint={{{model}}}",
            f"model_defaults.price={{input:{INPUT_PRICE},output:{OUTPUT_PRICE}}}",
            "model_defaults.limits.backoff=0.01",
            "decoding.max_tokens=2000",
            f"out={out}",
            *grid(samples, steps),
        ]


@contextmanager
def vendor(**behaviour):
    app, server = make_app(simulated.respond, Behaviour(**behaviour)), Vendor()
    app.middlewares.append(server.middleware)
    with serving(app) as server.url:
        yield server


def sweep(*settings):
    """How many generations are left, and what the sweep said."""
    output = io.StringIO()
    left = run_sweep(resolve(compose_tree(settings)), Console(file=output, width=500))
    return left, output.getvalue()
