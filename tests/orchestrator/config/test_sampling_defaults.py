"""A managed server samples as the config says, and whatever it still fills in is recorded and shown."""

import json
import sys

import pytest

from orchestrator.config.approvals import actions_of
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.server_changes import why_server_differs
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.servers.filled_in import filled_in
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from tests.orchestrator.planning.test_server_changes import SERVER, managed
from tests.orchestrator.sweeping import sweep_with

WEIGHTS = {"repetition_penalty": 1.05, "top_k": 20, "temperature": 0.6, "top_p": 1.0, "eos_token_id": 2}


def config_of(command, *overrides):
    return resolve(compose_tree(managed(command, *overrides))).models[0].config


@pytest.mark.parametrize(
    ("command", "added"),
    [
        ("vllm serve {model}", " --generation-config vllm"),
        ("apptainer exec a.sif /opt/bin/vllm serve {model}", " --generation-config vllm"),
        ("python -m vllm.entrypoints.openai.api_server", " --generation-config vllm"),
        ("python -m sglang.launch_server --model-path {model}", " --sampling-defaults openai"),
        ("llama-server --top-k 20 --temperature 0.7", " --top-p 1 --min-p 0 --repeat-penalty 1"),
        ("vllm serve {model} --generation_config=auto", ""),
        ("vllm serve --config mine.yaml", ""),
        ("bash -c 'vllm serve {model}'", ""),
        ("./serve.sh {port}", ""),
    ],
)
def test_a_servers_defaults_are_switched_off_unless_its_command_chooses(command, added):
    assert config_of(command).serve.command == command + added


def test_transformers_serve_is_told_in_each_request():
    (model,) = resolve(compose_tree(["models=[smollm2_360m]"])).models
    told = json.loads(model.config.extra_body["generation_config"])
    assert (told["do_sample"], told["top_k"], told["repetition_penalty"]) == (True, 0, 1)


def test_the_command_that_is_approved_is_the_one_that_was_typed():
    actions = actions_of(resolve(compose_tree(managed("vllm serve a"))))
    assert "run `vllm serve a`" in [each.description for each in actions]


@pytest.mark.parametrize(
    ("command", "log", "props", "found"),
    [
        ("vllm serve a", [], {}, {}),
        ("vllm serve a --generation-config auto", [], {}, {"repetition_penalty": 1.05, "top_k": 20}),
        ("transformers serve a", [], {}, {}),
        (
            "./serve.sh",
            ["WARNING Default vLLM sampling parameters have been overridden by x: `{'top_k': 5}`. If not"],
            {},
            {"top_k": 5},
        ),
        (
            "./serve.sh",
            [],
            {"default_generation_settings": {"params": {"min_p": 0.05000000074505806, "repeat_penalty": 1}}},
            {"min_p": 0.05},
        ),
    ],
)
def test_what_a_server_fills_in_is_found(command, log, props, found, tmp_path):
    (tmp_path / "generation_config.json").write_text(json.dumps(WEIGHTS))
    assert filled_in(config_of(command), tmp_path, log, json.dumps(props).encode()) == found


def test_a_run_that_began_under_the_weights_settings_goes_on_under_them_and_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/generation_config.json").write_text(json.dumps(WEIGHTS))
    noting = "import sys; print(*sys.argv[3:], file=open('started', 'a')); del sys.argv[1]"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/vllm").write_text(noting + SERVER)
    command, out = f"{sys.executable} bin/vllm serve {{port}}", tmp_path / "run"

    def departures():
        return " ".join(results_of(StoredRun.open(out)).departures)

    sweep_with(out, managed(command))
    assert "fill" not in departures()

    # As an earlier release stored it.
    manifest = Manifest.load(Folder.at(out))
    manifest.models["weights"].config["serve"]["command"] = command
    del manifest.models["weights"].server["defaults"]
    manifest.save(Folder.at(out))
    assert "may have filled in" in departures()

    assert len(sweep_with(out, managed(command, samples=2)).ok) == 2
    assert (tmp_path / "started").read_text().splitlines() == ["--generation-config vllm", ""]
    assert "the server fills in repetition_penalty=1.05 and top_k=20" in departures()


def test_a_server_that_has_begun_to_fill_in_other_settings_is_refused():
    before = {"revision": None, "files": {}, "server": None, "defaults": {}}
    assert "top_k" in why_server_differs(before, before | {"defaults": {"top_k": 20}}, "revision")
    assert why_server_differs({}, before | {"defaults": {"top_k": 20}}, "revision") is None
