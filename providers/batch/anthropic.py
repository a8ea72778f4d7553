"""Anthropic's Message Batches, which carry no label of ours."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from providers.batch.base import BatchApi, BatchState, Intent, Prepared, Result, Undecided
from providers.endpoint import Endpoint
from providers.failures import Failure, RequestError
from providers.wire_json import encode

_PATH = "messages/batches"
# A line names its error's type, where a live reply has a status.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class _Batch(Struct):
    id: str
    created_at: datetime
    processing_status: str
    request_counts: dict[str, int]
    results_url: str | None = None


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _Error(Struct):
    error: dict[str, Any] = {}


class _Result(Struct):
    type: str
    message: Any = None
    error: _Error | None = None


class _Line(Struct):
    custom_id: str
    result: _Result


class AnthropicBatches(BatchApi):
    most_requests = 100_000
    most_bytes = 255_000_000

    def __init__(self, endpoint: Endpoint, base_url: str, timeout_s: float) -> None:
        super().__init__(endpoint, base_url, timeout_s)
        self._a_line_id: dict[str, str] = {}  # by batch, so that no results are read twice to find one

    def line(self, line_id: str, body: dict[str, Any]) -> bytes:
        return encode({"custom_id": line_id, "params": body})

    async def since(self) -> float:
        newest = (await self.http.get(_PATH, _Page, limit="1")).data
        return newest[0].created_at.timestamp() if newest else 0.0

    async def prepare(self, token: str, lines: Sequence[bytes]) -> Prepared:
        return Prepared(b'{"requests":[%b]}' % b",".join(lines))

    async def create(self, prepared: Prepared) -> str:
        return (await self.http.post(_PATH, prepared.body, _Batch, len(prepared.body))).id

    async def find(self, intent: Intent, known: Collection[str]) -> str | None:
        """Any later batch of the same size may be ours. The ids in its results settle it."""
        running = False
        for batch in await self._created_since(intent.since):
            if batch.id in known or sum(batch.request_counts.values()) != intent.requests:
                continue
            if batch.processing_status != "ended":
                running = True
            elif batch.results_url:
                if batch.id not in self._a_line_id:
                    if not (results := await self._read_file(self._results_path(batch))):
                        raise RequestError(Failure.BROKEN_REPLY, f"the results of {batch.id} are empty")
                    self._a_line_id[batch.id] = next(iter(results))
                if self._a_line_id[batch.id].startswith(intent.token):
                    return batch.id
        if running:
            raise Undecided
        return None

    async def poll(self, batch_id: str) -> BatchState:
        batch = await self.http.get(f"{_PATH}/{batch_id}", _Batch)
        if batch.processing_status != "ended":
            return BatchState(False)
        return BatchState(True, files=[self._results_path(batch)], leftovers=[f"{_PATH}/{batch_id}"])

    async def _created_since(self, since: float) -> list[_Batch]:
        found: list[_Batch] = []
        cursor: dict[str, str] = {}
        while True:
            page = await self.http.get(_PATH, _Page, limit="1000", **cursor)
            recent = [batch for batch in page.data if batch.created_at.timestamp() >= since]
            found += recent
            if not page.has_more or not recent:
                return found
            cursor = {"after_id": page.data[-1].id}

    def _results_path(self, batch: _Batch) -> str:
        # Behind a gateway, results_url names a host that is not the one to which the key was entrusted.
        return self.http.path_of(batch.results_url or "") or f"{_PATH}/{batch.id}/results"

    async def _read_file(self, path: str) -> dict[str, Result]:
        return {line.custom_id: _result(line.result) for line in await self.http.lines(path, _Line)}


def _result(result: _Result) -> Result:
    if result.type == "succeeded":
        return Result(200, encode(result.message))
    if result.error:
        return Result.error(_STATUSES.get(str(result.error.error.get("type")), 500), result.error.error)
    return Result.not_run(result.type)
