"""Agents on two real frameworks, as a team would write them: framework_agents.py NAME MODEL_URL LOG_FOLDER.

Each also logs its conversation in its framework's own way, for `stepsweep import`. Nothing is sent elsewhere.
"""

import asyncio
import json
import os
import sys
import uuid
from pathlib import Path

MOST_TURNS = 100  # the frameworks' own limits would pass for a horizon


async def openai_agents(task, tools_url, model_url):
    from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel("m", AsyncOpenAI(base_url=model_url, api_key="none"))
    async with MCPServerStreamableHttp({"url": tools_url}, client_session_timeout_seconds=60) as tools:
        result = await Runner.run(Agent("desk", model=model, mcp_servers=[tools]), task, max_turns=MOST_TURNS)
    return result.final_output, result.to_input_list()


async def pydantic_ai(task, tools_url, model_url):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai import Agent, UsageLimits
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    spans, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(provider)
    Agent.instrument_all()
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model_url, api_key="none"))
    agent = Agent(model, toolsets=[MCPToolset(tools_url)])
    result = await agent.run(task, usage_limits=UsageLimits(request_limit=MOST_TURNS))
    return result.output, MessageToDict(encode_spans(spans.get_finished_spans()))


if __name__ == "__main__":
    name, model_url, logs = sys.argv[1:]
    message, log = asyncio.run(globals()[name](sys.stdin.read(), os.environ["STEPSWEEP_MCP_URL"], model_url))
    Path(logs, f"{uuid.uuid4().hex}.json").write_text(json.dumps(log))
    print(message)
