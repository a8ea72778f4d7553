"""Gemini's batches. They are sent inline and kept small, because one that expires returns nothing."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct, field

from providers.batch.base import BatchApi, BatchState, Intent, Prepared, Result
from providers.wire_json import encode

# An error has a gRPC code, where a live reply has a status.
_STATUSES = {3: 400, 9: 400, 11: 400, 16: 401, 7: 403, 5: 404, 8: 429, 12: 501, 14: 503}
_RESOURCE_EXHAUSTED = 8


class _Line(Struct):
    metadata: dict[str, Any] = {}
    response: Any = None
    error: dict[str, Any] | None = None


class _Lines(Struct, rename="camel"):
    inlined_responses: list[_Line] = []


class _Output(Struct, rename="camel"):
    inlined_responses: _Lines = field(default_factory=_Lines)


class _Metadata(Struct, rename="camel"):
    display_name: str = ""
    state: str = ""
    batch_stats: dict[str, Any] = {}
    output: _Output | None = None


class _Operation(Struct):
    name: str
    metadata: _Metadata = field(default_factory=_Metadata)
    response: _Output | None = None
    error: dict[str, Any] | None = None


class _Page(Struct, rename="camel"):
    operations: list[_Operation] = []
    next_page_token: str | None = None


class GeminiBatches(BatchApi):
    most_requests = 2_000  # our own limit: all the replies come back in one body
    most_bytes = 19_000_000

    def line(self, line_id: str, body: dict[str, Any]) -> bytes:
        return encode({"request": body, "metadata": {"key": line_id}})

    async def prepare(self, token: str, lines: Sequence[bytes]) -> Prepared:
        template = b'{"batch":{"displayName":%b,"inputConfig":{"requests":{"requests":[%b]}}}}'
        return Prepared(template % (encode(token), b",".join(lines)))

    async def create(self, prepared: Prepared) -> str:
        model = self.protocol.path(self.endpoint).rpartition(":")[0]
        path = f"{model}:batchGenerateContent"
        return (await self.http.post(path, prepared.body, _Operation, len(prepared.body))).name

    async def find(self, intent: Intent, known: Collection[str]) -> str | None:
        cursor: dict[str, str] = {}
        while True:
            page = await self.http.get("batches", _Page, pageSize="100", **cursor)
            for operation in page.operations:
                if operation.metadata.display_name == intent.token:
                    return operation.name
            if not page.next_page_token:
                return None
            cursor = {"pageToken": page.next_page_token}

    async def poll(self, batch_id: str) -> BatchState:
        operation = await self.http.get(batch_id, _Operation)
        metadata, error = operation.metadata, operation.error
        state = metadata.state.rpartition("_")[2].lower()
        if state in ("cancelled", "expired"):
            rest: Result | None = Result.not_run(state)
        elif state == "failed":
            if error and error.get("code") == _RESOURCE_EXHAUSTED:
                words = self.http.scrubber.error_line(str(error.get("message")))
                return BatchState(True, queue_full=words, leftovers=[batch_id])
            rest = _failure(error or {"message": "its batch failed"})
        elif state == "succeeded":
            rest = None
        else:
            counts = (metadata.batch_stats.get(f"{kind}RequestCount") for kind in ("successful", "failed"))
            return BatchState(False, sum(int(str(count)) for count in counts if str(count).isdecimal()))
        lines = (metadata.output or operation.response or _Output()).inlined_responses.inlined_responses
        # Their order is not promised, so a reply with no key cannot be paired with its request.
        results = {str(line.metadata["key"]): _result(line) for line in lines if "key" in line.metadata}
        return BatchState(True, results=results, rest=rest, leftovers=[batch_id])


def _result(line: _Line) -> Result:
    return _failure(line.error) if line.error else Result(200, encode(line.response))


def _failure(error: dict[str, Any]) -> Result:
    code = error.get("code")
    if not isinstance(code, int):
        return Result.error(500, error)
    return Result.error(code if code >= 400 else _STATUSES.get(code, 500), error)
