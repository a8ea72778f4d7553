"""Gemini's batches, with their requests inline."""

from collections.abc import Sequence
from datetime import UTC, datetime

from aiohttp import web

from providers.simulator.batch.queue import Batch, Handler, Routes
from providers.simulator.delivery import json_response
from providers.simulator.protocols.base import ErrorInfo, Json, Refusal
from providers.simulator.protocols.gemini import GeminiServer
from providers.wire_json import decode

_INLINE_BYTES = 20 * 2**20
_GRPC_CODES = {400: 3, 401: 16, 404: 5, 429: 8}
_GRPC_INTERNAL = 13


class GeminiRoutes(Routes):
    api = "gemini"
    protocol = GeminiServer()

    def table(self) -> Sequence[tuple[str, str, Handler]]:
        return [
            ("POST", "/v1beta/models/{model}:batchGenerateContent", self._create),
            ("GET", "/v1beta/batches", self._list),
            ("GET", "/v1beta/batches/{id}", self._retrieve),
            ("DELETE", "/v1beta/batches/{id}", self.delete),
        ]

    async def _create(self, http: web.Request) -> web.Response:
        if len(content := await http.read()) > _INLINE_BYTES:
            raise ValueError("inline requests may take 20 MB at most")
        body, model = decode(content, Json)["batch"], http.match_info["model"]
        requests = body["inputConfig"]["requests"]["requests"]
        fields = {
            "displayName": body["displayName"],
            "model": f"models/{model}",
            "echoed": [{"metadata": each["metadata"]} if "metadata" in each else {} for each in requests],
        }
        if not self.queue.has_room_for(len(requests)):
            raise Refusal(429, "rate_limit_exceeded", "The quota of enqueued tokens is used up.")
        if self.queue.rng.random() < self.queue.behaviour().batch_expired:
            # A batch expires as a whole, and returns nothing.
            return self.created(http, _shown(self.queue.add(self.api, fields, [("", None)] * len(requests))))
        target = f"{model}:generateContent"
        lines = [("", self.queue.answer(self.protocol, each["request"], target)) for each in requests]
        return self.created(http, _shown(self.queue.add(self.api, fields, lines)))

    async def _retrieve(self, http: web.Request) -> web.Response:
        return json_response(_shown(self.batch(http)))

    async def _list(self, http: web.Request) -> web.Response:
        batches, more = self.page(http.query.get("pageSize", "50"), http.query.get("pageToken"))
        following = {"nextPageToken": batches[-1].id} if more else {}
        return json_response({"operations": list(map(_shown, batches)), **following})


def _shown(batch: Batch) -> Json:
    state = "RUNNING" if not batch.ended else "EXPIRED" if batch.expired else "SUCCEEDED"
    metadata: Json = {
        "displayName": batch.fields["displayName"],
        "model": batch.fields["model"],
        "createTime": datetime.fromtimestamp(batch.created_at, UTC),
        "state": f"BATCH_STATE_{state}",
        "batchStats": {
            "requestCount": str(len(batch.lines)),
            "successfulRequestCount": str(batch.count(dict)),
            "failedRequestCount": str(batch.count(ErrorInfo)),
        },
    }
    if state == "SUCCEEDED":
        outcomes = zip(batch.fields["echoed"], batch.lines, strict=True)
        lines = [echoed | _outcome(outcome) for echoed, (_, outcome) in outcomes]
        metadata["output"] = {"inlinedResponses": {"inlinedResponses": lines}}
    return {"name": f"batches/{batch.id}", "done": batch.ended, "metadata": metadata}


def _outcome(outcome: Json | ErrorInfo | None) -> Json:
    if isinstance(outcome, ErrorInfo):
        return {
            "error": {"code": _GRPC_CODES.get(outcome.status, _GRPC_INTERNAL), "message": outcome.message}
        }
    return {"response": outcome}
