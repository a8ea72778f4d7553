"""The paper's model files, put to vLLM's own argument parser, registries and request types."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from orchestrator.config.compose import SHIPPED, compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.servers.process import command_words
from providers.endpoint import Decoding
from providers.protocols import PROTOCOLS
from tests.providers.servers import QUESTION

PYTHON = os.environ.get("VLLM_PYTHON")
pytestmark = [pytest.mark.vllm, pytest.mark.skipif(not PYTHON, reason="run by `make test-vllm`")]
NAMES = [path.stem for path in sorted(SHIPPED.glob("models/*.yaml")) if "vllm serve" in path.read_text()]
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
    models = resolve(compose_tree([f"models=[{','.join(NAMES)}]"])).models
    cases = {model.name: case_of(model) for model in models}
    for flags in MISTAKES:
        cases[flags] = cases["sarvam_30b"] | {"command": ["vllm", "serve", "a/model", *flags.split()]}
    result = tmp_path_factory.mktemp("vllm") / "verdicts.json"
    command = [PYTHON, "-I", Path(__file__).with_name("vllm_verdicts.py"), result]
    subprocess.run(command, input=json.dumps(cases), text=True, env=os.environ | QUIET, check=True)
    return json.loads(result.read_text())


@pytest.mark.parametrize("name", NAMES)
def test_vllm_accepts_the_command_and_its_request(vllm, name):
    assert vllm["verdicts"][name] is None
    assert f"Checked against vLLM {vllm['version']}." in (SHIPPED / f"models/{name}.yaml").read_text()


@pytest.mark.parametrize(("flags", "complaint"), MISTAKES.items())
def test_vllm_refuses_a_mistake(vllm, flags, complaint):
    assert complaint in vllm["verdicts"][flags]


def test_vllm_has_each_architecture(vllm):
    families = ("Qwen2", "Qwen3", "Olmo3", "Mistral", "SarvamMoE", "NemotronH", "GptOss")
    wanted = {"PixtralForConditionalGeneration", *(f"{family}ForCausalLM" for family in families)}
    assert wanted <= set(vllm["architectures"])
