"""Each service's ready model file composes, and drives the client."""

from dataclasses import asdict, fields

import pytest
from yarl import URL

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from providers.endpoint import Decoding, Endpoint
from tests.providers.servers import ANSWER, QUESTION, client, simulator

HOSTED = (
    "openai",
    "openai_responses",
    "azure",
    "openrouter",
    "deepseek",
    "together",
    "groq",
    "anthropic",
    "gemini",
)
LOCAL = ("ollama", "llamacpp", "sglang", "vllm")


@pytest.mark.parametrize("name", HOSTED + LOCAL)
async def test_a_model_file_needs_only_the_models_name(name):
    overrides = [f"models=[{name}]", f"models.{name}.model=sim-a"]
    if name == "azure":
        overrides.append("models.azure.base_url=https://resource.invalid/openai/v1")
    (model,) = resolve(compose_tree(overrides)).models
    config = asdict(model.config)
    address = URL(config["base_url"])
    assert (address.scheme == "https") == bool(config["api_key_env"]) == (name in HOSTED)

    settings = {field.name: config.get(field.name) for field in fields(Endpoint)} | {"api_key": "key"}
    async with simulator(api_key="key") as url, client(**settings) as speaker:
        reply = await speaker.send(f"{url}/{address.name}", QUESTION, Decoding(**config["decoding"]), 20)
    assert reply.text == ANSWER
