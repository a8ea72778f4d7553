"""One model's batches at its vendor: each is recorded before it is created, and followed until it ends."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orchestrator.config.resolve import Model
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.store.batches import BatchLine, BatchRecord, CallId, batch_records
from orchestrator.store.folder import Folder
from providers.batch import BATCH_APIS
from providers.batch.base import Intent, Result, Undecided
from providers.batch.http import NotFound
from providers.failures import Failure, RequestError

_TIMEOUT_S = 300.0
_LONGEST_UPLOAD_S = 3600.0
_QUEUE_GROWTH = 1.25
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
        self._most_queued: int | None = None  # requests, once the vendor has refused more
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
        if self.stopped:
            return 0
        most = self.api.most_requests
        return most if self._most_queued is None else max(0, min(most, self._most_queued - self.queued))

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause

    async def create(self, record: BatchRecord, lines: Sequence[bytes]) -> bool:
        """Whether the batch exists or may exist, and so is waited for."""
        try:
            prepared = await self.api.prepare(record.token, lines)
            record.since = await self.api.since()
        except RequestError as error:
            self._create_failed(error)
            return False
        record.sent_at = time.time()
        record.save(self._folder)
        try:
            record.id = await self.api.create(prepared)
        except RequestError as error:
            # After these, the vendor has certainly made no batch.
            if error.kind.refused or error.kind in (Failure.THROTTLED, Failure.UNREACHABLE):
                self._folder.delete(record.file)
                if error.kind is Failure.THROTTLED:
                    self._queue_full(len(lines), str(error))
                else:
                    self._create_failed(error)
                return False
            self._say(f"{self._label}: a batch may or may not have been created ({error}). Looking for it.")
            self._count_failed_create(str(error))
        else:
            record.save(self._folder)
            self._reached()
            self._say(f"{self._label}: sent {len(lines):,} requests as the batch {record.id}.")
        self.waiting.append(record)
        return True

    async def check(self, record: BatchRecord) -> EndedBatch | None:
        """None while it is still to be waited for. Pass one that has ended to `close`."""
        try:
            ended = await self._check(record)
        except NotFound as error:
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
            return ended
        return None

    def close(self, record: BatchRecord, confirmed: float, unconfirmed: float) -> None:
        """Call it once the batch's results are on disk: until then, a resume fetches them again."""
        self.waiting.remove(record)
        self.answered.pop(record.token, None)
        if record.id is None:
            self._folder.delete(record.file)
        else:
            record.lines, record.confirmed_usd, record.unconfirmed_usd = [], confirmed, unconfirmed
            record.save(self._folder)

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
        if not state.ended:
            return None
        if state.queue_full:
            self._queue_full(len(record.lines), state.queue_full, counted=True)
            return EndedBatch(record, {})
        results = await self.api.results(state)
        lines = {
            line.call: (line, results.get(record.line_id(position), state.rest))
            for position, line in enumerate(record.lines)
        }
        # A download may have been cut short, and sending its requests again would pay for them twice.
        if absent := sum(result is None for _, result in lines.values()):
            self._short_reads[record.token] += 1
            if absent == len(lines) or self._short_reads[record.token] < _READS_OF_SHORT_RESULTS:
                raise RequestError(
                    Failure.BROKEN_REPLY, f"{record.id} gave no result for {absent:,} requests"
                )
        self._failed_creates = 0
        if self._most_queued is not None:
            self._most_queued = int(self._most_queued * _QUEUE_GROWTH) + 1
        return EndedBatch(record, lines)

    def _queue_full(self, requests: int, words: str, counted: bool = False) -> None:
        """`counted` says that the refused batch is among those waiting."""
        others = self.queued - requests * counted
        most = others or max(1, requests // 2)
        if self._most_queued is None:
            self._say(f"{self._label}: the vendor's queue is full, so fewer requests go at a time ({words}).")
        self._most_queued = min(most, self._most_queued or most)
        if requests == 1 and not others:
            self._count_failed_create(words)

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
        return not self._has_answered and self._failures >= self._limits.attempts
