"""The wire protocols, by the name that `provider` gives them. Importing this loads no HTTP library."""

from collections.abc import Mapping

from providers.protocols.anthropic import Anthropic
from providers.protocols.base import Protocol
from providers.protocols.gemini import Gemini
from providers.protocols.openai import OpenAIChat
from providers.protocols.openai_completions import OpenAICompletions
from providers.protocols.openai_responses import OpenAIResponses

PROTOCOLS: Mapping[str, Protocol] = {
    "openai": OpenAIChat(),
    "openai_completions": OpenAICompletions(),
    "openai_responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
}
