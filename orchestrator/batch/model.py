"""One model's part of a sweep, made in rounds: run the strategies, send the calls that they lack, collect."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from orchestrator.batch.budget import Allowance
from orchestrator.batch.inbox import Inbox
from orchestrator.batch.replay import MissingCall, Paused, Replayer, generation_ids
from orchestrator.batch.tracker import BatchTracker, EndedBatch
from orchestrator.dispatcher.messages import ModelProgress, StoredJob
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.store.batches import BatchLine, BatchRecord, CallId, waiting_batches
from orchestrator.store.rows import OK
from orchestrator.store.spend import spent_so_far
from orchestrator.worker.config import WorkerConfig

_JOBS_AT_A_TIME = 500
_ROUNDING_USD = 1e-9
_FIRST_WAVE_PER_CELL = 50
# A batch's results are held in memory. This many tokens are about a gigabyte.
_MOST_OUTPUT_TOKENS = 250_000_000


@dataclass
class _Draft:
    """A batch that is being filled."""

    record: BatchRecord
    lines: list[bytes] = field(default_factory=list)
    size: int = 0
    max_tokens: int = 0
    generations: list[str] = field(default_factory=list)  # those whose last missing call it holds

    def fits(self, call: MissingCall, most_requests: int, most_bytes: int) -> bool:
        return not self.lines or (
            len(self.lines) < most_requests
            and self.size + call.size <= most_bytes
            and self.max_tokens + call.max_tokens <= _MOST_OUTPUT_TOKENS
        )


class BatchModel:
    """Make it inside the event loop. If its `batch` is off, it only collects the batches that wait."""

    def __init__(
        self,
        plan: Plan,
        model_plan: ModelPlan,
        config: WorkerConfig,
        say: Callable[[str], None],
        halted: Callable[[], bool],
    ) -> None:
        self.model, self._queue = model_plan.model, model_plan.queue
        self._config, self._halted = config, halted
        waiting = [record for record in waiting_batches(config.folder) if record.model == self.model.label]
        self.tracker = BatchTracker(self.model, waiting, config.folder, say)
        index = [target.label for target in config.targets].index(self.model.label)
        self._inbox = Inbox(self.model, self.tracker, config.targets[index].new_guard())
        self._limit = plan.config.run.budget.usd
        self._replayer = Replayer(config, index, self._inbox, self.tracker.api, self._stored, self._limit)
        self._counts = ModelProgress(left=len(self._queue))
        self._jobs: dict[str, int] = {}  # those unfinished, by generation id
        self._generations: dict[int, str] = {}
        self._ready: dict[str, None] = {}  # an ordered set of those that may have calls to send
        self._sent: set[CallId] = {line.call for record in waiting for line in record.lines}
        cells = len(config.strategies) * len(config.items["steps"].unique())
        self._first_wave = _FIRST_WAVE_PER_CELL * cells if plan.config.run.savers.precision else None
        self.short_of_budget = False
        self._take_jobs()
        if self._limit is not None:
            rows = plan.run.stored(["cost_usd"]).filter(model=self.model.label, status=OK)
            for strategy, cost in rows.select("strategy", "cost_usd").drop_nulls().iter_rows():
                self._replayer.forecasts[strategy].finish("stored", cost)

    @property
    def to_send(self) -> int:
        """The generations that are not waiting for a batch."""
        return len(self._ready) if self.model.config.batch and not self.tracker.stopped else 0

    @property
    def finished(self) -> bool:
        return not self.tracker.waiting and not self.to_send

    def progress(self) -> ModelProgress:
        tracker, state = self.tracker, ""
        if batches := len(tracker.waiting):
            noun = "batch" if batches == 1 else "batches"
            state = f"{tracker.queued:,} requests wait in {batches:,} {noun}"
            if answered := sum(tracker.answered.values()):
                state += f", {answered:,} of them answered"
        if tracker.failing and not tracker.stopped:
            state = "; ".join(filter(None, [state, f"trying again after {tracker.failing}"]))
        stopped = tracker.stopped or "; ".join(self._replayer.unsupported.values()) or None
        left = len(self._jobs) + len(self._queue)
        return replace(self._counts, left=left, finished=self.finished, state=state, stopped=stopped)

    async def collect(self) -> None:
        for record in list(self.tracker.waiting):
            if self._halted() or record not in self.tracker.waiting:
                continue
            if ended := await self.tracker.check(record):
                await self._collect(ended)

    async def submit(self, allowance: Allowance) -> None:
        """Sends as many of the missing calls as the allowance and the vendor's queue have room for."""
        self.short_of_budget = False
        if not self.to_send or not self.tracker.room:
            return
        async with self._replayer.writing():
            # Conversations under way have been paid for in part, so they go first.
            ready = sorted(self._ready, key=lambda generation: generation not in self._replayer.call_log)
            draft: _Draft | None = self._new_draft()
            for start in range(0, len(ready), _JOBS_AT_A_TIME):
                for paused in await self._replay(ready[start : start + _JOBS_AT_A_TIME]):
                    draft = draft and await self._add(draft, paused, allowance)
                if draft is None or self._halted():
                    break
            if draft:
                await self._send(draft)
        self._take_jobs()

    async def _collect(self, ended: EndedBatch) -> None:
        # The hold goes first, since the checks that the replies call for are paid from what it frees.
        self.tracker.settle(ended.record, self._inbox.receive(ended))
        lines = ended.record.lines
        generations = list(dict.fromkeys(line.call.generation_id for line in lines))
        async with self._replayer.writing():
            for start in range(0, len(generations) if ended.results else 0, _JOBS_AT_A_TIME):
                await self._replay(generations[start : start + _JOBS_AT_A_TIME])
            self._replayer.keep(list(self._inbox.unclaimed()))
        self.tracker.close(ended.record)
        self._sent.difference_update(line.call for line in lines)
        self._ready |= dict.fromkeys(each for each in generations if each in self._jobs)
        self._take_jobs()

    async def _replay(self, generations: Sequence[str]) -> list[Paused]:
        return await self._replayer.run([self._jobs[each] for each in generations if each in self._jobs])

    async def _add(self, draft: _Draft, paused: Paused, allowance: Allowance) -> _Draft | None:
        """Returns the draft to go on with, or None once no more can be sent."""
        api, row = self.tracker.api, paused.job.row
        missing = [call for call in paused.missing if call.id not in self._sent]
        if row.strategy in self._replayer.unsupported:
            missing = []
        later = self._later_turns_usd(paused, sum(call.most_usd for call in missing))
        for position, call in enumerate(missing):
            if not draft.fits(call, self.tracker.room, api.most_bytes):
                if not await self._send(draft) or not self.tracker.room:
                    return None
                draft = self._new_draft()
            held = allowance.hold(call.most_usd, 0 if position else later, paused.under_way or position > 0)
            if held is None:
                self.short_of_budget = not draft.lines
                await self._send(draft)
                return None
            record = draft.record
            attempt, unfinished = self._inbox.failed_attempts(call.id) + 1, self._inbox.unfinished(call.id)
            token = unfinished.continuation if unfinished else None
            body = api.protocol.continued(call.body, token) if token else call.body
            draft.lines.append(api.line(record.line_id(len(draft.lines)), body))
            draft.size += call.size + len(token or "")
            draft.max_tokens += call.max_tokens
            record.lines.append(BatchLine(call.id, attempt, call.most_usd, call.max_tokens, unfinished))
            record.unconfirmed_usd += held
            record.strategies.add(row.strategy)
        draft.generations.append(row.generation_id)
        return draft

    def _later_turns_usd(self, paused: Paused, hold: float) -> float:
        """What it will probably cost to finish. `hold` is the most that its next turn can cost."""
        job = paused.job
        if (most_calls := job.strategy.most_calls(job.item)) == 1:
            return 0.0
        forecast = self._replayer.forecasts[job.row.strategy]
        forecast.begin(job.row.generation_id, hold, most_calls)
        forecast.update(job.row.generation_id, paused.spent)
        return max(0.0, forecast.expected - paused.spent)

    async def _send(self, draft: _Draft) -> bool:
        if self.tracker.stopped or self._halted():
            return False
        if draft.lines and not (
            self._is_covered(draft) and await self.tracker.create(draft.record, draft.lines)
        ):
            return False
        self._sent.update(line.call for line in draft.record.lines)
        for generation in draft.generations:
            self._ready.pop(generation, None)
        return True

    def _is_covered(self, draft: _Draft) -> bool:
        """A strategy may have paid for embeddings since the allowance was worked out."""
        held = draft.record.unconfirmed_usd
        return (
            self._limit is None
            or not held
            or spent_so_far(self._config.folder).total + held <= self._limit + _ROUNDING_USD
        )

    def _new_draft(self) -> _Draft:
        return _Draft(BatchRecord(uuid.uuid4().hex[:16], self.model.label, 0, 0, []))

    def _take_jobs(self) -> None:
        """With early stopping they go in growing waves, since the queue ends once enough is known."""
        most = len(self._queue)
        if self._first_wave and not self._jobs:
            most = min(most, max(self._first_wave, (self._counts.ok + self._counts.failed) // 2))
        elif self._first_wave:
            most = 0
        jobs = self._queue.take(most)
        for job, generation in zip(jobs, generation_ids(self._config, self.model.label, jobs), strict=True):
            self._jobs[generation], self._generations[job], self._ready[generation] = job, generation, None

    def _stored(self, stored_jobs: list[StoredJob]) -> None:
        for stored in stored_jobs:
            generation = self._generations.pop(stored.job)
            del self._jobs[generation]
            self._ready.pop(generation, None)
            self._inbox.forget(generation)
            self._queue.record(stored.job, stored.correct)
            self._counts.count(stored)
