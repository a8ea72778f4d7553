"""The scripted agent as the model of two real frameworks. `make test-frameworks` installs and runs them."""

import os
from pathlib import Path

import pytest

import stepsweep
from tests.orchestrator.agents.desk import EVERY_VERDICT, IN_LOGS, agent, as_model, desk, verdicts
from tests.orchestrator.harness import scripted
from tests.orchestrator.sweeping import sweep_with

pytestmark = pytest.mark.frameworks
AGENTS = Path(__file__).with_name("framework_agents.py")


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai"])
def test_a_frameworks_agent_and_its_own_logs_get_the_scripted_verdicts(framework, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setattr("orchestrator.agents.tool_server._TURN_S", 0.5)  # for a busy machine
    logs, settings = tmp_path / "logs", desk(tmp_path, EVERY_VERDICT)
    logs.mkdir()
    with scripted(as_model) as server:
        command = f"{os.environ['FRAMEWORKS_PYTHON']} {AGENTS} {framework} {server.url} {logs}"
        result = sweep_with(tmp_path / "run", [*settings, *agent(command, limits__concurrency=2)])
    assert result.rows["error"].drop_nulls().to_list() == []
    assert verdicts(tmp_path / "run") == EVERY_VERDICT

    stepsweep.import_generations(tmp_path / "imported", logs, *settings[:2])
    assert verdicts(tmp_path / "imported") == IN_LOGS
