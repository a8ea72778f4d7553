"""The checks, against a simulator with each fault."""

import asyncio

import pytest

from orchestrator.reply_validation.feature_checks import CHECKS
from providers.endpoint import Decoding
from providers.messages import Reply, ToolCall
from tests.providers.servers import CHAT_PROVIDERS, client, simulator


def checked(feature, provider="openai", cap=100, **behaviour):
    calls = []

    async def main():
        async with simulator(lambda *_: None, **behaviour) as url, client(provider) as model:

            async def ask(request):
                calls.append(request)
                return await model.send(url, request, Decoding(cap), 20)

            return await CHECKS[feature](ask)

    return asyncio.run(main()), len(calls)


@pytest.mark.parametrize("provider", CHAT_PROVIDERS)
@pytest.mark.parametrize("feature", CHECKS)
def test_a_sound_server_takes_one_call(feature, provider):
    finding, calls = checked(feature, provider)
    assert (finding.works, calls) == (True, 1)


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("as_text", "as text (<tool_call>)"),
        ("swallowed", "returns no tool call"),
        ("ignored", "does not show tools"),
        ("refused", "does not take tools"),
    ],
)
def test_each_fault_with_tools_is_told_apart_and_names_the_flag(tools, words):
    finding, calls = checked("tools", tools=tools)
    assert finding.works is False and calls <= 5
    assert words in finding.detail and "--tool-call-parser NAME" in finding.detail


@pytest.mark.parametrize("sampled", ["echo hello", '<tool_call>{"name": echo'])
@pytest.mark.parametrize("heeded", ["hello", "ping"])
def test_a_sound_server_passes_whatever_its_model_samples(sampled, heeded):
    async def ask(request):
        if request.temperature == 0 and heeded in request.messages[0].content:
            return Reply("", finish_reason="tool_calls", tool_calls=(ToolCall("1", "echo", "{}"),))
        return Reply(sampled, finish_reason="stop")

    assert asyncio.run(CHECKS["tools"](ask)).works is True


@pytest.mark.parametrize("schemas", ["ignored", "refused"])
def test_a_schema_that_is_not_applied_is_found(schemas):
    finding, _ = checked("schema", schemas=schemas)
    assert finding.works is False and "structured output" in finding.detail


@pytest.mark.parametrize("feature", CHECKS)
@pytest.mark.parametrize("trouble", [{"cap": 1}, {"filtered": 1}, {"empty_replies": 1}], ids=str)
def test_a_reply_that_cannot_tell_accuses_no_server(feature, trouble):
    assert checked(feature, **trouble)[0].works is None
