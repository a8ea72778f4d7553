"""One model's batches at its vendor: each is recorded before it is created, and followed until it ends."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.batch.queue_room import QueueRoom
from orchestrator.config.resolve import Model
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.store.batches import BatchLine, BatchRecord, CallId, batch_records
from orchestrator.store.folder import Folder
from orchestrator.store.spend import Spend
from providers.batch import BATCH_APIS
from providers.batch.base import BatchState, Intent, Prepared, Result, Undecided
from providers.batch.http import NotFound, NotReady, pauses
from providers.failures import Failure, RequestError

_TIMEOUT_S = 300.0
_LONGEST_UPLOAD_S = 3600.0
# Other jobs' batches may hold the queue for a day, which is this many times the default outage_timeout.
_OUTAGES_IN_A_FULL_QUEUE = 48
_TRIES_TO_DELETE = 3
_READS_OF_SHORT_RESULTS = 3


@dataclass(frozen=True)
class EndedBatch:
    record: BatchRecord
    # By call. None where the vendor says nothing of a line. Empty if the batch was refused or never made.
    results: dict[CallId, tuple[BatchLine, Result | None]]


class BatchTracker:
    """Make it inside the event loop."""

    def __init__(
        self, model: Model, waiting: Sequence[BatchRecord], folder: Folder, say: Callable[[str], None]
    ) -> None:
        self._label, self._limits, self._folder, self._say = model.label, model.config.limits, folder, say
        self._timeout_s = self._limits.timeout or _TIMEOUT_S
        config = model.config
        self.api = BATCH_APIS[config.provider](endpoint_of(model), config.addresses[0], self._timeout_s)
        self.waiting = list(waiting)  # less those that this command cannot reach
        self.stopped: str | None = None  # why it creates no more batches
        self.failing: str | None = None  # why its last call failed, until one succeeds
        self.answered: dict[str, int] = {}  # by token
        self._doubted_at: dict[str, float] = {}
        self._short_reads: Counter[str] = Counter()
        self._queue = QueueRoom(self._limits.backoff)
        self._seen: set[str] = set()  # the tokens of the batches that the vendor has shown to this command
        self._accepted: set[str] = set()
        self._not_found: dict[str, tuple[float, int]] = {}  # since when and how often, by token
        self._leftovers: dict[str, Sequence[str]] = {}  # what the vendor keeps of each batch that has ended
        self._to_delete: list[str] = []
        self._failed_creates = 0
        self._failing_since: float | None = None
        self._failures = 0
        self._has_answered = False

    @property
    def queued(self) -> int:
        return sum(len(record.lines) for record in self.waiting)

    @property
    def room(self) -> int:
        """How many requests the next batch may hold."""
        return 0 if self.stopped else self._queue.left(self.queued, self.api.most_requests)

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause

    async def create(self, record: BatchRecord, lines: Sequence[bytes]) -> bool:
        """Whether the batch exists or may exist, and so is waited for."""
        try:
            record.since = await self.api.since()
            prepared = await self.api.prepare(record.token, lines)
        except RequestError as error:
            self._create_failed(error)
            return False
        try:
            record.id = await self._create(record, prepared)
        except RequestError as error:
            if _is_refusal(error):
                self._folder.delete(record.file)
                self._to_delete += prepared.uploads
                if error.kind is Failure.THROTTLED:
                    self._queue_full(len(lines), self.queued, str(error), error.retry_after)
                else:
                    self._create_failed(error)
                return False
            self._say(f"{self._label}: a batch may or may not have been created ({error}). Looking for it.")
            self._count_failed_create(str(error))
        else:
            record.save(self._folder)
            self._reached()
            self._seen.add(record.token)
            self._say(f"{self._label}: sent {len(lines):,} requests as the batch {record.id}.")
        self.waiting.append(record)
        return True

    async def check(self, record: BatchRecord) -> EndedBatch | None:
        """None while it is still to be waited for. Pass one that has ended to `close`."""
        try:
            ended = await self._check(record)
        except NotFound as error:
            if self._may_appear(record):
                self.failing = str(error)
                return None
            self.waiting.remove(record)
            self.stop(
                f"its batch {record.id or record.token} was not found ({error}). Resume with the address and "
                f"key that made it, or delete {record.file} from the run to send its requests again"
            )
        except RequestError as error:
            if self._is_lasting(error):
                self.waiting.clear()
                self.stop(f"its batches cannot be collected: {error}")
        else:
            self._reached()
            self._not_found.pop(record.token, None)
            return ended
        return None

    def settle(self, record: BatchRecord, cost: Spend) -> None:
        """Records what a batch that has ended cost, in place of its hold."""
        record.confirmed_usd, record.unconfirmed_usd = cost.confirmed, cost.unconfirmed
        record.save(self._folder)

    def close(self, record: BatchRecord) -> None:
        """Call it once the batch's results are on disk: until then, a resume fetches them again."""
        self.waiting.remove(record)
        self.answered.pop(record.token, None)
        if record.id is None or record.token not in self._accepted:
            self._folder.delete(record.file)
        else:
            record.lines = []
            record.save(self._folder)
        self._to_delete += self._leftovers.pop(record.token, ())

    async def delete_leftovers(self) -> None:
        """Takes the prompts and replies of the batches that are closed away from the vendor."""
        paths, self._to_delete = self._to_delete, []
        for path in paths:
            for tries_left in reversed(range(_TRIES_TO_DELETE)):
                try:
                    await self.api.http.delete(path)
                    break
                except NotFound:
                    break
                except RequestError as error:
                    if not error.kind.retryable or not tries_left:
                        self._say(f"{self._label}: {path} could not be deleted at the vendor ({error}).")
                        break
                    await asyncio.sleep(self._limits.backoff)

    async def _create(self, record: BatchRecord, prepared: Prepared) -> str:
        """Waits while the vendor says that the upload is not ready."""
        waits = pauses(self._timeout_s)
        while True:
            record.sent_at = time.time()
            record.save(self._folder)
            try:
                return await self.api.create(prepared)
            except NotReady as error:
                if (pause_s := next(waits, None)) is None:
                    cause = f"its upload was not ready after {self._timeout_s:g} s ({error})"
                    raise RequestError(Failure.FATAL, cause) from None
                # No batch exists, so a sweep that ends in the pause has none to look for.
                self._folder.delete(record.file)
                await asyncio.sleep(pause_s)

    def _may_appear(self, record: BatchRecord) -> bool:
        """Counts a 404. A new batch, or a new file of results, may take a moment to be served."""
        now = time.monotonic()
        since, times = self._not_found.get(record.token, (now, 0))
        self._not_found[record.token] = since, times + 1
        if record.token in self._seen:
            return now - since < self._timeout_s
        return times + 1 < self._limits.attempts

    async def _check(self, record: BatchRecord) -> EndedBatch | None:
        if record.id is None:
            # A create call that was cut off may still take effect, so an absence proves nothing at first.
            doubted_at = self._doubted_at.setdefault(record.token, time.time())
            conclusive = time.time() > min(doubted_at, record.sent_at + _LONGEST_UPLOAD_S) + self._timeout_s
            known = {each.id for each in batch_records(self._folder) if each.id}
            try:
                record.id = await self.api.find(Intent(record.token, len(record.lines), record.since), known)
            except Undecided:
                return None
            if record.id is None:
                return EndedBatch(record, {}) if conclusive else None
            record.save(self._folder)
            self._say(f"{self._label}: found the batch {record.id}, whose id had not been recorded.")
        state = await self.api.poll(record.id)
        self.answered[record.token] = state.answered
        self._seen.add(record.token)
        if state.queue_full:
            self._leftovers[record.token] = state.leftovers
            self._accepted.discard(record.token)
            self._queue_full(len(record.lines), self.queued - len(record.lines), state.queue_full)
            return EndedBatch(record, {})
        if not state.may_be_refused and record.token not in self._accepted:
            self._accepted.add(record.token)
            self._queue.accepted()
        return await self._collected(record, state) if state.ended else None

    async def _collected(self, record: BatchRecord, state: BatchState) -> EndedBatch:
        results = await self.api.results(state)
        lines = {
            line.call: (line, results.get(record.line_id(position), state.rest))
            for position, line in enumerate(record.lines)
        }
        # A download may have been cut short, and sending its requests again would pay for them twice.
        unexplained = sum(result is None for _, result in lines.values())
        if absent := max(unexplained, state.answered - len(results)):
            self._short_reads[record.token] += 1
            if absent == len(lines) or self._short_reads[record.token] < _READS_OF_SHORT_RESULTS:
                raise RequestError(
                    Failure.BROKEN_REPLY, f"{record.id} gave no result for {absent:,} requests"
                )
        else:
            self._leftovers[record.token] = state.leftovers
        self._failed_creates = 0
        self._queue.freed()
        return EndedBatch(record, lines)

    def _queue_full(self, requests: int, others: int, words: str, wait_s: float | None = None) -> None:
        """`others` counts our requests that wait in other batches."""
        if self._queue.most is None:
            self._say(f"{self._label}: the vendor's queue is full, so fewer requests go at a time ({words}).")
        was_full = self._queue.full_since
        self._queue.refused(requests, others, wait_s)
        if self._queue.full_since and not was_full:
            self._say(f"{self._label}: other jobs have filled the vendor's queue. Waiting for room.")
        patience_s = self._limits.outage_timeout * _OUTAGES_IN_A_FULL_QUEUE
        if was_full and time.monotonic() - was_full > patience_s:
            self.stop(f"the vendor's queue has had no room for {patience_s:,.0f} s: {words}")

    def _create_failed(self, error: RequestError) -> None:
        if isinstance(error, NotFound):
            self.stop(f"the server has no batch API for this model ({error}). Set batch=false")
        elif self._is_lasting(error):
            self.stop(f"a batch could not be created: {error}")

    def _count_failed_create(self, words: str) -> None:
        self._failed_creates += 1
        if self._failed_creates >= self._limits.attempts:
            self.stop(f"{self._failed_creates} batches in a row could not be created: {words}")

    def _reached(self) -> None:
        self._has_answered, self._failing_since, self._failures = True, None, 0
        self.failing = None

    def _is_lasting(self, error: RequestError) -> bool:
        """Counts a failed call, and says whether to stop trying."""
        now = time.monotonic()
        self._failures += 1
        self.failing = str(error)
        self._failing_since = self._failing_since or now
        if not error.kind.retryable or now - self._failing_since >= self._limits.outage_timeout:
            return True
        is_busy = error.kind in (Failure.THROTTLED, Failure.OVERLOADED)
        return not self._has_answered and not is_busy and self._failures >= self._limits.attempts


def _is_refusal(error: RequestError) -> bool:
    """Whether the vendor has certainly made no batch."""
    return error.kind.refused or error.kind in (Failure.THROTTLED, Failure.UNREACHABLE)
