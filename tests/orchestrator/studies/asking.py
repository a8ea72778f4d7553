"""A simulated server for any suite, which can also lose the replies that a test chooses."""

import random
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.simulation import follow_ups
from tests.orchestrator.harness import models, serving

SMALL = (
    "suite.inputs=[int_10_100]",
    "suite.operations=[mixed]",
    "suite.look_back=[1]",
    "suite.variant=strict",
)


@contextmanager
def model_for(*suite, change=None, config_dir=None, seeded=False, **faults):
    """Gives the overrides for the model sim-m on that suite, and the requests that it got.

    `change(request, reply)` may return another reply, or raise ValueError to have the request rejected.
    If it is `seeded`, a request's samples do not depend on the order in which other requests arrive.
    """
    loaded, server = resolve_suite(compose_tree(suite, config_dir)), SimpleNamespace(requests=[])
    times_asked = Counter()

    def respond(request, own_faults, rng):
        server.requests.append(request)
        if seeded:
            text = repr(request.messages)
            times_asked[text] += 1
            rng = random.Random(f"{times_asked[text]} {text}")
        reply = follow_ups.respond(loaded, request, own_faults, rng)
        return (change and change(request, reply)) or reply

    with serving(make_app(respond, Behaviour(faults=faults))) as server.url:
        server.model = [*models(server, "sim-m", limits__backoff=0), "report=false"]
        server.overrides = [*suite, *server.model]
        yield server


def filtered(reply):
    return replace(reply, text="", finish_reason="content_filter")


def prompt_of(request):
    return request.messages[-1].content
