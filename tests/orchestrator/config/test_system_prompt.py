import json

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.config.schema import ModelConfig
from orchestrator.config.system_prompt import with_system_prompt
from providers.endpoint import Decoding, Endpoint
from providers.messages import Message, Request
from providers.protocols import PROTOCOLS
from suites.errors import InputError
from tests.orchestrator.harness import generations, scripted
from tests.orchestrator.sweeping import sweep

TASK = Request.of("The task.")


def model(*overrides):
    return resolve(compose_tree(["models=[magistral_small]", *overrides])).models[0]


def body_of(config, request=TASK):
    endpoint = Endpoint(config.provider, "m")
    return PROTOCOLS[config.provider].body(endpoint, with_system_prompt(request, config), Decoding(10))


def test_a_sweep_sends_it_stores_it_and_refuses_to_mix_another(tmp_path):
    with scripted() as server:
        sweep(tmp_path, server, "models.endpoint.system='Be exact.'", samples=1)
        assert server.bodies[0]["messages"][0] == {"role": "system", "content": "Be exact."}
        assert generations(tmp_path)["prompt"][0].startswith("Be exact.\n\n")
        with pytest.raises(InputError, match=r'models\.endpoint\.system="Be exact\."'):
            sweep(tmp_path, server, samples=2)


@pytest.mark.parametrize("provider", sorted(PROTOCOLS.keys() - {"openai_completions"}))
def test_every_chat_protocol_carries_the_makers_prompt(provider):
    body = body_of(model(f"models.magistral_small.provider={provider}").config)
    assert "Your working goes here" in json.dumps(body)


def test_parts_go_as_parts_and_a_requests_own_system_message_is_joined():
    own = Request((Message("system", "Be brief."), *TASK.messages))
    system, user = body_of(model().config, own)["messages"]
    assert [part["type"] for part in system["content"]] == ["text", "thinking", "text", "text"]
    assert user["content"] == "The task."
    assert body_of(ModelConfig(system="Be exact."), own)["messages"][0]["content"] == "Be exact.\n\nBe brief."


def test_raw_completions_send_the_task_alone():
    raw = model("model_defaults.provider=openai_completions")
    assert body_of(raw.config)["prompt"] == "The task." and "system" not in raw.identity()


def test_a_part_of_another_kind_is_refused():
    with pytest.raises(InputError, match=r"models\.magistral_small\.system takes text"):
        model("models.magistral_small.system=[{role:system}]")
