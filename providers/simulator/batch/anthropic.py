"""Anthropic's Message Batches."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from aiohttp import web

from providers.simulator.batch.queue import Batch, Handler, Routes, check_ids
from providers.simulator.delivery import json_response
from providers.simulator.protocols.anthropic import AnthropicServer
from providers.simulator.protocols.base import ErrorInfo, Json, Refusal
from providers.wire_json import decode

_PATH = "/v1/messages/batches"


class AnthropicRoutes(Routes):
    api = "msgbatch_"
    protocol = AnthropicServer()

    def table(self) -> Sequence[tuple[str, str, Handler]]:
        return [
            ("POST", _PATH, self._create),
            ("GET", _PATH, self._list),
            ("GET", _PATH + "/{id}", self._retrieve),
            ("DELETE", _PATH + "/{id}", self.delete),
            ("GET", _PATH + "/{id}/results", self._results),
        ]

    async def _create(self, http: web.Request) -> web.Response:
        requests = [
            (each["custom_id"], each["params"]) for each in decode(await http.read(), Json)["requests"]
        ]
        check_ids([line_id for line_id, _ in requests], 100_000)
        if not all(re.fullmatch(r"[\w-]{1,64}", line_id, re.ASCII) for line_id, _ in requests):
            raise ValueError("a custom_id is 1 to 64 letters, digits, _ or -")
        if not self.queue.has_room_for(len(requests)):
            raise Refusal(429, "rate_limit_exceeded", "Too many batch requests are queued.")
        batch = self.queue.add(self.api, {}, self.queue.run(self.protocol, requests))
        return self.created(http, _shown(http, batch))

    async def _retrieve(self, http: web.Request) -> web.Response:
        return json_response(_shown(http, self.batch(http)))

    async def _list(self, http: web.Request) -> web.Response:
        batches, more = self.page(http.query.get("limit", "20"), http.query.get("after_id"))
        ends = {"first_id": batches[0].id, "last_id": batches[-1].id} if batches else {}
        return json_response({"data": [_shown(http, batch) for batch in batches], "has_more": more, **ends})

    async def _results(self, http: web.Request) -> web.Response:
        batch = self.batch(http)
        if not batch.ended:
            raise Refusal(404, "not_found", "The batch has not ended.")
        return self.shuffled(
            [{"custom_id": line_id, "result": self._result(outcome)} for line_id, outcome in batch.lines]
        )

    def _result(self, outcome: Json | ErrorInfo | None) -> Json:
        if outcome is None:
            return {"type": "expired"}
        if isinstance(outcome, ErrorInfo):
            return {"type": "errored", "error": self.protocol.error(outcome)}
        return {"type": "succeeded", "message": outcome}


def _shown(http: web.Request, batch: Batch) -> Json:
    return {
        "id": batch.id,
        "type": "message_batch",
        "created_at": datetime.fromtimestamp(batch.created_at, UTC),
        "expires_at": datetime.fromtimestamp(batch.created_at + 86_400, UTC),
        "processing_status": "ended" if batch.ended else "in_progress",
        "request_counts": {
            "processing": 0 if batch.ended else len(batch.lines),
            "succeeded": batch.count(dict),
            "errored": batch.count(ErrorInfo),
            "expired": batch.count(type(None)),
            "canceled": 0,
        },
        "results_url": f"{http.url.origin()}{_PATH}/{batch.id}/results" if batch.ended else None,
    }
