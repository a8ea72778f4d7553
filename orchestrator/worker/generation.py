"""One generation: its empty row, and running its strategy until the row is filled in."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from orchestrator.reply_validation.fair_try import Cause
from orchestrator.reply_validation.guard import UnfairReply, cause_of
from orchestrator.store.items import items_of
from orchestrator.store.rows import Key, OtherCause, Row
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.conversation import Conversation
from providers.failures import RequestError
from providers.messages import UnsupportedFeature
from providers.scrubbing import Scrubber
from suites.base import Ask, Generation, Item, Strategy
from suites.turns import turns_of


@dataclass(slots=True)
class Job:
    number: int
    item: Item
    strategy: Strategy
    row: Row


@dataclass(slots=True)
class Outcome:
    generation: Generation | None = None  # None if the row failed
    unsupported: str | None = None  # why the server cannot run this strategy at all
    crashed: bool = False  # the strategy's own code raised

    def to_grade(self, job: Job) -> tuple[Item, Generation] | None:
        return (
            (job.item, replace(self.generation, turns=turns_of(job.row.turns))) if self.generation else None
        )


def jobs_of(config: WorkerConfig, label: str, numbers: Sequence[int]) -> Iterator[Job]:
    decoded = list(map(config.codec.decode, numbers))
    chosen = config.items.take([item for _, _, item in decoded])
    keys = chosen["item_key"].to_pylist()
    for number, (repeat, index, _), item, key in zip(numbers, decoded, items_of(chosen), keys, strict=True):
        name, strategy = config.strategies[index]
        yield Job(number, item, strategy, Row.empty(config.suite.name, item, Key(label, name, repeat, key)))


async def generate(job: Job, conversation: Conversation, ask: Ask, scrub: Scrubber) -> Outcome:
    """Fills in the job's row, as ok or as failed. If it is cancelled, there is no row."""
    row, outcome = job.row, Outcome()
    try:
        generation = await job.strategy.run(job.item, ask)
        await conversation.end()
        row.finish(generation)
        row.doubt = conversation.doubt
        outcome.generation = generation
    except (Exception, asyncio.CancelledError) as raised:
        conversation.fetcher.send_no_more()
        # A strategy that awaits a task which it cancelled itself has a bug, and is not being stopped.
        task = asyncio.current_task()
        if isinstance(raised, asyncio.CancelledError) and task and task.cancelling():
            raise
        # Its other calls are being paid for, and a resume will replay them.
        await conversation.end()
        outcome = failed(row, raised)
    row.error = row.error and scrub(row.error)
    conversation.fill_in_row()
    return outcome


def failed(row: Row, error: BaseException) -> Outcome:
    """Records the error on the row."""
    while isinstance(error, BaseExceptionGroup):  # from a TaskGroup
        error = error.exceptions[0]
    if isinstance(error, RequestError):
        row.fail(*cause_of(error))
        unsupported = isinstance(error, UnfairReply) and error.unfair.cause is Cause.UNSUPPORTED
        return Outcome(unsupported=str(error) if unsupported else None)
    if isinstance(error, UnsupportedFeature):
        row.fail(Cause.UNSUPPORTED, str(error))
        return Outcome(unsupported=str(error))
    row.fail(OtherCause.STRATEGY_ERROR, repr(error))
    return Outcome(crashed=True)
