"""The batches that the simulator holds, whichever API they came through."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from aiohttp import web

from providers.simulator.behaviour import Behaviour
from providers.simulator.delivery import json_response
from providers.simulator.protocols.base import ErrorInfo, Json, Refusal, ServerProtocol, refusing_malformed
from providers.wire_json import encode

# Gives the reply to one request of a batch, from its protocol, its body and the model in the path.
Answer = Callable[[ServerProtocol, Json, str], Json | ErrorInfo]
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
# A request's id and its outcome, which is None if it expired.
Line = tuple[str, Json | ErrorInfo | None]


@dataclass
class Batch:
    id: str
    api: str
    fields: Json  # what its API must give back
    lines: Sequence[Line]
    created_at: float
    ends_at: float
    deleted: bool = False

    @property
    def ended(self) -> bool:
        return time.time() >= self.ends_at

    @property
    def expired(self) -> bool:
        return any(outcome is None for _, outcome in self.lines)

    def count(self, kind: type) -> int:
        """Its outcomes of that kind, of which none shows before the end."""
        return sum(isinstance(outcome, kind) for _, outcome in self.lines) if self.ended else 0


class BatchQueue:
    """A batch's requests are answered and counted when it is created, and shown `batch_s` later."""

    def __init__(self, answer: Answer, behaviour: Callable[[], Behaviour]) -> None:
        self.answer, self.behaviour = answer, behaviour
        self.batches: dict[str, Batch] = {}
        self.rng = random.Random(behaviour().seed)

    def has_room_for(self, requests: int) -> bool:
        queued = sum(len(batch.lines) for batch in self.batches.values() if not batch.ended)
        queued += self.behaviour().batch_others
        return queued + requests <= (self.behaviour().batch_queue or queued + requests)

    def run(self, protocol: ServerProtocol, requests: Iterable[tuple[str, Json]]) -> Sequence[Line]:
        share = self.behaviour().batch_expired
        return [
            (line_id, None if self.rng.random() < share else self.answer(protocol, body, ""))
            for line_id, body in requests
        ]

    def add(self, api: str, fields: Json, lines: Sequence[Line]) -> Batch:
        now, batch_id = time.time(), f"{api}{len(self.batches):06}"
        wait_s = self.behaviour().batch_s if lines else 0
        batch = self.batches[batch_id] = Batch(batch_id, api, fields, lines, now, now + wait_s)
        return batch

    def stats(self) -> list[Json]:
        return [
            {"id": batch.id, "requests": len(batch.lines), "ended": batch.ended, "deleted": batch.deleted}
            for batch in self.batches.values()
        ]


class Routes(ABC):
    """One vendor's routes."""

    api: ClassVar[str]
    protocol: ClassVar[ServerProtocol]

    def __init__(self, queue: BatchQueue) -> None:
        self.queue = queue

    @abstractmethod
    def table(self) -> Sequence[tuple[str, str, Handler]]:
        """Each route's method, path and handler."""

    def add_to(self, app: web.Application) -> None:
        for method, path, handler in self.table():
            app.router.add_route(method, path, self._checked(handler))

    def batch(self, http: web.Request) -> Batch:
        batch = self.queue.batches.get(http.match_info["id"])
        if batch is None or batch.api != self.api or batch.deleted:
            raise Refusal(404, "not_found", "There is no such batch.")
        return batch

    async def delete(self, http: web.Request) -> web.Response:
        if not (batch := self.batch(http)).ended:
            raise ValueError("the batch has not ended")
        batch.deleted = True
        return json_response({"id": batch.id, "type": "message_batch_deleted"})

    def page(self, size: str, after: str | None) -> tuple[list[Batch], bool]:
        """Batches from the newest on, and whether more follow."""
        batches = [each for each in reversed(self.queue.batches.values()) if each.api == self.api]
        batches = [each for each in batches if not each.deleted]
        start = [batch.id for batch in batches].index(after) + 1 if after else 0
        return batches[start : start + int(size)], start + int(size) < len(batches)

    def created(self, http: web.Request, batch: Json) -> web.Response:
        if self.queue.rng.random() < self.queue.behaviour().lost_creates and http.transport:
            http.transport.abort()
        return json_response(batch)

    def shuffled(self, lines: list[Json]) -> web.Response:
        self.queue.rng.shuffle(lines)
        return web.Response(body=b"".join(encode(line) + b"\n" for line in lines))

    def _checked(self, handler: Handler) -> Handler:
        async def checked(http: web.Request) -> web.StreamResponse:
            try:
                if not self.queue.behaviour().accepts(http.headers):
                    raise Refusal(401, "invalid_api_key", "The API key is missing or wrong.")
                with refusing_malformed():
                    return await handler(http)
            except Refusal as refusal:
                return json_response(self.protocol.error(refusal.info), refusal.info.status)

        return checked


def check_ids(line_ids: Sequence[Any], most: int) -> None:
    if not 1 <= len(line_ids) <= most:
        raise ValueError(f"a batch holds 1 to {most} requests")
    if len(set(line_ids)) < len(line_ids):
        raise ValueError("two requests have the same custom_id")
