"""`stepsweep fetch`, and what a sweep says of weights that it cannot get."""

import json
import os
from pathlib import Path

import huggingface_hub
import pytest

import stepsweep
from orchestrator.cli import main
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.config.schema import ModelConfig, Serve
from orchestrator.planning.model_cache import cached_revision, why_weights_are_missing
from orchestrator.servers.llamacpp.prepare import PreparationError, converted_model, server_path
from orchestrator.weights.files import Unavailable, Wanted, needed_files
from tests.orchestrator.weights.hub import TOKEN, files_of
from tests.providers.real_servers import free_port

PARTS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = json.dumps({"weight_map": dict(zip("ab", PARTS, strict=True))}).encode()
SHARDED = {"config.json": files_of()["config.json"], "model.safetensors.index.json": INDEX} | {
    name: name.encode() for name in PARTS
}
GGUF = ["m-Q8_0.gguf", "m-Q4_K.gguf", "m-Q4_K_M.gguf", "mmproj-Q8_0.gguf"]


def revision_of(*overrides):
    return cached_revision(resolve(compose_tree(overrides)).models[0].config, os.environ)


def test_one_format_is_fetched_once_and_the_hubs_own_client_finds_it_offline(hub, monkeypatch, tmp_path):
    others = dict.fromkeys(("pytorch_model.bin", "tf_model.h5", "README.md"), b"not needed")
    hub.models["a/one"] = files_of() | others
    chosen = "models=[vllm/a/one,sglang/a/one,anthropic/hosted,sim_01]"
    first = stepsweep.fetch(chosen)
    assert first["commit"].to_list() == [hub.commit("a/one")] * 2
    assert first["downloaded_bytes"].to_list() == [sum(map(len, files_of().values())), 0]
    assert stepsweep.fetch(chosen)["downloaded_bytes"].sum() == 0
    assert sorted(set(hub.sent)) == sorted(files_of()) and hub.sent.count("model.safetensors") == 1
    found = huggingface_hub.snapshot_download("a/one", cache_dir=tmp_path / "cache", local_files_only=True)
    assert found == first["path"][0] and Path(found, "model.safetensors").read_bytes() == b"weights"
    hub.requests = 0
    assert "first download" not in repr(stepsweep.plan("models=[vllm/a/one]")) and hub.requests == 0


def test_weights_in_the_cache_stay_when_the_branch_moves(hub):
    hub.models["a/one"] = files_of()
    first = stepsweep.fetch("models=[vllm/a/one]")["commit"][0]
    hub.models["a/one"] = files_of(weights=b"newer")
    assert stepsweep.fetch("models=[vllm/a/one]")["commit"][0] == first
    pinned = ["models=[vllm/a/one]", f"models.vllm.revision={hub.commit('a/one')}"]
    assert revision_of(*pinned) is None
    stepsweep.fetch(*pinned)
    assert (revision_of(*pinned), revision_of(pinned[0])) == (hub.commit("a/one"), first)


def test_half_a_download_does_not_count_and_the_next_fetch_ends_it(hub, tmp_path):
    hub.models["a/one"], hub.broken = SHARDED, {PARTS[1]}
    with pytest.raises(stepsweep.InputError, match=r"a/one was not fetched: .* 400"):
        stepsweep.fetch("models=[vllm/a/one]")
    # A server's own download records the branch first.
    huggingface_hub.HfApi(hub.url, token=False).hf_hub_download(
        "a/one", "config.json", cache_dir=tmp_path / "cache"
    )
    assert revision_of("models=[vllm/a/one]") is None
    hub.broken = set()
    assert stepsweep.fetch("models=[vllm/a/one]")["downloaded_bytes"][0] == len(PARTS[1])
    assert revision_of("models=[vllm/a/one]") == hub.commit("a/one")


@pytest.mark.parametrize("command", ["fetch", "sweep"])
def test_every_gated_or_missing_model_is_named_at_once(hub, command, capsys, monkeypatch):
    monkeypatch.setattr("orchestrator.driver.sweep.Engine", None)  # nothing may start
    hub.models = {"a/gated": files_of(), "a/old": files_of(), "Qwen/Qwen3-14B": files_of(), "a/text": {}}
    hub.gated = {"a/gated", "Qwen/Qwen3-14B"}
    chosen = "models=[vllm/a/gated,sglang/a/typo,vllm/a/old,vllm/a/text,vllm/./gone,qwen3_14b,mistral_7b]"
    assert main([command, chosen, "models.vllm/a/old.revision=v2", "suite.samples=1"]) == 2
    said = capsys.readouterr().err
    for cause in (
        f"a/gated is gated. Accept its terms at {hub.url}/a/gated",
        "no folder a/typo, and no such model",
        "a/old has no revision v2",
        "a/text holds no weights",
        "gone: No such file",
        "Qwen/Qwen3-14B is gated",
        "no folder mistralai/Mistral-7B-Instruct-v0.3",
    ):
        assert cause in said


