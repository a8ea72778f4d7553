"""The vendors' batch APIs, by the name that `provider` gives them."""

from collections.abc import Mapping

from providers.batch.anthropic import AnthropicBatches
from providers.batch.base import BatchApi
from providers.batch.gemini import GeminiBatches
from providers.batch.openai import OpenAIBatches

BATCH_APIS: Mapping[str, type[BatchApi]] = {
    "openai": OpenAIBatches,
    "openai_responses": OpenAIBatches,
    "openai_completions": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "gemini": GeminiBatches,
}
