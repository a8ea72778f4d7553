"""What the report says of each way to run the paper's grid."""

import json

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.runs.protocol_differences import departures
from orchestrator.store.folder import Folder
from tests.orchestrator.harness import grid

MODE = {"behavior": "Work.", "output_rules": "Answer."}
PROMPTS = {
    "base": "{behavior} {output_rules} {algo} {x} {y}",
    "modes": {"reasoning": MODE, "no_reasoning": MODE},
}


@pytest.fixture
def departures_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.json").write_text(json.dumps(PROMPTS))

    def listed(*overrides):
        config = resolve(compose_tree([*overrides, *grid(1)]))
        plan = Plan(config, Folder.at(config.out))
        plan.record()
        found = departures(config.suite.measures.published, plan.run.manifest)
        return [each for each in found if not any(word in each for word in ("dataset", "lengths", "choice"))]

    return listed


def test_the_paper_experiment_departs_in_prompt_and_template(departures_of):
    found = departures_of("experiment=paper")
    assert found[0] == "our wording of the prompt, not the authors'"
    assert found[1].startswith("provider is openai, not openai_completions, for r1_distill_qwen_1_5b")
    assert "a system prompt is sent, for ministral3_14b_reasoning, magistral_small" in found


def test_its_sibling_departs_only_in_how_the_models_are_served(departures_of):
    precision, hosted, extra = departures_of("experiment=paper_protocol")
    assert precision.startswith("the server is not known to be the authors' vllm --dtype float16")
    assert hosted.endswith("where the authors used a hosted service, for gpt_oss_120b")
    assert extra == "extra_body adds to each request, for deepseek_v3_2"


def test_nothing_is_left_where_the_server_is_the_authors_and_each_change_is_listed(departures_of):
    command = "models.qwen3_14b.serve.command='vllm serve {model} --dtype=float16'"
    faithful = ["experiment=paper_protocol", "models=[qwen3_14b]", command]
    assert departures_of(*faithful) == []
    changes = ["decoding.temperature=0.6", "decoding.top_p=0.9", "models.qwen3_14b.context=8192"]
    assert departures_of(*faithful, *changes) == [
        "temperature is 0.6, not 0",
        "top_p is set",
        "context is 8192, not 32768",
    ]
