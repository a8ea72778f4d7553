"""A sweep's own questions to a server: whether tools and schemas work, and the control question."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

from orchestrator.dispatcher.check_board import Check
from orchestrator.reply_validation.control import ask_control
from orchestrator.reply_validation.doubts import Doubt
from orchestrator.reply_validation.feature_checks import CHECKS, Finding
from orchestrator.store.check_log import CheckRecord
from orchestrator.store.folder import Folder
from orchestrator.worker.conversation import Conversation
from orchestrator.worker.fetching import LiveFetcher, ModelConnection, lone_call
from providers.failures import RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.scrubbing import Scrubber

_POLL_S = 0.25
# The dispatcher's `check_state`, through which workers share one check of each feature.
Board = Callable[[Check, Finding | None], Awaitable[Finding | bool]]


class ServerChecks:
    """One worker's part in checking one model."""

    def __init__(
        self, connection: ModelConnection, label: str, board: Board, folder: Folder, scrub: Scrubber
    ) -> None:
        self._connection, self._label, self._board = connection, label, board
        self._folder, self._scrub = folder, scrub
        self._findings: dict[str, Finding] = {}
        self._controls: dict[tuple[Doubt, str], tuple[float, Finding]] = {}  # the last, and when it began
        self._records: dict[str, CheckRecord] = {}
        self._fetchers: dict[str, LiveFetcher] = {}  # by address
        self._locks: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def in_flight(self) -> int:
        return sum(fetcher.in_flight for fetcher in self._fetchers.values())

    async def ask(self, conversation: Conversation, request: Request) -> Reply:
        """Holds back a request with tools or a schema until a check has shown that these work."""
        evidence = self._connection.guard.evidence
        if request.tools and await self._require("tools"):
            evidence.parses_tool_calls = True
        if request.schema is not None and await self._require("schema"):
            evidence.holds_schemas = True
        return await conversation.ask(request)

    async def control(self, doubt: Doubt, address: str) -> Finding:
        """Doubts share a control question, but only one that was sent after their replies had come."""
        key, raised_at, config = (doubt, address), time.monotonic(), self._connection.config
        async with self._locks[key]:
            if key not in self._controls or self._controls[key][0] < raised_at:
                began, ask = time.monotonic(), partial(self._send, "control", address)
                finding = await ask_control(ask, doubt, config.provider, config.decoding.max_tokens)
                self._controls[key] = began, finding
                await self._record("control", finding)
            return self._controls[key][1]

    async def _require(self, feature: str) -> bool:
        """Whether the feature is known to work. Raises UnsupportedFeature if it is known not to."""
        if feature not in self._findings:
            async with self._locks[feature]:
                if feature not in self._findings:
                    self._findings[feature] = await self._find(feature)
        finding = self._findings[feature]
        if finding.works is False:
            raise UnsupportedFeature(finding.detail)
        return bool(finding.works)

    async def _find(self, feature: str) -> Finding:
        check = self._connection.model, feature
        while not isinstance(state := await self._board(check, None), Finding):
            if state:
                await self._board(check, await self._check(feature))
            else:
                await asyncio.sleep(_POLL_S)
        return state

    async def _check(self, feature: str) -> Finding:
        try:
            finding = await CHECKS[feature](partial(self._send, feature, ""))
        except RequestError as error:
            finding = Finding(None, f"the check failed: {error}")
        await self._record(feature, finding)
        return finding

    async def _send(self, feature: str, address: str, request: Request, cap: int | None = None) -> Reply:
        connection = self._connection
        fetcher = self._fetchers.setdefault(address, LiveFetcher(connection, address=address))
        answered = await fetcher.fetch(lone_call(request, connection.config, cap))
        connection.guard.evidence.counts_prompts |= bool(answered.reply.input_tokens)
        self._record_of(feature).count(answered.reply, answered.cost_usd)
        return answered.reply

    def _record_of(self, feature: str) -> CheckRecord:
        return self._records.setdefault(feature, CheckRecord(self._label, feature))

    async def _record(self, feature: str, finding: Finding) -> None:
        record = self._record_of(feature)
        record.works, record.detail = finding.works, self._scrub(finding.detail)
        async with self._locks["record"]:
            await asyncio.to_thread(self._folder.save, record.file, record)
