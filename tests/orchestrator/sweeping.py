"""Runs a real sweep in the test's own process."""

import io
import signal
import threading
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from types import SimpleNamespace
from unittest.mock import patch

from rich.console import Console

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import Config, resolve
from orchestrator.driver import sweep as driver
from orchestrator.driver.signals import Interruption
from orchestrator.runs.run import StoredRun
from orchestrator.store.spend import spent_so_far
from providers.messages import Message, Request
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.arithmetic import simulated
from suites.base import Generation, Strategy
from tests.orchestrator.harness import grid, models, serving

_COLUMNS = ["item_id", "response", "error", "turns", "calls", "output_tokens", "cost_usd"]


def sweep(out, server, *overrides, samples=4, **options):
    """Sweeps the model sim-m at that server, with no waits between attempts."""
    settings = [*models(server, "sim-m", limits__backoff=0), *(grid(samples) if samples else ()), *overrides]
    return sweep_with(out, settings, **options)


def sweep_with(out, overrides, run=None, stop_when=None, grade=None, workers=None):
    """Sweeps, and gives the rows, why the first model stopped, the spend, what is left and what was printed.

    `run` and `grade` stand in for the strategy and the grader. Ctrl-C comes once `stop_when()` holds.
    """
    settings = [*overrides, f'out="{out}"', *([f"ray.workers={workers}"] if workers else [])]
    config, printed, left = resolve(compose_tree(settings)), io.StringIO(), None
    if grade:
        config.suite.grade = grade
    with ExitStack() as stack:
        if workers:
            stack.enter_context(patch("orchestrator.driver.engine.needs_ray", return_value=False))
        if run:
            stack.enter_context(patch.object(Config, "make_strategy", return_value=Strategy(run)))
        if stop_when:
            stack.enter_context(_interrupting(stop_when))
        left = driver.sweep(config, Console(file=printed))
    stored = StoredRun.open(out)
    rows = stored.stored(_COLUMNS)
    return SimpleNamespace(
        rows=rows,
        ok=rows.filter(status="ok"),
        stopped=stored.manifest.models[config.models[0].label].stopped,
        spent=spent_so_far(stored.folder),
        left=left,
        printed=printed.getvalue(),
    )


@contextmanager
def _interrupting(condition):
    """A real signal could come just after the sweep has ended, and stop pytest."""
    interruption, over = Interruption(), threading.Event()

    def watch():
        while not condition():
            if over.wait(0.002):
                return
        interruption.on_signal(signal.SIGINT, None)

    threading.Thread(target=watch, daemon=True).start()
    with patch.object(driver, "catching_interrupts", lambda: nullcontext(interruption)):
        try:
            with suppress(KeyboardInterrupt):
                yield
        finally:
            over.set()


def chat(turns):
    """Makes a strategy in which each request depends on every reply before it."""

    async def run(item, ask):
        messages = [Message("user", f"Item {item.item_id}")]
        for turn in range(turns):
            reply = await ask(Request(tuple(messages)))
            messages += [reply.as_message(), Message("user", f"Turn {turn}")]
        return Generation.of(reply)

    return run


@contextmanager
def simulating(**behaviour):
    app, server = make_app(simulated.respond, Behaviour(**behaviour)), SimpleNamespace(requests=0)

    async def count(request, _):
        server.requests += request.method == "POST"

    app.on_response_prepare.append(count)
    with serving(app) as server.url:
        yield server
