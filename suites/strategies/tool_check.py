"""Tells a model that chose to use no tool from a server that silently dropped the tools."""

from dataclasses import replace

from providers.messages import Request, Tool, UnsupportedFeature
from suites.base import Ask

_ECHO = Tool(
    "echo",
    "Returns its text.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
_PROBE = Request.of(f"Call the {_ECHO.name} tool with the text hello. Say nothing else.")


async def check_that_tools_arrive(ask: Ask) -> None:
    """A server that drops them counts the same input tokens with and without."""
    offered = await ask(replace(_PROBE, tools=(_ECHO,)))
    if offered.tool_calls or not offered.input_tokens:
        return
    if (await ask(_PROBE)).input_tokens == offered.input_tokens:
        raise UnsupportedFeature(
            "The server does not show tools to this model, so this strategy cannot run. "
            "Serve a model whose chat template has tools, with tool calling on, or drop the strategy."
        )
