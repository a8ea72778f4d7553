"""The commands of model files and of vllm/NAME, put to vLLM's own parser, registries and request types."""

import json
import os
import subprocess
from pathlib import Path

import pytest

import stepsweep
from orchestrator.config.compose import SHIPPED, compose_tree
from orchestrator.config.model_names import Choice
from orchestrator.config.resolve import resolve
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.servers.process import command_words
from providers.endpoint import Decoding
from providers.protocols import PROTOCOLS
from tests.orchestrator.weights.hub import LARGE, files_of, serving_hub
from tests.providers.servers import QUESTION

PYTHON = os.environ.get("VLLM_PYTHON")
pytestmark = [pytest.mark.vllm, pytest.mark.skipif(not PYTHON, reason="run by `make test-vllm`")]
FILES = [path.stem for path in sorted(SHIPPED.glob("models/*.yaml")) if "vllm serve" in path.read_text()]
NAMES = [name for name in FILES if name != "vllm"]
NAMED = ["small:vllm/a/small", "large:vllm/a/large", "flags:vllm/./step-100", "pinned:vllm/a/small"]
FLAGS = "--reasoning-parser qwen3 --enable-auto-tool-choice --tool-call-parser hermes"
# Mistakes that each kind of check must catch.
MISTAKES = {
    "--no-such-flag": "SystemExit",
    "--reasoning-parser no_such": "'no_such' not found",
    "--enable-auto-tool-choice --tool-call-parser no_such": "invalid tool call parser",
    "--enable-auto-tool-choice": "requires --tool-call-parser",
}
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}


def case_of(model):
    config = model.config
    body = PROTOCOLS["openai"].body(
        endpoint_of(model), with_system_prompt(QUESTION, config), Decoding(32_000, 0)
    )
    command = command_words(config.serve.command, config, {"host": "127.0.0.1", "port": 8000})
    return {"command": command, "body": body}


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    (folder / "step-100").mkdir()
    for name, content in files_of().items():
        (folder / "step-100" / name).write_bytes(content)
    with pytest.MonkeyPatch.context() as patch, serving_hub(patch, folder / "cache") as hub:
        patch.chdir(folder)
        hub.models = {
            "a/small": files_of() | {"README.md": b"not fetched"},
            "a/large": files_of(LARGE, 141 * 10**9),
        }
        stepsweep.fetch("models=[vllm/a/small]")
        keys = [f"models.flags.serve.flags={FLAGS}", f"models.pinned.revision={hub.commit('a/small')}"]
        models = resolve(compose_tree([f"models=[{','.join(NAMES + NAMED)}]", *keys])).models
    assert not any(model.fit.obstacle for model in models)
    cases = {model.name: case_of(model) for model in models}
    for name in ("small", "pinned", "flags"):
        cases[name]["is_here"] = True
    for flags in MISTAKES:
        cases[flags] = cases["sarvam_30b"] | {"command": ["vllm", "serve", "a/model", *flags.split()]}
    result = folder / "verdicts.json"
    command = [PYTHON, "-I", Path(__file__).with_name("vllm_verdicts.py"), result]
    env = os.environ | QUIET | {"HF_HUB_CACHE": str(folder / "cache")}
    subprocess.run(command, input=json.dumps(cases), text=True, env=env, check=True)
    return json.loads(result.read_text())


@pytest.mark.parametrize("choice", [Choice.of(each) for each in NAMES + NAMED], ids=str)
def test_vllm_accepts_the_command_and_its_request(vllm, choice):
    assert vllm["verdicts"][choice.key] is None
    assert f"Checked against vLLM {vllm['version']}." in (SHIPPED / f"models/{choice.file}.yaml").read_text()


@pytest.mark.parametrize(("flags", "complaint"), MISTAKES.items())
def test_vllm_refuses_a_mistake(vllm, flags, complaint):
    assert complaint in vllm["verdicts"][flags]


def test_vllm_has_each_architecture(vllm):
    families = ("Qwen2", "Qwen3", "Olmo3", "Mistral", "SarvamMoE", "NemotronH", "GptOss")
    wanted = {"PixtralForConditionalGeneration", *(f"{family}ForCausalLM" for family in families)}
    assert wanted <= set(vllm["architectures"])
