"""OpenAI's raw completions: the prompt goes as it stands, with no chat template."""

from typing import Any

from providers.endpoint import Endpoint
from providers.messages import Request
from providers.protocols.openai import OpenAIChat


class OpenAICompletions(OpenAIChat):
    effort_field = ()
    carries_tools = False
    carries_schema = False

    def path(self, endpoint: Endpoint) -> str:
        return "completions"

    def prompt_fields(self, request: Request) -> dict[str, Any]:
        return {"prompt": "\n\n".join(message.content for message in request.messages)}
