"""Models that are chosen by a pattern of folders or a list of revisions, and served in turn."""

import io
import json
import os
import sys
import zipfile
from pathlib import Path

import pytest

import stepsweep
from orchestrator.runs.positions import axis_of_run
from orchestrator.runs.run import StoredRun
from tests.orchestrator.weights.hub import files_of
from tests.orchestrator.weights.test_named_models import SMALL_GRID, models, words

HEADER = json.dumps({"__metadata__": {}, "w": {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}})
WEIGHTS = len(HEADER).to_bytes(8, "little") + HEADER.encode() + bytes(64)
SERIES = ["models=[vllm/./out/checkpoint-*]", "models.vllm.serve.gpus=0", "models.vllm.stream=false"]
# It notes when it starts and stops, and answers in vLLM's place.
STAND_IN = f"""#!{sys.executable}
import os, sys
from aiohttp import web
def note(event):
    with open(os.environ["TURNS"], "a") as turns:
        print(event, os.path.basename(sys.argv[2]), file=turns)
async def answer(request):
    message = {{"role": "assistant", "content": "<answer>1</answer>"}}
    return web.json_response({{"choices": [{{"message": message, "finish_reason": "stop"}}]}})
app = web.Application()
app.add_routes([web.get("/health", answer), web.post("/v1/chat/completions", answer)])
note("start")
web.run_app(app, host="127.0.0.1", port=int(sys.argv[sys.argv.index("--port") + 1]))
note("stop")
"""


def checkpoint(path, **files):
    Path(path).mkdir(parents=True, exist_ok=True)
    named = {name.replace("_", "."): content for name, content in files.items()}
    for name, content in (files_of(weights=WEIGHTS) | named).items():
        if content is not None:
            Path(path, name).write_bytes(content)


