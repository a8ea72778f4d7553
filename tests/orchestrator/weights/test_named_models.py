"""Models that are chosen as FILE/MODEL."""

import json
import os
import sys
from pathlib import Path

import pytest

import stepsweep
from orchestrator.cli import main
from orchestrator.config.compose import compose_tree
from orchestrator.config.overrides import expand_multirun, selecting
from orchestrator.config.resolve import resolve
from orchestrator.planning.resuming import stored_configs, unapproved
from orchestrator.servers.process import command_words
from tests.orchestrator.weights.hub import LARGE, files_of

SMALL_GRID = ["suite.samples=1", "suite.steps=[2]", "suite.look_back=[1]"]
# It notes its arguments, and answers in vLLM's place.
STAND_IN = f"""#!{sys.executable}
import json, os, sys
from aiohttp import web
with open(os.environ["STARTS"], "a") as starts:
    print(json.dumps(sys.argv[1:]), file=starts)
async def answer(request):
    message = {{"role": "assistant", "content": "<answer>1</answer>"}}
    return web.json_response({{"choices": [{{"message": message, "finish_reason": "stop"}}]}})
app = web.Application()
app.add_routes([web.get("/health", answer), web.post("/v1/chat/completions", answer)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[sys.argv.index("--port") + 1]))
"""


def models(*overrides, config_dir=None):
    return {each.label: each for each in resolve(compose_tree(overrides, config_dir)).models}


def words(model):
    return command_words(model.config.serve.command, model.config, {"host": "h", "port": 1})


def checkpoint(path):
    Path(path).mkdir(parents=True)
    for name, content in (files_of() | {"optimizer.pt": b"0" * 100}).items():
        Path(path, name).write_bytes(content)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("anthropic", "claude-x"),
        ("ollama", "qwen3:8b"),
        ("openrouter", "org/name-2.5:free"),
        ("openai", "3.10"),
    ],
)
def test_the_short_form_is_the_long_one(file, name):
    short, long = models(f"models=[{file}/{name}]"), models(f"models=[{file}]", f"models.{file}.model={name}")
    assert short[name].config == long[name].config and short[name].config.model == name


def test_an_experiment_names_its_models_as_the_command_line_does(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/ours.yaml").write_text(
        "defaults:\n"
        "  - override /models: [sim_01, 'ollama/qwen3:8b', 'short:openai/a']\n"
        "models: {short: {context: 9}}\n"
    )
    from_file = models("experiment=ours", config_dir=tmp_path)
    typed = models("models=[sim_01,ollama/qwen3:8b,short:openai/a]", "models.short.context=9")
    assert list(from_file) == ["sim-01", "qwen3:8b", "a"]
    assert [each.config for each in from_file.values()] == [each.config for each in typed.values()]


def test_several_of_one_file_mix_with_plain_names_and_with_keys_of_ones_own():
    chosen = models(
        "models=[openai/a,sim_01,openai/b.1,mine:ollama/c:8b,openai/same,together/same,ollama]",
        "models.ollama.model=plain",
        "models.openai.limits.rpm=5",
        "models.openai/b.1.limits.rpm=7",
        "~models.openai/b.1.stream",
        "models.mine.context=9",
    )
    assert list(chosen) == ["a", "sim-01", "b.1", "c:8b", "openai/same", "together/same", "plain"]
    assert [each.config.limits.rpm for each in chosen.values()] == [5, None, 7, None, 5, None, None]
    assert (chosen["c:8b"].config.context, chosen["plain"].config.context) == (9, 4096)
    assert chosen["a"].config.stream and not chosen["b.1"].config.stream


def test_a_multirun_sweeps_models_and_their_keys():
    jobs = expand_multirun(["models=[ollama/a:1b],[ollama/b.2]", "models.ollama.context=1,2"])
    found = [(label, each.config.context) for job in jobs for label, each in models(*job).items()]
    assert found == [("a:1b", 1), ("a:1b", 2), ("b.2", 1), ("b.2", 2)]
    jobs = expand_multirun(["models=ollama/b.2", "models.ollama/b.2.context=1,2"])
    assert [models(*job)["b.2"].config.context for job in jobs] == [1, 2]


def test_a_file_of_ones_own_keeps_its_server_and_loses_what_was_true_of_its_own_model(tmp_path):
    (tmp_path / "models").mkdir()
    own = "model: old\nlabel: Old\nrevision: abc\naliases: [o]\nprice: {input: 1, output: 1}\n"
    (tmp_path / "models/lab.yaml").write_text(f"{own}base_url: http://127.0.0.1:1/v1\n")
    chosen = models("models=[lab,lab/new]", config_dir=tmp_path)
    new = chosen["new"].config
    assert (new.base_url, new.revision, new.aliases) == (chosen["Old"].config.base_url, None, ())
    assert chosen["Old"].config.price.known and not new.price.known


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        (["models=[Qwen/Qwen3-8B]"], "put a file first: vllm/ORG/NAME"),
        (["models=[vlm/a/b]"], "Did you mean vllm?"),
        (["models=[vllm/]"], "names no model"),
        (["models=[openai/a,openai/a/]"], "has openai/a twice"),
        (["models=[vllm/--trust-remote-code]"], "cannot start with -"),
        (["models=['openai/${oc.env:HOME}']"], "cannot start with -, or hold"),
        (["models=[vllm/./lr=3]"], "Quote a name"),
        (["models=[vllm/./nothing-*]"], "No folder matches ./nothing-*"),
        (["models=[openai/a.b]", "models.openai/a.b.contxt=1"], "Did you mean models.openai/a.b.context?"),
        (["models=[openai/a.b]", "models.openai/a.c.context=1"], "Did you mean models.openai/a.b?"),
        (
            ["models=[vllm/./a]", 'models.vllm.serve.flags="--x \'"'],
            "Cannot read models.vllm/./a.serve.flags",
        ),
    ],
)
def test_a_mistake_is_named(hub, overrides, said):
    with pytest.raises(stepsweep.InputError) as refusal:
        models(*overrides)
    assert said in str(refusal.value)


