"""OpenAI's raw completions: the prompt goes as it stands, with no chat template."""

from typing import Any

from providers.messages import Request
from providers.protocols.openai import OpenAIChat


class OpenAICompletions(OpenAIChat):
    route = "completions"
    effort_field = ()
    carries_tools = False
    carries_schema = False

    def prompt_fields(self, request: Request) -> dict[str, Any]:
        return {"prompt": "\n\n".join(message.content for message in request.messages)}
