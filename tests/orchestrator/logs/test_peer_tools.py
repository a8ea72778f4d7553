"""The same scripted replies through the real Inspect AI, the real lm-eval and a sweep."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import stepsweep
from bench.peer_tools import quiet_environment
from orchestrator.cli import main
from orchestrator.config.schema import DecodingConfig
from suites.base import seeded
from tests.orchestrator.harness import models, reply, scripted
from tests.orchestrator.harness import stepsweep as command
from tests.orchestrator.logs.samples import counts, imported, rows_of
from tests.orchestrator.sweeping import simulating

ROOT = Path(__file__).parents[3]
SETTINGS = {
    "arithmetic": {
        "inputs": ["int_1_10"],
        "operations": ["mixed"],
        "look_back": [2],
        "steps": [3, 9],
        "samples": 15,
    },
    "procbench": {"tasks": ["sort", "rotate"], "steps": [4], "samples": 10},
    "custom": {"path": str(ROOT / "examples/claims/claims.yaml")},
}
FAULTS = {"error_rate": 0.1, "missing_answer": 0.1, "self_corrected": 0.1, "reasoning": "inline"}
_INSPECT_SCORES = """
import json, sys
from inspect_ai.log import read_eval_log
samples = read_eval_log(sys.argv[1]).samples
print(json.dumps({each.id: next(iter(each.scores.values())).value for each in samples}))
"""


def tool(folder, url, name, *arguments):
    program = Path(os.environ["PEERS_BIN"], name)
    environment = os.environ | quiet_environment(folder, url)
    done = subprocess.run(
        [program, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def verdicts(run):
    rows = stepsweep.open_run(run).scores()
    headline = next(name for name in ("paper_first_correct", "final_match", "final_correct") if name in rows)
    named = rows.select("dataset", "item_id", headline, "outcome", "first_error_step")
    return {f"{dataset}/{item}": tuple(scores) for dataset, item, *scores in named.iter_rows()}


@pytest.mark.tools
@pytest.mark.parametrize("name", SETTINGS)
def test_every_tool_gives_every_item_the_same_verdict(name, tmp_path):
    settings = SETTINGS[name]
    suite = stepsweep.load_suite(name, **settings)
    written = {}
    for item in suite.items():
        request = stepsweep.Request.of(question(suite, item))
        written[question(suite, item)] = suite.suite.simulate(request, FAULTS, seeded(item.item_id)).text

    caps = set()
    written[next(iter(written))] = ""  # as where thinking spent the cap

    async def script(body, _request):
        asked = body["messages"][-1]["content"]
        response = reply(next((text for prompt, text in written.items() if asked.endswith(prompt)), "5"))
        if asked.endswith(tuple(written)):
            caps.add(body["max_tokens"])
        content = json.loads(response.text) | {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
        }
        content["choices"][0]["index"], content["usage"]["total_tokens"] = 0, 120
        content["usage"]["prompt_tokens"] = len(asked) // 3
        response.text = json.dumps(content)
        return response

    overrides = [f"suite={name}", *(f"suite.{key}={json.dumps(value)}" for key, value in settings.items())]
    with scripted(script) as server:
        command(*overrides, *models(server, "m"), "out=swept", "report=false", cwd=tmp_path)
        options = [f"-T{key}={json.dumps(value)}" for key, value in settings.items()]
        model = ["--model", "openai-api/sim/m", "--display", "none"]
        tool(tmp_path, server.url, "inspect", "eval", f"stepsweep/{name}", *model, *options)
        address = f"model=m,base_url={server.url}/chat/completions,num_concurrent=4,tokenizer_backend=None"
        model = ["--model", "local-chat-completions", "--model_args", address, "--apply_chat_template"]
        task = ["--include_path", ROOT / "examples/lm_eval", "--tasks", f"stepsweep_{name}"]
        task += ["--metadata", json.dumps({"settings": settings})]
        tool(tmp_path, server.url, "lm_eval", *model, *task, "--log_samples", "--output_path", "out")

    assert caps == {DecodingConfig().max_tokens}
    expected = verdicts(tmp_path / "swept")
    accuracy = {item: float(scores[0]) for item, scores in expected.items()}
    assert len(accuracy) == len(suite.items()) and set(accuracy.values()) == {0, 1}
    (log,), (samples,) = tmp_path.glob("logs/*.eval"), tmp_path.glob("out/*/samples_*.jsonl")
    assert json.loads(tool(tmp_path, "", "python", "-c", _INSPECT_SCORES, log)) == accuracy
    rows = [json.loads(line) for line in samples.read_text().splitlines()]
    items = [suite.item_of(row["doc"]) for row in rows]
    assert {
        f"{i.dataset}/{i.item_id}": row["accuracy"] for i, row in zip(items, rows, strict=True)
    } == accuracy
    for source in ("logs", "out"):
        assert main(["import", str(tmp_path / f"from-{source}"), str(tmp_path / source), *overrides]) == 0
        assert verdicts(tmp_path / f"from-{source}") == expected


@pytest.mark.tools
def test_each_way_in_which_inspect_marks_a_sample_is_read_from_its_own_logs(tmp_path):
    with simulating() as server:
        tool(
            tmp_path,
            server.url,
            "python",
            Path(__file__).with_name("inspect_logs.py"),
            "openai-api/sim/sim-a",
        )
    expected = {  # right, wrong and failed
        **dict.fromkeys(("whole", "chunked", "retried", "scorer_error"), (6, 0, 0)),
        **dict.fromkeys(("twice", "json"), (12, 0, 0)),
        **dict.fromkeys(("token_limit", "message_limit"), (0, 6, 0)),
        "withdrawn": (4, 0, 2),
    }
    for name, (right, wrong, failed) in expected.items():
        folder = tmp_path / f"from-{name}"
        assert [imported(folder, tmp_path / name).added for _ in range(2)] == [right + wrong + failed, 0]
        assert (
            counts(folder) == (right + wrong, failed, 0) and rows_of(folder)["first_correct"].sum() == right
        )
    imported(tmp_path, min((tmp_path / "retried").iterdir()))
    assert counts(tmp_path)[0] == 3 and sum(counts(tmp_path)) == 6
    assert "provided: [redacted]" in rows_of(tmp_path)["error"][3]


def question(suite, item):
    return suite.messages(item)[-1]["content"]
