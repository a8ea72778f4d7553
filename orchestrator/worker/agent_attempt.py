"""One generation by a team's own agent, which holds one permit for the whole of its attempt."""

import time
from functools import partial
from typing import Any, cast

from orchestrator.agents.attempts import AgentRunner
from orchestrator.agents.ending import Crashed
from orchestrator.dispatcher.messages import CallResult
from orchestrator.planning.estimates.dry_run import task_of
from orchestrator.planning.tokens import PromptSize
from orchestrator.store.rows import OtherCause
from orchestrator.worker.fetching import ModelConnection, wait_for_permit
from orchestrator.worker.generation import Job, Outcome, failed
from providers.failures import Failure, RequestError
from providers.retry import with_retries
from providers.scrubbing import Scrubber
from suites.acting import ActedOut
from suites.base import Generation, Suite


class AgentAttempt:
    def __init__(self, connection: ModelConnection, runner: AgentRunner, job: Job) -> None:
        self.connection, self.job, self._runner, self._job = connection, job.number, runner, job
        self.in_flight = 0

    async def generate(self, suite: Suite[Any], scrub: Scrubber) -> Outcome:
        """Fills in the job's row. If it is cancelled there is none, and a resume starts in a fresh world."""
        row, config = self._job.row, self.connection.config
        try:
            row.prompt, row.attempts = await task_of(self._job.strategy, self._job.item, config), 0
            # Only an endpoint that is busy or down is tried again: it has then not begun.
            generation = await with_retries(partial(self._attempt, cast(ActedOut, suite), row.prompt), 1, 0)
        except Crashed as error:
            row.fail(OtherCause.AGENT_CRASHED, str(error))
            return Outcome()
        except Exception as error:
            outcome = failed(row, error)
            row.error = row.error and scrub(row.error)
            return outcome
        row.finish(generation)
        row.served_model = self._runner.version
        return Outcome(generation)

    async def _attempt(self, suite: ActedOut, task: str) -> Generation:
        permits, row = self.connection.permits, self._job.row
        granted = permits.permit(self.connection.model, PromptSize(0, 0), 0, False, self.job)
        permit = await wait_for_permit(granted, permits)
        ended, began = CallResult(permit.call, sent=False), time.monotonic()
        self.in_flight, row.attempts = 1, (row.attempts or 0) + 1
        try:
            generation = await self._runner.attempt(task, suite.environment(self._job.item))
        except RequestError as error:
            ended = CallResult(permit.call, failure=error.kind, message=str(error))
            raise
        except Crashed as error:
            ended = CallResult(permit.call, failure=Failure.REJECTED, message=str(error))
            raise
        else:
            ended = CallResult(permit.call)
            return generation
        finally:
            self.in_flight, row.latency_s = 0, time.monotonic() - began
            permits.ended(ended, row.latency_s)
