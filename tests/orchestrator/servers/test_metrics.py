"""Reading a server's own metrics, and the window that follows them."""

import pytest
from aiohttp import web

from orchestrator.dispatcher.window import ServerLoad, Window
from orchestrator.servers.polling import _metrics_at
from orchestrator.servers.probes import load_in
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.arithmetic import simulated
from tests.orchestrator.harness import Server, serving
from tests.orchestrator.sweeping import sweep

VLLM = """# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a \\"b\\"}"} 200.0
vllm:num_requests_running{engine="1",model_name="a \\"b\\"}"} 100.0
vllm:num_requests_waiting{engine="0",model_name="a"} 7.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 7.0
vllm:kv_cache_usage_perc{engine="0"} 0.95
vllm:kv_cache_usage_perc{engine="1"} 4e-01
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 9.0
"""
SGLANG = """sglang:num_running_reqs{priority="",tp_rank="0"} 5.0
sglang:num_running_reqs{priority="1",tp_rank="0"} 5.0
sglang:num_queue_reqs{priority="",tp_rank="0"} 0.0
sglang:token_usage{tp_rank="0"} 0.25
"""


@pytest.mark.parametrize(
    ("text", "load"),
    [
        (VLLM, ServerLoad(300, 7, 0.95)),
        (SGLANG, ServerLoad(5, 0, 0.25)),
        ("llamacpp:requests_processing 2\nllamacpp:requests_deferred 1\n", ServerLoad(2, 1)),
        ("", None),
        ("<html>\xff</html>", None),
        ("vllm:num_requests_running 3\n", None),
        ("vllm:num_requests_running NaN\nvllm:num_requests_waiting 0\n", None),
        ("vllm:num_requests_running -1\nvllm:num_requests_waiting +Inf\n", None),
        ('vllm:num_requests_running{a="\nvllm:num_requests_waiting x\n', None),
    ],
)
def test_each_servers_metrics_are_read_and_nonsense_is_not(text, load):
    assert load_in(text.encode()) == load


@pytest.mark.parametrize(
    ("load", "with_siblings", "size"),
    [
        pytest.param(ServerLoad(64, 0, 0.5), 64, 72, id="room"),
        pytest.param(ServerLoad(20, 44, 0.5), 64, 22, id="a queue"),
        pytest.param(ServerLoad(40, 24, 0.97), 64, 40, id="no memory"),
        pytest.param(ServerLoad(20, 108, 0.5), 128, 11, id="two labels on one server"),
        pytest.param(ServerLoad(14, 2, 0.5), 64, 66, id="one server of several behind one address"),
        pytest.param(ServerLoad(30, 900, 0.95), 64, 30, id="another client's queue"),
    ],
)
def test_a_window_follows_a_reading(load, with_siblings, size):
    window = Window(None)
    window.observe(ServerLoad(0, 0, 0), 0, 0)
    window.observe(load, window.size, with_siblings)
    assert window.size == size


def test_a_window_falls_back_once_readings_keep_failing():
    window, sizes = Window(None), []
    for load in (ServerLoad(2, 2), None, None, None):
        window.observe(load, 4, 4)
        sizes.append(window.size)
    assert sizes == [3, 3, 3, 64]


@pytest.mark.parametrize(("first", "size"), [(ServerLoad(0, 0), 3), (ServerLoad(0, 0, 0), 64), (None, 64)])
def test_a_server_that_is_too_busy_to_give_its_metrics_is_sent_no_more(first, size):
    window = Window(None)
    if first:
        window.observe(first, 0, 0)
    for _ in range(5):
        window.observe_silence()
    assert window.size == size


@pytest.mark.parametrize(
    ("metrics", "overrides", "peaks", "is_asked"),
    [
        pytest.param(None, [], range(100, 203), True, id="it follows the server"),
        pytest.param(None, ["limits.concurrency=70"], [70], True, id="under a ceiling"),
        pytest.param("vllm:num_requests_running {", [], [64], True, id="malformed"),
        pytest.param(None, ["price={input:1,output:1}"], [64], False, id="a paid service"),
    ],
)
def test_a_server_given_by_address_is_kept_full(tmp_path, metrics, overrides, peaks, is_asked):
    server, seen = Server(None), {"asked": False, "now": 0, "peak": 0}

    @web.middleware
    async def watch(request, handler):
        if request.path == "/metrics":
            seen["asked"] = True
            return web.Response(text=metrics) if metrics else await handler(request)
        seen["now"] += 1
        seen["peak"] = max(seen["peak"], seen["now"])
        try:
            return await handler(request)
        finally:
            seen["now"] -= 1

    app = make_app(simulated.respond, Behaviour(slots=100, latency_s=1, latency_spread=0.3))
    app.middlewares.append(watch)
    with serving(app) as server.url:
        keys = [f"model_defaults.{each}" for each in ("limits.rpm=1e6", *overrides)]
        samples = 500 if len(peaks) > 1 else 250
        assert len(sweep(tmp_path, server, *keys, samples=samples).ok) == samples
    assert seen["peak"] in peaks and seen["asked"] == is_asked


def test_a_password_in_the_address_is_not_taken_for_part_of_the_hosts_name():
    with serving(make_app(simulated.respond, Behaviour(slots=2))) as url:
        answer = _metrics_at(url.replace("://", "://me:secret@"), None)
    assert load_in(answer.body) == ServerLoad(0, 0, 0)
