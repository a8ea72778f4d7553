"""The server's side of the three batch APIs. It shares no code with the clients."""

from aiohttp import web

from providers.simulator.batch.anthropic import AnthropicRoutes
from providers.simulator.batch.gemini import GeminiRoutes
from providers.simulator.batch.openai import OpenAIRoutes
from providers.simulator.batch.queue import BatchQueue


def add_batch_routes(app: web.Application, queue: BatchQueue) -> None:
    for routes in (OpenAIRoutes(queue), AnthropicRoutes(queue), GeminiRoutes(queue)):
        routes.add_to(app)
