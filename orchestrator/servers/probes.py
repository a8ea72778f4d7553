"""Asks a server how it is: whether it is healthy or frozen, how full it is, and whether it is ours."""

import math
import urllib.request
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError, URLError

import psutil
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.dispatcher.window import ServerLoad

OWNER_VARIABLE = "STEPSWEEP_SERVER"
_TIMEOUT_S, _MOST_BYTES = 5, 2**24
_RUNNING = ("vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing")
_WAITING = ("vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred")
_CACHE_USE = ("vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage")
_GAUGES = (*_RUNNING, *_WAITING, *_CACHE_USE)
_CLOCK_SLACK_S = 1  # Linux gives its time of booting in whole seconds
# These listen on behalf of a container.
_FORWARDERS = ("docker", "rootless", "podman")


class HttpAnswer(NamedTuple):
    status: int | None  # None if there was no answer
    body: bytes = b""
    refused: bool = False

    @property
    def ok(self) -> bool:
        return self.status is not None and HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES

    @property
    def silent(self) -> bool:
        return self.status is None and not self.refused


def get(url: str, key: str | None = None) -> HttpAnswer:
    """Asks directly, with no proxy."""
    try:
        request = urllib.request.Request(url)
        if key:
            request.add_unredirected_header("Authorization", f"Bearer {key}")
        with _direct().open(request, timeout=_TIMEOUT_S) as response:
            return HttpAnswer(response.status, response.read(_MOST_BYTES))
    except HTTPError as error:
        error.close()
        return HttpAnswer(error.code)
    except (OSError, HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, URLError) else error
        return HttpAnswer(None, refused=isinstance(cause, ConnectionRefusedError))


def load_in(metrics: bytes) -> ServerLoad | None:
    """Reads vLLM's, SGLang's or llama.cpp's metrics. Gives None if they say nothing that can be used."""
    # Nearly all of the text is histograms, which would take far longer to parse.
    lines = [line for line in metrics.decode(errors="replace").splitlines() if line.startswith(_GAUGES)]
    values: dict[str, list[float]] = defaultdict(list)
    try:
        for family in text_string_to_metric_families("\n".join(lines)):
            for sample in family.samples:
                # SGLang repeats its totals for each priority.
                if not sample.labels.get("priority"):
                    values[sample.name].append(sample.value)
    except (ValueError, IndexError):
        return None
    running, waiting, cache_use = (_all_of(values, names) for names in (_RUNNING, _WAITING, _CACHE_USE))
    if (
        not running
        or not waiting
        or not all(0 <= each < math.inf for each in (*running, *waiting, *cache_use))
    ):
        return None
    return ServerLoad(sum(running), sum(waiting), max(cache_use, default=None))


def stranger_at(port: int, owner: str, spawned_at: float) -> bool:
    """Whether the process that listens on the port is surely not the server that was started as `owner`.

    A later process that has no owner may be that server, in a container.
    """
    with suppress(psutil.Error):
        if process := _listener(port):
            if found := process.environ().get(OWNER_VARIABLE):
                return found != owner
            is_forwarder = any(name in process.name() for name in _FORWARDERS)
            return process.create_time() < spawned_at - _CLOCK_SLACK_S and not is_forwarder
    return False


def stopped_after(port: int) -> object | None:
    """Gives how much the port's listener has run, if a signal such as SIGSTOP has stopped it.

    Two answers are equal only if it has not run between them.
    """
    with suppress(psutil.Error):
        if (process := _listener(port)) and process.status() == psutil.STATUS_STOPPED:
            return process.cpu_times(), process.num_ctx_switches()
    return None


def _listener(port: int) -> psutil.Process | None:
    for connection in psutil.net_connections("tcp"):
        if connection.status == psutil.CONN_LISTEN and connection.laddr[1:] == (port,) and connection.pid:
            return psutil.Process(connection.pid)
    return None


@cache
def _direct() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _all_of(values: Mapping[str, list[float]], names: tuple[str, ...]) -> list[float]:
    return [value for name in names for value in values.get(name, ())]