@pytest.fixture
def turns(hub, tmp_path, monkeypatch):
    """Gives the starts and stops of servers since it was last called."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vllm").write_text(STAND_IN)
    (tmp_path / "bin/vllm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TURNS", str(file := tmp_path / "turns"))

    def since():
        lines = file.read_text().splitlines()
        file.write_text("")
        return lines

    return since


def one_at_a_time(*steps):
    return [f"{event} checkpoint-{step}" for step in steps for event in ("start", "stop")]


def test_checkpoints_that_are_half_written_are_left_out_by_name(hub, caplog):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as pickled:
        pickled.writestr("data.pkl", "weights")
    checkpoint("out/checkpoint-1")
    checkpoint("out/checkpoint-2", model_safetensors=None)
    Path("out/checkpoint-2/pytorch_model.bin").write_bytes(archive.getvalue())
    Path("out/checkpoint-3").mkdir()
    for step, weights in enumerate([None, b"", WEIGHTS[:20], WEIGHTS[:-1], None, None], 4):
        checkpoint(f"out/checkpoint-{step}", model_safetensors=weights)
    Path("out/checkpoint-8/model-00001-of-00002.safetensors").write_bytes(WEIGHTS)
    Path("out/checkpoint-9/pytorch_model.bin").write_bytes(archive.getvalue()[:-9])
    assert list(models(*SERIES)) == ["./out/checkpoint-1", "./out/checkpoint-2"]
    assert [line.split()[0] for line in caplog.messages] == [f"./out/checkpoint-{n}" for n in range(3, 10)]
    (alone,) = models("models=[vllm/./out/checkpoint-7]").values()
    assert alone.fit.obstacle.endswith("model.safetensors is not written to its end")


def test_a_pattern_takes_keys_and_a_quantization_and_needs_no_dot(hub):
    for path in ("a/step-1", "a/step-2", "b/step-1"):
        checkpoint(path)
    chosen = models(
        "models=[llamacpp/a/step-*:Q4_0,llamacpp/./b/step-*]",
        "models.llamacpp/a/step-*:Q4_0.context=512",
        "models.llamacpp/./b/step-1.position=1.5e3",
    )
    assert [(label, each.config.context == 512, each.config.position) for label, each in chosen.items()] == [
        ("./a/step-1:Q4_0", True, None),
        ("./a/step-2:Q4_0", True, None),
        ("./b/step-1", False, 1500),
    ]
    assert f"{Path.cwd()}/a/step-1:Q4_0" in words(chosen["./a/step-1:Q4_0"])


def test_each_revision_of_a_list_is_a_model_and_only_a_served_one_has_revisions(hub):
    hub.models["a/b"] = files_of()
    listed = f"vllm/a/b@main|{hub.commit('a/b')}|step9"
    first, second, third = models(f"models=[{listed}]", f"models.{listed}.context=512").values()
    assert (first.label, second.config.context) == ("a/b@main", 512)
    assert " ".join(words(second)).startswith(
        f"vllm serve a/b --host h --port 1 --revision {hub.commit('a/b')}"
    )
    assert third.fit.obstacle == "a/b has no revision step9"
    (quantized,) = models("models=[llamacpp/a/b@main:Q4_0]").values()
    assert (quantized.config.model, quantized.config.revision) == ("a/b:Q4_0", "main")
    for overrides in (
        ["models=[openai/b@1]"],
        ["models=[vllm/b@1]", "models.vllm.base_url=http://127.0.0.1:1"],
    ):
        assert models(*overrides)["b@1"].config.model == "b@1"


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("models=[vllm/a/b@step*]", "Name each revision in full"),
        ("models=[vllm/a/b@step1|]", "Name each revision in full"),
        ("models=[mine:vllm/a/b@1|2]", "stands for several models"),
        ("models.sim_01.position=late", "position cannot be 'late'"),
        ("models.sim_01.position=nan", "position cannot be nan"),
    ],
)
def test_a_mistake_is_named(hub, override, said):
    with pytest.raises(stepsweep.InputError, match=said):
        models("models=[sim_01]", override)


def test_a_sweep_serves_one_at_a_time_and_later_only_the_new_checkpoint(turns):
    for step in (20, 100):
        checkpoint(f"out/checkpoint-{step}", optimizer_pt=b"half")
    checkpoint("out/checkpoint-300", model_safetensors=WEIGHTS[:-1])
    first = stepsweep.sweep(*SERIES, *SMALL_GRID)
    before = set(first.scores()["generation_id"])
    assert turns() == one_at_a_time(20, 100) and first.status()["finished"]

    checkpoint("out/checkpoint-300")
    Path("out/checkpoint-20").rename("rotated-away")
    run = stepsweep.sweep(*SERIES, *SMALL_GRID, "models.vllm/./out/checkpoint-100.position=50")
    assert turns() == one_at_a_time(300) and run.path == first.path and run.status()["finished"]
    assert before < set(run.scores()["generation_id"])
    places = axis_of_run(StoredRun.open(run.path).manifest).places
    assert [place.position for place in places.values()] == [20, 50, 300]


@pytest.mark.slow
def test_a_search_starts_each_server_once_and_later_only_that_of_the_new_checkpoint(turns):
    for step in (20, 100, 200):
        checkpoint(f"out/checkpoint-{step}")
    first = stepsweep.horizon(*SERIES, "horizon.longest=8")
    assert turns() == one_at_a_time(20, 100, 200) and first.finished
    checkpoint("out/checkpoint-300")
    again = stepsweep.horizon(*SERIES, "horizon.longest=8")
    assert turns() == one_at_a_time(300) and again.path == first.path and len(again.horizons) == 4


@pytest.mark.slow
def test_a_trainers_own_files_may_change_and_its_weights_may_not(turns):
    checkpoint("out/checkpoint-1", optimizer_pt=b"half")
    run = stepsweep.sweep(*SERIES, *SMALL_GRID)
    Path("out/checkpoint-1/optimizer.pt").unlink()
    Path("out/checkpoint-1/rng_state_0.pth").write_text("late")
    checkpoint("out/checkpoint-1")  # as a copy would be: newer, and the same
    assert stepsweep.resume(run, "suite.samples=2").status()["finished"]
    checkpoint("out/checkpoint-1", model_safetensors=WEIGHTS[:-1] + b"1")
    with pytest.raises(stepsweep.InputError, match="checkpoint-1: its weights have changed"):
        stepsweep.sweep(*SERIES, *SMALL_GRID)
