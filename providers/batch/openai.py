"""OpenAI's batches: a file of requests goes up, and files of replies and of errors come back."""

import asyncio
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from typing import Any

from aiohttp import FormData
from msgspec import Struct

from providers.batch.base import BatchApi, BatchState, Intent, Prepared, Result
from providers.batch.http import QUEUE_FULL, NotFound, NotReady, pauses
from providers.failures import Failure, RequestError
from providers.wire_json import as_object, encode

_ENDED = ("completed", "failed", "expired", "cancelled")
_SERVER_FAULTS = ("server_error", "internal_error")
_LABEL = "stepsweep"
_CLOCK_ERROR_S = 86_400
# The files expire in case no sweep ever deletes them. Azure allows 14 to 30 days.
_INPUT_EXPIRY = {"expires_after[anchor]": "created_at", "expires_after[seconds]": str(14 * 86_400)}
_OUTPUT_EXPIRY = {"output_expires_after": {"anchor": "created_at", "seconds": 30 * 86_400}}
_NO_SUCH_FILE = re.compile(
    r"(no such|cannot find|could not find) file|\bfile\b.{0,80}not found", re.IGNORECASE
)
_IMPORTING = ("pending", "running", "processing")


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
    input_file_id: str | None = None
    output_file_id: str | None = None
    error_file_id: str | None = None


class _Page(Struct):
    data: list[_Batch]
    has_more: bool = False


class _File(Struct):
    id: str
    status: str | None = None
    status_details: str | None = None


class _Response(Struct):
    status_code: int = 200
    body: Any = None


class _Line(Struct):
    custom_id: str
    response: _Response | None = None
    error: Any = None


class OpenAIBatches(BatchApi):
    most_requests = 50_000
    most_bytes = 199_000_000
    _takes_expiry = True  # until the server refuses one, as some that copy this API do

    def line(self, line_id: str, body: dict[str, Any]) -> bytes:
        return encode({"custom_id": line_id, "method": "POST", "url": self._url, "body": body})

    async def since(self) -> float:
        return time.time() - _CLOCK_ERROR_S

    async def prepare(self, token: str, lines: Sequence[bytes]) -> Prepared:
        file = await self._upload(f"{token}.jsonl", b"\n".join([*lines, b""]))
        path = f"files/{file.id}"
        # Azure takes no batch on a file until it has imported it.
        for pause_s in pauses(self.timeout_s):
            if file.status not in _IMPORTING:
                break
            await asyncio.sleep(pause_s)
            try:
                file = await self.http.get(path, _File)
            except RequestError:
                break  # the create call will tell
        if file.status == "error":
            with suppress(RequestError):
                await self.http.delete(path)
            cause = self.http.scrubber.error_line(file.status_details or "it gives no cause")
            raise RequestError(Failure.FATAL, f"the vendor could not import the file of requests: {cause}")
        fields = {"input_file_id": file.id, "endpoint": self._url, "completion_window": "24h"}
        return Prepared(encode(fields | {"metadata": {_LABEL: token}}), [path])

    async def create(self, prepared: Prepared) -> str:
        fields = as_object(prepared.body)
        body = encode(fields | _OUTPUT_EXPIRY) if self._takes_expiry else prepared.body
        try:
            return (await self.http.post("batches", body, _Batch)).id
        except RequestError as error:
            if self._refused_expiry(error):
                return await self.create(prepared)
            is_refusal = isinstance(error, NotFound) or error.kind is Failure.REJECTED
            if is_refusal and _NO_SUCH_FILE.search(str(error)):
                raise NotReady(Failure.OVERLOADED, str(error)) from None  # it was uploaded a moment ago
            raise

    async def find(self, intent: Intent, known: Collection[str]) -> str | None:
        cursor: dict[str, str] = {}
        while True:
            page = await self.http.get("batches", _Page, limit="100", **cursor)
            for batch in page.data:
                if (batch.metadata or {}).get(_LABEL) == intent.token:
                    return batch.id
            # The newest come first.
            if not page.has_more or all(batch.created_at < intent.since for batch in page.data):
                return None
            cursor = {"after": page.data[-1].id}

    async def poll(self, batch_id: str) -> BatchState:
        batch = await self.http.get(f"batches/{batch_id}", _Batch)
        counts = batch.request_counts or _Counts()
        if batch.status not in _ENDED:
            answered = counts.completed + counts.failed
            return BatchState(False, answered, may_be_refused=batch.status == "validating")
        outputs = [f"files/{each}" for each in (batch.output_file_id, batch.error_file_id) if each]
        inputs = [f"files/{batch.input_file_id}"] if batch.input_file_id else []
        files = [f"{each}/content" for each in outputs]
        state = BatchState(True, counts.completed, files=files, leftovers=inputs + outputs)
        if batch.status == "completed":
            return state
        if batch.status != "failed":
            return replace(state, rest=Result.not_run(batch.status))
        error = ((batch.errors and batch.errors.data) or [{"message": "its batch failed"}])[0]
        if QUEUE_FULL.search(str(error)):
            return replace(state, queue_full=self.http.scrubber.error_line(str(error.get("message"))))
        # A file that fails validation runs nothing, and the same settings would fail again.
        is_passing = error.get("code") in _SERVER_FAULTS or _NO_SUCH_FILE.search(str(error))
        return replace(state, rest=Result.error(500 if is_passing else 400, error))

    async def _upload(self, name: str, content: bytes) -> _File:
        form = FormData({"purpose": "batch"} | (_INPUT_EXPIRY if self._takes_expiry else {}))
        form.add_field("file", BytesIO(content), filename=name)
        try:
            return await self.http.post("files", form, _File, len(content))
        except RequestError as error:
            if self._refused_expiry(error):
                return await self._upload(name, content)
            raise

    def _refused_expiry(self, error: RequestError) -> bool:
        """Whether the call was refused for the expiry, which is then sent no more."""
        refused = self._takes_expiry and error.kind.refused and "expires_after" in str(error)
        if refused:
            self._takes_expiry = False
        return refused

    async def _read_file(self, path: str) -> dict[str, Result]:
        return {line.custom_id: _result(line) for line in await self.http.lines(path, _Line)}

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
