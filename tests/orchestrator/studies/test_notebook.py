"""The commands as functions, as a notebook uses them."""

import subprocess
import sys
import threading

import pytest

from tests.orchestrator.harness import PATIENCE_S
from tests.orchestrator.studies.asking import SMALL, model_for


def test_importing_stepsweep_loads_nothing_that_only_a_question_needs():
    script = "import sys, stepsweep; print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"scipy", "ray", "hydra", "matplotlib", "aiohttp"}.isdisjoint(printed.stdout.split())


@pytest.mark.slow
def test_each_shows_as_html_in_a_jupyter_kernel_and_an_interrupted_search_goes_on(tmp_path, monkeypatch):
    from jupyter_client.manager import start_new_kernel

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    kernel, client = start_new_kernel(startup_timeout=PATIENCE_S, cwd=str(tmp_path))
    interrupted = threading.Event()

    def interrupt_once(_request, _reply):
        if len(server.requests) > 40 and not interrupted.is_set():
            interrupted.set()
            kernel.interrupt_kernel()

    def cell(code):
        """The error's name, or else the result as HTML."""
        shown = []
        reply = client.execute_interactive(code, timeout=PATIENCE_S, output_hook=shown.append)["content"]
        results = [each["content"]["data"] for each in shown if each["msg_type"] == "execute_result"]
        return reply.get("ename") or "".join(each["text/html"] for each in results)

    try:
        with model_for(*SMALL, change=interrupt_once, error_rate=0.1) as server:
            assert cell(f"import stepsweep; model = {server.overrides!r}") == ""
            search = "stepsweep.horizon(*model, 'horizon.precision=1.6', 'out=far')"
            assert cell(search) == "KeyboardInterrupt"
            assert "falls to 50% at about" in cell(search)
            assert len(set(server.requests)) == len(server.requests)
            assert "It was asked again" in cell("stepsweep.probe('far', 'probe.steps=10', 'probe.draws=1')")
            assert "80% at 4 steps" in cell(
                "stepsweep.prescribe(*model, 'prescribe.steps=4', 'prescribe.target=0.8')"
            )
            assert "<table" in cell("stepsweep.plan(*model)")
            assert "answers" in cell("stepsweep.check(*model)")
            assert (
                cell("run = stepsweep.sweep(*model, 'suite.samples=1', 'suite.steps=[3]', 'out=one')") == ""
            )
            assert cell("assert stepsweep.resume(run).status()['finished']") == ""
            assert (
                cell("run = stepsweep.sweep(*model, 'suite.samples=2', 'suite.steps=[3]', 'out=two')") == ""
            )
            assert "too few" in cell("stepsweep.gate('one', min_samples=1000)")
            assert "No clear difference" in cell("stepsweep.compare('one', 'two')")
            assert "<table" in cell("stepsweep.report('one', tables=True)")
            assert cell("assert stepsweep.import_generations('one', 'two').added") == ""
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
