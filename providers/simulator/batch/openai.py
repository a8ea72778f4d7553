"""OpenAI's files and batches."""

import asyncio
import time
from collections.abc import Sequence

from aiohttp import web

from providers.simulator.batch.queue import Batch, BatchQueue, Handler, Line, Routes, check_ids
from providers.simulator.delivery import json_response
from providers.simulator.protocols.base import ErrorInfo, Json, Refusal, ServerProtocol
from providers.simulator.protocols.openai import Chat, Completions
from providers.simulator.protocols.openai_responses import Responses
from providers.wire_json import decode

_ENDPOINTS: dict[str, ServerProtocol] = {
    "/v1/chat/completions": Chat(),
    "/v1/completions": Completions(),
    "/v1/responses": Responses(),
}


class OpenAIRoutes(Routes):
    api = "batch_"
    protocol = Chat()

    def __init__(self, queue: BatchQueue) -> None:
        super().__init__(queue)
        self._files: dict[str, tuple[bytes, Json]] = {}  # each upload's content and description
        self._deleted: set[str] = set()

    def table(self) -> Sequence[tuple[str, str, Handler]]:
        return [
            ("POST", "/v1/files", self._upload),
            ("GET", "/v1/files/{kind:output|errors}-{id}/content", self._download),
            ("GET", "/v1/files/{id}", self._describe),
            ("DELETE", "/v1/files/{id}", self._delete_file),
            ("POST", "/v1/batches", self._create),
            ("GET", "/v1/batches", self._list),
            ("GET", "/v1/batches/{id}", self._retrieve),
        ]

    async def _upload(self, http: web.Request) -> web.Response:
        form = await http.post()
        if not isinstance(file := form["file"], web.FileField) or form["purpose"] != "batch":
            raise ValueError("a file with the purpose batch is needed")
        with file.file:
            content = await asyncio.to_thread(file.file.read)
        file_id = f"file-{len(self._files)}"
        described = {"id": file_id, "object": "file", "bytes": len(content), "filename": file.filename}
        self._files[file_id] = content, described | {"created_at": time.time(), "purpose": "batch"}
        return json_response(self._described(file_id))

    async def _describe(self, http: web.Request) -> web.Response:
        return json_response(self._described(http.match_info["id"]))

    def _described(self, file_id: str) -> Json:
        if file_id not in self._files or file_id in self._deleted:
            raise Refusal(404, "not_found", "There is no such file.")
        described = self._files[file_id][1]
        is_pending = time.time() < described["created_at"] + self.queue.behaviour().file_s
        status = "pending" if is_pending else "processed"
        return described | {"created_at": int(described["created_at"]), "status": status}

    async def _delete_file(self, http: web.Request) -> web.Response:
        self._deleted.add(http.match_info["id"])
        return json_response({"id": http.match_info["id"], "object": "file", "deleted": True})

    async def _create(self, http: web.Request) -> web.Response:
        body = decode(await http.read(), Json)
        if self._described(body["input_file_id"])["status"] == "pending":
            raise Refusal(400, "invalid_file", "The file must be a completed file import.")
        protocol, content = _ENDPOINTS[body["endpoint"]], self._files[body["input_file_id"]][0]
        if body["completion_window"] != "24h":
            raise ValueError("completion_window must be 24h")
        lines: Sequence[Line] = []
        # The file is checked only once the batch exists, which then fails as a whole.
        try:
            lines = self.queue.run(protocol, self._validated(content, body["endpoint"]))
        except Refusal as refusal:
            error = {"code": refusal.info.code, "message": refusal.info.message, "line": None, "param": None}
            body["errors"] = {"object": "list", "data": [error]}
        return self.created(http, _shown(self.queue.add(self.api, body, lines)))

    def _validated(self, content: bytes, endpoint: str) -> list[tuple[str, Json]]:
        lines = [decode(line, Json) for line in content.splitlines()]
        check_ids([line["custom_id"] for line in lines], 50_000)
        if any((line["method"], line["url"]) != ("POST", endpoint) for line in lines):
            raise Refusal(400, "invalid_url", "Each line must post to the batch's endpoint.")
        if len({line["body"]["model"] for line in lines}) > 1:
            raise Refusal(400, "mismatched_model", "A batch holds requests to one model.")
        if not self.queue.has_room_for(len(lines)):
            raise Refusal(400, "token_limit_exceeded", "Enqueued token limit reached.")
        return [(line["custom_id"], line["body"]) for line in lines]

    async def _retrieve(self, http: web.Request) -> web.Response:
        return json_response(_shown(self.batch(http)))

    async def _list(self, http: web.Request) -> web.Response:
        batches, more = self.page(http.query.get("limit", "20"), http.query.get("after"))
        return json_response({"object": "list", "data": list(map(_shown, batches)), "has_more": more})

    async def _download(self, http: web.Request) -> web.Response:
        if "{kind}-{id}".format_map(http.match_info) in self._deleted:
            raise Refusal(404, "not_found", "There is no such file.")
        answered = http.match_info["kind"] == "output"
        return self.shuffled(
            [
                {"id": f"request_{line_id}", "custom_id": line_id, **self._outcome(outcome)}
                for line_id, outcome in self.batch(http).lines
                if isinstance(outcome, dict) == answered
            ]
        )

    def _outcome(self, outcome: Json | ErrorInfo | None) -> Json:
        if outcome is None:
            error = {"code": "batch_expired", "message": "The completion window ended before this request."}
            return {"response": None, "error": error}
        if isinstance(outcome, ErrorInfo):
            status, body = outcome.status, self.protocol.error(outcome)
        else:
            status, body = 200, outcome
        return {"response": {"status_code": status, "request_id": "sim", "body": body}, "error": None}


def _shown(batch: Batch) -> Json:
    completed = batch.count(dict)
    failed = len(batch.lines) - completed if batch.ended else 0
    ending = "failed" if "errors" in batch.fields else "expired" if batch.expired else "completed"
    return batch.fields | {
        "id": batch.id,
        "object": "batch",
        "created_at": int(batch.created_at),
        "status": ending if batch.ended else "in_progress",
        "request_counts": {"total": len(batch.lines), "completed": completed, "failed": failed},
        "output_file_id": f"output-{batch.id}" if completed else None,
        "error_file_id": f"errors-{batch.id}" if failed else None,
    }
