"""One attempt by an agent, in a fresh world, and what becomes of it if the agent crashes or hangs."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from orchestrator.agents.ending import Crashed, Finished
from orchestrator.agents.endpoint import post_task
from orchestrator.agents.process import run_process
from orchestrator.config.agents import Agent, Kind
from orchestrator.logs.masking import masked_line
from providers.endpoint import Endpoint
from providers.failures import Failure, RequestError
from providers.scrubbing import Scrubber
from providers.secret_finding import is_local_path, is_secret_name, secrets_in_text
from suites.acting import AGENT_CRASHED, Environment
from suites.base import Generation

if TYPE_CHECKING:
    from orchestrator.agents.tool_server import Session, ToolServer

_SILENCE_S = 600.0


@dataclass(frozen=True)
class Launch:
    """How to start an agent. A cluster has none of the driver's environment, so it travels here."""

    agent: Agent
    endpoint: Endpoint  # for its key and headers
    timeout_s: float | None
    env: Mapping[str, str] = field(repr=False)


class AgentRunner:
    """Makes the attempts of one agent in one worker."""

    def __init__(self, launch: Launch, scrub: Scrubber, version: str | None) -> None:
        """`version` is the one that the agent stated in the results already stored."""
        self._launch, self._run_scrub, self.version = launch, scrub, version
        self._own_scrub = Scrubber([*launch.endpoint.secrets(), *_secrets_in(launch.env)])
        self._server: ToolServer | None = None

    async def attempt(self, task: str, environment: Environment) -> Generation:
        """Runs the agent once. Raises Crashed if it gave no result, and RequestError if it did not start."""
        if name := self._launch.agent.changed_file():
            raise RequestError(Failure.FATAL, f"its file {name} has changed since the sweep began")
        with self._tool_server().session(environment, self._scrub) as session:
            try:
                finished = await self._watched(task, session)
            except RequestError as error:
                if not session.calls:
                    raise RequestError(error.kind, self._error_line(error)) from None
                return self._after_crash(error, environment)
            except Crashed as error:
                return self._after_crash(error, environment)
        self._check_version(finished.version and self._scrub(finished.version))
        return environment.generation(self._scrub(finished.message))

    async def close(self) -> None:
        if self._server:
            await self._server.close()

    def _tool_server(self) -> "ToolServer":
        from orchestrator.agents.tool_server import ToolServer  # it needs the agents extra

        self._server = self._server or ToolServer()
        return self._server

    async def _watched(self, task: str, session: "Session") -> Finished:
        """Waits for the agent, and stops it when it is out of calls or has been silent for too long."""
        launch, silence_s = self._launch, self._launch.timeout_s or _SILENCE_S
        if launch.agent.kind is Kind.ENDPOINT:
            running = asyncio.create_task(post_task(launch.agent.target, launch.endpoint, task, session.url))
        else:
            running = asyncio.create_task(run_process(launch.agent, launch.env, task, session.url))
        tasks = running, asyncio.create_task(session.over.wait())
        try:
            while not any(each.done() for each in tasks):
                if (left := session.last_heard + silence_s - time.monotonic()) <= 0:
                    raise Crashed(f"it neither called a tool nor ended in limits.timeout={silence_s:g} s")
                await asyncio.wait(tasks, timeout=left, return_when=asyncio.FIRST_COMPLETED)
        finally:
            session.is_open = False
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if session.error:
            raise session.error
        return Finished("", self.version) if session.over.is_set() else running.result()

    def _after_crash(self, error: Exception, environment: Environment) -> Generation:
        """Keeps an attempt that had already gone wrong, since to leave it out would raise the score."""
        if not environment.went_wrong():
            raise Crashed(self._error_line(error)) from None
        return replace(environment.generation(""), finish_reason=AGENT_CRASHED)

    def _check_version(self, version: str | None) -> None:
        if self.version and version != self.version:
            raise RequestError(
                Failure.FATAL,
                f"the agent now states the version {version}, and this run's generations were made with "
                f"{self.version}. Give it a new label",
            )
        self.version = version

    def _scrub(self, text: str) -> str:
        return self._own_scrub(self._run_scrub(text))

    def _error_line(self, error: Exception) -> str:
        return masked_line(self._scrub(str(error)))


def _secrets_in(env: Mapping[str, str]) -> list[str]:
    """The keys in the environment. The agent inherits them, and may repeat one in anything that it says."""
    named = [value for name, value in env.items() if is_secret_name(name) and not is_local_path(value)]
    return [*named, *(secret for value in env.values() for secret in secrets_in_text(value))]
