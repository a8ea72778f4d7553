"""Names each call of a conversation, and gives back the replies that an earlier attempt stored."""

import asyncio
import hashlib
import heapq
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from orchestrator.store.calls import StoredCall
from providers.endpoint import Decoding
from providers.messages import Message, Request

# After a reply, a strategy needs a few turns of the event loop to wake and ask again.
_TURNS_BETWEEN_REPLIES = 4
# JSON has sorted keys here, so that a schema which was built from a set has one name in every process.
_encode = msgspec.json.Encoder(
    enc_hook=lambda value: dict(value) if isinstance(value, Mapping) else repr(value), order="deterministic"
).encode
# How a request and its decoding start, as JSON. A key is a digest of the settings and of that JSON.
_OPENING = b'[{"messages":['


class Replay:
    def __init__(self, settings: str, stored: Mapping[str, StoredCall] | None = None) -> None:
        """`settings` stands for whatever else shapes the replies, such as the model's name."""
        self._settings, self._stored = settings.encode(), dict(stored or {})
        self._hashed: tuple[Message, ...] = ()
        self._hasher = hashlib.sha256(self._settings + _OPENING)
        self._times_asked: dict[str, int] = {}
        self._waiting: list[tuple[int, str, asyncio.Future[None]]] = []
        self._releasing: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        """Whether stored replies are still on their way to the strategy."""
        return self._releasing is not None

    def key(self, request: Request, decoding: Decoding) -> tuple[str, int]:
        """The call's key, and how often the conversation has asked the same before."""
        try:
            name = self._digest(request, decoding)[:24]
        except (UnicodeEncodeError, TypeError):
            name = hashlib.sha256(self._settings + ascii((request, decoding)).encode()).hexdigest()[:24]
        times = self._times_asked.get(name, 0)
        self._times_asked[name] = times + 1
        return f"{name}{times:08x}", times

    def __contains__(self, key: str) -> bool:
        return key in self._stored

    async def take(self, key: str) -> StoredCall:
        """Concurrent calls end in the order that they did before, since the next request may depend on it."""
        call, turn = self._stored.pop(key), asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (call.answered_at, key, turn))
        self._releasing = self._releasing or asyncio.create_task(self._release())
        await turn
        return call

    def _digest(self, request: Request, decoding: Decoding) -> str:
        """Hashes only the messages that are new, to keep long conversations cheap."""
        if request.messages[: len(self._hashed)] != self._hashed:
            self._hashed, self._hasher = (), hashlib.sha256(self._settings + _OPENING)
        if new := _encode(request.messages[len(self._hashed) :])[1:-1]:
            self._hasher.update(b"," + new if self._hashed else new)
            self._hashed = request.messages
        whole = self._hasher.copy()
        whole.update(_encode((replace(request, messages=()), decoding)).removeprefix(_OPENING))
        return whole.hexdigest()

    async def _release(self) -> None:
        while self._waiting:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                turn.set_result(None)
            for _ in range(_TURNS_BETWEEN_REPLIES):
                await asyncio.sleep(0)
        self._releasing = None
