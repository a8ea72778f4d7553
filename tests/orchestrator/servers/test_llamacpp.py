"""The shipped way to serve SmolLM2 under llama.cpp."""

import json
from pathlib import Path

import jinja2
import pytest

import stepsweep as api
from orchestrator.servers import llamacpp
from tests.orchestrator.harness import finish, start
from tests.providers.real_servers import require_llamacpp, snapshot

pytestmark = pytest.mark.model


@pytest.mark.parametrize("roles", [["user"], ["system", "user"], ["user", "assistant", "user"]])
def test_without_tools_our_template_writes_what_the_makers_does(roles):
    theirs = json.loads((snapshot() / "tokenizer_config.json").read_text())["chat_template"]
    ours = Path(llamacpp.__file__).with_name("smollm2.jinja").read_text()
    values = {"messages": [{"role": role, "content": f" a {role}\n"} for role in roles]}
    written = {jinja2.Template(each).render(values, add_generation_prompt=True) for each in (theirs, ours)}
    assert len(written) == 1


def test_a_sweep_serves_the_model_and_its_calculator_calls_are_parsed(tmp_path):
    require_llamacpp()
    name = "smollm2_360m_llamacpp"
    items = ["suite.samples=1", "suite.steps=[2]", "suite.look_back=[1]", "strategies=[calculator]"]
    command = [f"models=[{name}]", f"models.{name}.decoding.max_tokens=60", *items, "report=false", "out=run"]
    # Left to itself, so small a model may answer without the tool.
    command.append(f"+models.{name}.extra_body.tool_choice=required")
    finish(start(*command, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"}), patience_s=900)
    (row,) = api.open_run(tmp_path / "run").generations().collect().iter_rows(named=True)
    assert row["status"] == "ok" and row["output_tokens"]
    assert any(turn["tool_calls"] for turn in json.loads(row["turns"]))
    server = json.loads((tmp_path / "run/run.json").read_text())["models"][name]["server"]
    assert server["revision"] == snapshot().name and server["server"].endswith("9a96389")
