"""The shipped way to serve SmolLM2 under llama.cpp."""

import json
import re
from pathlib import Path
from statistics import median

import jinja2
import polars as pl
import pytest

import stepsweep as api
from orchestrator.servers import llamacpp
from orchestrator.servers.llamacpp.converter import CONVERSION
from orchestrator.servers.llamacpp.prepare import PreparationError, converted_model, server_path
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import pool_records
from orchestrator.weights.files import Wanted
from tests.orchestrator.harness import finish, generations, grid, start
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
    assert server["conversion"] == CONVERSION
    theta = json.loads((snapshot() / "config.json").read_text())["rope_theta"]
    (log,) = (tmp_path / "run/logs").iterdir()
    assert float(re.search(r"freq_base_train += (\S+)", log.read_text())[1]) == theta != 10_000


def test_with_no_ceiling_two_slots_settle_at_a_few_requests_in_flight(tmp_path):
    require_llamacpp()
    name = "smollm2_360m_llamacpp"
    command = [f"models=[{name}]", f"models.{name}.decoding.max_tokens=8", *grid(16, steps=2), "out=run"]
    command.append(f"+models.{name}.serve.flags='--parallel 2 --threads 1'")
    finish(start(*command, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"}), patience_s=900)
    rows = generations(tmp_path / "run").select("latency_s", ended=pl.col("finished_at").dt.epoch("us") / 1e6)
    spans = sorted((ended - latency, ended) for latency, ended in rows.iter_rows())
    in_flight = [sum(began <= sent < ended for began, ended in spans) for sent, _ in spans[6:]]
    assert 2 <= median(in_flight) <= max(in_flight) <= 5
    (replica,) = pool_records(Folder.at(str(tmp_path / "run")))[0].replicas
    assert replica.saturated_s > 0


def test_a_checkpoint_with_no_tokenizer_is_told_so(tmp_path):
    if not server_path().exists():
        pytest.skip("llama.cpp is not built")
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text("{}")
    with pytest.raises(PreparationError, match="has no tokenizer"):
        converted_model(Wanted(str(tmp_path)), {})
