"""A sweep with a transport that uses no socket."""

from types import SimpleNamespace

import pytest

import stepsweep
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.tokens import deadline_for
from orchestrator.worker.fetching import ModelConnection
from providers.messages import Reply
from tests.orchestrator.sweeping import sweep


class Echo:
    announced = None

    async def send(self, _base_url, request, *_):
        return Reply(f"You said {len(request.messages[0].content)} characters.")

    async def close(self):
        pass


def test_a_worker_sends_through_whatever_transport_it_is_handed(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.driver.worker_config.Client", lambda _: Echo())
    sweep(tmp_path, SimpleNamespace(url="http://127.0.0.1:9"), samples=5)
    rows = stepsweep.open_run(tmp_path).generations().collect()
    assert len(rows) == 5
    assert rows["response"].to_list() == [f"You said {len(each)} characters." for each in rows["prompt"]]


def test_a_fault_of_the_workers_own_ends_the_sweep_and_is_named(tmp_path, monkeypatch):
    async def generate(*_):
        raise RuntimeError("a planted fault")

    monkeypatch.setattr("orchestrator.worker.task.generate", generate)
    swept = sweep(tmp_path, SimpleNamespace(url="http://127.0.0.1:9"))
    assert swept.left == 4 and "a planted fault" in swept.printed


@pytest.mark.parametrize(("name", "seconds"), [("smollm2_1_7b", 7300), ("qwen3_14b", 1000), ("sim_01", 1000)])
def test_a_server_on_a_cpu_has_longer_for_a_reply(name, seconds):
    (model,) = resolve(compose_tree([f"models=[{name}]"])).models
    assert deadline_for(3500, ModelConnection(0, model.config, Echo(), None).on_cpu) == seconds
