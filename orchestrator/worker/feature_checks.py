"""Holds back a model's requests with tools or a schema until a check has shown that these work."""

import asyncio
from collections.abc import Awaitable, Callable

from orchestrator.dispatcher.check_board import Check
from orchestrator.fairness.feature_checks import CHECKS, Finding
from orchestrator.store.check_log import CheckRecord, record_check
from orchestrator.store.folder import Folder
from orchestrator.store.rows import Row
from orchestrator.worker.conversation import Conversation, ModelConnection
from providers.failures import RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.scrubbing import Scrubber

_POLL_S = 0.25


class FeatureChecker:
    """One worker's part in checking one model. `board` is the dispatcher's `check_state`."""

    def __init__(
        self,
        connection: ModelConnection,
        label: str,
        board: Callable[[Check, Finding | None], Awaitable[Finding | bool]],
        folder: Folder,
        scrub: Scrubber,
    ) -> None:
        self._connection, self._label, self._board = connection, label, board
        self._folder, self._scrub = folder, scrub
        self._findings: dict[str, Finding] = {}
        self._lock = asyncio.Lock()
        self._conversation: Conversation | None = None

    @property
    def in_flight(self) -> int:
        return self._conversation.in_flight if self._conversation else 0

    async def ask(self, conversation: Conversation, request: Request) -> Reply:
        if request.tools:
            await self._require("tools")
        if request.schema is not None:
            await self._require("schema")
        return await conversation.ask(request)

    async def _require(self, feature: str) -> None:
        if feature not in self._findings:
            async with self._lock:
                if feature not in self._findings:
                    self._findings[feature] = await self._find(feature)
        finding = self._findings[feature]
        if finding.works is False:
            raise UnsupportedFeature(finding.detail)
        if finding.works and feature == "tools":
            self._connection.guard.evidence.parses_tool_calls = True

    async def _find(self, feature: str) -> Finding:
        check = self._connection.model, feature
        while not isinstance(state := await self._board(check, None), Finding):
            if state:
                await self._board(check, await self._check(feature))
            else:
                await asyncio.sleep(_POLL_S)
        return state

    async def _check(self, feature: str) -> Finding:
        # This row is never stored. It only adds up the check's tokens.
        row = Row("", self._label, "", "", "", "", 0, feature, 0)
        conversation = self._conversation = Conversation(self._connection, row, is_check=True)
        try:
            finding = await CHECKS[feature](conversation.ask)
        except RequestError as error:
            finding = Finding(None, f"the check failed: {error}")
        conversation.fill_in_row()
        usage = row.calls, row.input_tokens, row.output_tokens, row.cost_usd
        record = CheckRecord(self._label, feature, finding.works, self._scrub(finding.detail), *usage)
        await asyncio.to_thread(record_check, self._folder, record)
        return finding