def test_the_gpus_the_window_and_the_download_come_from_the_weights(hub, tmp_path):
    hub.models = {"a/small": files_of(weights=16 * 10**9), "a/large": files_of(LARGE, 141 * 10**9)}
    small, large, _ = models("models=[vllm/a/small,sglang/a/large,qwen3_14b]").values()
    assert " ".join(words(small)) == (
        "vllm serve a/small --host h --port 1 --revision main --tensor-parallel-size 1 "
        "--max-model-len 40960 --generation-config vllm"
    )
    assert "--tp-size 4 --context-length 131072" in " ".join(words(large))
    assert (small.config.serve.download_gb, large.config.serve.download_gb) == (16, 141)
    assert not (tmp_path / "cache").exists()
    planned = repr(stepsweep.plan("models=[vllm/a/large]"))
    assert "4 GPU(s) of 80 GB (assumed)" in planned and "models.vllm/a/large.KEY=VALUE" in planned


@pytest.mark.parametrize(
    ("override", "gpus", "context"),
    [
        ("models.vllm.serve.gpu_memory_gb=40", 8, 131_072),
        ("models.vllm/a/large.serve.gpus=2", 2, 16_384),
        ("model_defaults.serve.gpus=8", 8, 131_072),
        ("model_defaults.context=4096", 2, 4096),
    ],
)
def test_what_is_set_holds_and_the_rest_follows(hub, override, gpus, context):
    hub.models["a/large"] = files_of(LARGE, 141 * 10**9)
    config = models("models=[vllm/a/large]", override)["a/large"].config
    assert (config.serve.gpus, config.context) == (gpus, context)


@pytest.mark.parametrize("file", ["vllm", "sglang", "llamacpp"])
def test_with_an_address_or_no_name_nothing_is_served_or_looked_up(hub, file):
    for key in (f"models.{file}", "model_defaults"):
        config = models(f"models=[{file}/./a]", f"{key}.base_url=http://127.0.0.1:1/v1")["./a"].config
        assert not config.managed and (config.model, config.context) == ("./a", None)
    plain = models(f"models=[{file}]", f"models.{file}.model=a/b")["a/b"].config
    assert plain.base_url.startswith("http://127.0.0.1:") and not plain.serve.command and hub.requests == 0


def test_a_pattern_gives_a_series_in_natural_order_with_a_label_each(hub):
    paths = ["./a/step-20", "./a/step-100", "./b/step-20"]
    for path in paths:
        checkpoint(path)
    Path("a/step-notes.txt").touch()
    chosen = models("models=[vllm/./*/step-*]")
    assert list(chosen) == paths and hub.requests == 0
    assert [each.config.model for each in chosen.values()] == list(map(os.path.abspath, paths))


@pytest.mark.slow
def test_a_served_checkpoint_is_one_argument_and_resumes_from_any_folder(hub, tmp_path, monkeypatch):
    odd = "./lr=3, it's; $(touch x) {port}/last"
    for path in (odd, "./b/last"):
        checkpoint(path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vllm").write_text(STAND_IN)
    (tmp_path / "bin/vllm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STARTS", str(tmp_path / "starts"))
    on_cpu = ["models.vllm.serve.gpus=0", "models.vllm.stream=false"]
    run = stepsweep.sweep(selecting([f"vllm/{odd}"]), *on_cpu, *SMALL_GRID, "out=run")
    stepsweep.resume(run, "models=[vllm/./b/last]", *on_cpu)
    monkeypatch.chdir(tmp_path / "bin")
    stepsweep.resume(run, "suite.samples=2", "models.vllm.serve.flags=--max-num-seqs 2")
    counts = run.scores().filter(status="ok")["model"].value_counts()
    assert set(counts["model"]) == {odd, "./b/last"} and counts["count"].n_unique() == 1
    starts = [json.loads(line) for line in (tmp_path / "starts").read_text().splitlines()]
    assert sorted(each[1] for each in starts) == sorted([str(tmp_path / odd), str(tmp_path / "b/last")] * 2)
    assert ["--max-num-seqs" in each for each in starts] == [False, False, True, True]
    assert len([each for each in (tmp_path / "run/logs").iterdir() if each.is_file()]) >= 2
    assert main(["report", run.path]) == 0


def test_a_strangers_choice_of_weights_needs_approval_until_it_is_typed(hub, tmp_path, monkeypatch):
    with pytest.raises(stepsweep.InputError, match="cannot run"):
        stepsweep.sweep("models=[sarvam_30b/a/own-code]", *SMALL_GRID, "out=run")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    (config,) = stored_configs("run", [], None)
    for typed in ([], ["models.sarvam_30b.serve.flags=-v"]):
        assert "a/own-code" in unapproved(config, typed, None)[0]
    assert not unapproved(config, ["models=[sarvam_30b/a/own-code]"], None)
