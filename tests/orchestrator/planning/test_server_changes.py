"""What a managed server runs may not change under one label."""

import sys

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.planning.server_changes import file_digests, why_server_differs
from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.rows import Row, rows_to_table
from suites.errors import InputError
from tests.orchestrator.harness import grid
from tests.orchestrator.sweeping import sweep_with

VLLM = "vllm serve {model} --host {host} --port {port} --dtype bfloat16 --max-model-len 4096"
SERVER = """
import http.server, json, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        choice = {"message": {"content": "<answer>1</answer>"}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())
    do_POST = do_GET
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def managed(command, *overrides, samples=1):
    model = ["models=[endpoint]", "models.endpoint.model=weights", "models.endpoint.base_url=null"]
    return [*model, f'models.endpoint.serve.command="{command}"', *grid(samples), *overrides]


def plan_after_a_result(tmp_path, *changed):
    folder = Folder.at(tmp_path)
    Plan(resolve(compose_tree(managed(VLLM))), folder).record()
    row = Row("g", "weights", "arithmetic", "d", "1", "0" * 16, 5, "trace", 0)
    shards.write(folder, shards.WORKING, [rows_to_table([row])])
    return Plan(resolve(compose_tree(managed(*changed))), folder)


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ([f"{VLLM} --quantization fp8"], '--quantization=null.*"fp8"'),
        ([f"{VLLM} --enable-lora"], "--enable-lora=null.*true"),
        ([VLLM.replace("bfloat16", "half")], '--dtype="bfloat16"'),
        ([VLLM.replace("4096", "8192")], "--max-model-len"),
        ([VLLM.replace("{model}", "other/model")], "program"),
        ([VLLM.replace("{port}", "{port} faults.error_rate=1")], "program"),
        ([VLLM, "+models.endpoint.serve.env.ADAPTER=b"], "serve.env.ADAPTER"),
    ],
)
def test_a_command_that_changes_replies_is_refused_by_name(tmp_path, changed, named):
    with pytest.raises(InputError, match=named):
        plan_after_a_result(tmp_path, *changed)


@pytest.mark.parametrize(
    "changed",
    [
        [f"/opt/bin/{VLLM} --gpu-memory-utilization=0.8 -tp 2 --disable-log-requests"],
        [f"{VLLM} --enable-auto-tool-choice --tool-call-parser hermes"],
        [VLLM.replace("--dtype ", "--dtype=")],
        [VLLM.replace("4096", "8192"), "models.endpoint.context=8192"],
        [VLLM, "+models.endpoint.serve.env.HF_HOME=/big", "models.endpoint.serve.replicas=2"],
    ],
)
def test_how_a_server_is_run_may_change(tmp_path, changed):
    assert plan_after_a_result(tmp_path, *changed).left() == 1


@pytest.mark.parametrize(
    ("file", "differs"),
    [
        ("weights/model.safetensors", True),
        ("weights/adapter_model.safetensors", True),
        ("weights/generation_config.json", True),
        ("chat.jinja", True),
        ("weights/README.md", False),
        ("weights/results.json", False),
        ("weights/checkpoint-2/model.safetensors", False),
    ],
)
def test_files_are_known_by_their_content(tmp_path, file, differs):
    def record_after_writing(text, *names):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        command = ["vllm", "serve", "weights", "--chat-template", "chat.jinja"]
        return {"server": None, "revision": None, "files": file_digests("served", command, tmp_path)}

    first = ("weights/model.safetensors", "weights/README.md", "chat.jinja")
    before = record_after_writing("old", *first)
    assert why_server_differs(before, record_after_writing("old", *first), "") is None
    assert (file in (why_server_differs(before, record_after_writing("new", file), "") or "")) == differs


def test_another_version_of_the_server_is_named():
    now = {"server": "0.12", "revision": None, "files": {}}
    assert "now 0.12" in why_server_differs({"server": "0.11"}, now, "")
    assert why_server_differs({"server": None}, now, "") is None


def test_a_run_on_weights_of_the_first_conversion_gains_none_of_the_second():
    first = {"server": "b1-9a96389", "revision": None, "files": {}}
    second = first | {"conversion": 2}
    assert "converted wrongly" in why_server_differs(first, second, "")
    assert why_server_differs(second, second, "") is None
    assert why_server_differs({}, second, "") is None


def test_new_weights_in_the_folder_get_no_request_when_the_run_grows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.py").write_text(SERVER)
    (tmp_path / "weights").mkdir()
    found = []
    for samples, weights in enumerate(["one", "two", "one"], 1):
        (tmp_path / "weights/model.safetensors").write_text(weights)
        swept = sweep_with("run", managed(f"{sys.executable} -I server.py {{port}}", samples=samples))
        found.append((len(swept.ok), "weights have changed" in (swept.stopped or "")))
    assert found == [(1, False), (1, True), (3, False)]