def test_nothing_is_downloaded_until_all_can_be(hub, monkeypatch):
    hub.models, hub.gated = {"a/open": files_of(), "a/gated": files_of()}, {"a/gated"}
    with pytest.raises(stepsweep.InputError, match="Nothing was downloaded"):
        stepsweep.fetch("models=[vllm/a/open,vllm/a/gated]")
    assert "model.safetensors" not in hub.sent
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert len(stepsweep.fetch("models=[vllm/a/open,vllm/a/gated]")) == 2


def test_what_llamacpp_lacks_is_said_before_any_download(hub, monkeypatch, tmp_path):
    hub.models = {"a/one": files_of(), "a/two": files_of(), "a/ready": {"m-Q8_0.gguf": b"weights"}}
    monkeypatch.setattr("orchestrator.servers.llamacpp.prepare.find_spec", lambda _: None)
    monkeypatch.setattr("orchestrator.servers.llamacpp.prepare.home", lambda: tmp_path / "tools")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(stepsweep.InputError, match=r"a/two cannot .* local extra.*\nNothing was downloaded"):
        stepsweep.fetch("models=[vllm/a/one,llamacpp/a/two]")
    with pytest.raises(stepsweep.InputError, match=r"a/ready was not fetched: .* needs cmake"):
        stepsweep.fetch("models=[llamacpp/a/ready]")
    server_path().parent.mkdir()
    server_path().touch()
    with pytest.raises(PreparationError, match="local extra"):
        converted_model(Wanted.by_llamacpp("a/two", None), os.environ)
    assert set(hub.sent) == {"config.json"}


def test_weights_that_the_disk_cannot_hold_are_refused(hub):
    hub.models["a/huge"] = files_of(weights=10**16)
    with pytest.raises(stepsweep.InputError, match=r"need 10,000,000\.0 GB more"):
        stepsweep.fetch("models=[vllm/a/huge]")


@pytest.mark.parametrize(
    ("variable", "said"), [("HF_HUB_OFFLINE", "is set"), ("HF_ENDPOINT", "cannot be reached")]
)
def test_with_no_internet_a_sweep_names_what_was_not_fetched(hub, monkeypatch, variable, said):
    monkeypatch.setattr("orchestrator.driver.sweep.Engine", None)
    monkeypatch.setenv(variable, "1" if variable == "HF_HUB_OFFLINE" else f"http://127.0.0.1:{free_port()}")
    with pytest.raises(stepsweep.InputError) as refusal:
        stepsweep.sweep("models=[vllm/a/one,qwen3_14b]", "suite.samples=1")
    assert str(refusal.value).count(f"{said}. Run stepsweep fetch") == 2 and hub.requests == 0


@pytest.mark.parametrize(
    ("choice", "weights"),
    [
        ("vllm/a/both", "consolidated.safetensors"),
        ("sglang/a/both", "model.safetensors"),
        ("magistral_small/a/both", "consolidated.safetensors"),
    ],
)
def test_of_two_formats_the_one_that_the_server_reads_is_fetched(hub, choice, weights):
    hub.models["a/both"] = files_of() | {"consolidated.safetensors": b"the same", "params.json": b"{}"}
    stepsweep.fetch(f"models=[{choice}]")
    assert [name for name in hub.sent if name.endswith(".safetensors")] == [weights]


@pytest.mark.parametrize(
    ("model", "command"),
    [
        ("/models/a", "docker run -v /data:/models image vllm serve {model}"),
        ("a/absent", "./serve.sh {model}"),
        ("a/absent", "vllm serve {model} --download-dir /weights"),
        ("a/absent:Q4_K_M", "vllm serve {model}"),
        ("s3://bucket/a", "vllm serve {model}"),
        ("a/odd", "vllm serve {model} --load-format pt"),
    ],
)
def test_weights_that_only_the_server_can_judge_are_left_to_it(hub, model, command):
    hub.models["a/odd"] = {"weights.pt": b"weights"}
    config = ModelConfig(model, serve=Serve(command))
    assert why_weights_are_missing(config, on_cluster=False) is None


def test_a_quantization_chooses_among_gguf_files():
    def chosen(model):
        return list(needed_files(Wanted.by_llamacpp(model), dict.fromkeys(GGUF, 1)).weights)

    assert (chosen("a/m"), chosen("a/m:q4_k")) == (["m-Q8_0.gguf"], ["m-Q4_K.gguf"])
    with pytest.raises(Unavailable, match="has no Q2_K among m-Q4_K"):
        chosen("a/m:Q2_K")
