"""Runs a command, and writes each llama-server's last metrics to metrics.json, by its port."""

import json
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families


def ports_here():
    """A managed server is no descendant of its sweep, but works in the same folder."""
    for process in psutil.process_iter(["name", "cwd", "cmdline"]):
        if (process.info["name"], process.info["cwd"]) == ("llama-server", str(Path.cwd())):
            yield from (value for flag, value in pairwise(process.info["cmdline"] or ()) if flag == "--port")


def metrics_at(port):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/metrics", timeout=5
    ) as response:
        families = text_string_to_metric_families(response.read().decode())
        return {family.name.removeprefix("llamacpp:"): family.samples[0].value for family in families}


if __name__ == "__main__":
    sweep, last = subprocess.Popen(sys.argv[1:]), {}
    while sweep.poll() is None:
        time.sleep(1)
        for port in ports_here():
            with suppress(OSError):
                last[port] = metrics_at(port)
    Path("metrics.json").write_text(json.dumps(last))
    sys.exit(sweep.returncode)
