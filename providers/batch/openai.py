"""OpenAI's batches: a file of requests goes up, and files of replies and of errors come back."""

import time
from collections.abc import Collection, Sequence
from io import BytesIO
from typing import Any

from aiohttp import FormData
from msgspec import Struct

from providers.batch.base import BatchApi, BatchState, Intent, Result
from providers.wire_json import Decoder, encode

_ENDED = ("completed", "failed", "expired", "cancelled")
_LABEL = "stepsweep"
_CLOCK_ERROR_S = 86_400


class _Counts(Struct):
    completed: int = 0
    failed: int = 0


class _Errors(Struct):
    data: list[dict[str, Any]] | None = None


class _Batch(Struct):
    id: str
    status: str = ""
    created_at: float = 0
    metadata: dict[str, Any] | None = None
    request_counts: _Counts | None = None
    errors: _Errors | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _File(Struct):
    id: str


class _Response(Struct):
    status_code: int = 200
    body: Any = None


class _Line(Struct):
    custom_id: str
    response: _Response | None = None
    error: Any = None


_BATCH, _PAGE, _FILE, _LINE = Decoder(_Batch), Decoder(_Page), Decoder(_File), Decoder(_Line)


class OpenAIBatches(BatchApi):
    most_requests = 50_000
    most_bytes = 199_000_000

    def line(self, line_id: str, body: dict[str, Any]) -> bytes:
        return encode({"custom_id": line_id, "method": "POST", "url": self._url, "body": body})

    async def since(self) -> float:
        return time.time() - _CLOCK_ERROR_S

    async def prepare(self, token: str, lines: Sequence[bytes]) -> bytes:
        form, content = FormData({"purpose": "batch"}), b"\n".join([*lines, b""])
        form.add_field("file", BytesIO(content), filename=f"{token}.jsonl")
        file = await self.http.post("files", form, _FILE, len(content))
        fields = {"input_file_id": file.id, "endpoint": self._url, "completion_window": "24h"}
        return encode(fields | {"metadata": {_LABEL: token}})

    async def create(self, prepared: bytes) -> str:
        return (await self.http.post("batches", prepared, _BATCH)).id

    async def find(self, intent: Intent, known: Collection[str]) -> str | None:
        cursor: dict[str, str] = {}
        while True:
            page = await self.http.get("batches", _PAGE, limit="100", **cursor)
            for batch in page.data:
                if (batch.metadata or {}).get(_LABEL) == intent.token:
                    return batch.id
            # The newest come first.
            if not page.has_more or all(batch.created_at < intent.since for batch in page.data):
                return None
            cursor = {"after": page.data[-1].id}

    async def poll(self, batch_id: str) -> BatchState:
        batch = await self.http.get(f"batches/{batch_id}", _BATCH)
        counts = batch.request_counts or _Counts()
        if batch.status not in _ENDED:
            return BatchState(False, counts.completed + counts.failed)
        files = [f"files/{each}/content" for each in (batch.output_file_id, batch.error_file_id) if each]
        if batch.status == "completed":
            return BatchState(True, files=files)
        if batch.status != "failed":
            return BatchState(True, files=files, rest=Result.not_run(batch.status))
        errors = (batch.errors and batch.errors.data) or [{"message": "its batch failed"}]
        if errors[0].get("code") == "token_limit_exceeded":
            return BatchState(True, queue_full=self.http.scrubber.error_line(str(errors[0].get("message"))))
        # A file that fails validation runs nothing, and the same settings would fail again.
        return BatchState(True, files=files, rest=Result.error(400, errors[0]))

    async def _read_file(self, path: str) -> dict[str, Result]:
        return {line.custom_id: _result(line) for line in await self.http.lines(path, _LINE)}

    @property
    def _url(self) -> str:
        return f"/v1/{self.protocol.path(self.endpoint)}"


def _result(line: _Line) -> Result:
    if line.response and line.response.body is not None:
        return Result(line.response.status_code, encode(line.response.body))
    code = line.error.get("code") if isinstance(line.error, dict) else None
    if code in ("batch_expired", "batch_cancelled"):
        return Result.not_run(code.removeprefix("batch_"))
    status = line.response.status_code if line.response else 0
    return Result.error(status if status >= 400 else 500, line.error)
