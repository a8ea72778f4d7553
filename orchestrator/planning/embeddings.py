"""Keeps a sweep's embeddings in its run, so that none is asked for twice, and counts them in the budget."""

import asyncio
import base64
import os
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from orchestrator.config.listed_prices import listing
from orchestrator.config.resolve import Config
from orchestrator.store.calls import CallLog, StoredCall, write_calls
from orchestrator.store.folder import Folder
from orchestrator.store.spend import SPEND, Spend, spent_so_far
from providers.failures import Failure, RequestError
from providers.messages import Reply
from suites.base import Suite, digest

EMBEDDINGS = "embeddings"
# A tokenizer may add a few of its own to each text.
_SPECIAL_TOKENS = 8
Vectors = list[list[float]]


class Account(Protocol):
    async def hold(self, most: float) -> None:
        """Returns only once the budget covers this much."""

    async def settle(self, most: float, cost: float | None) -> None: ...


# In a worker, the dispatcher keeps the account.
worker_account: ContextVar[Account | None] = ContextVar("worker_account", default=None)


def embedding_price(config: Config) -> float | None:
    """In dollars for a million tokens."""
    own = config.run.embeddings
    if own.price.input is not None or not own.base_url or not own.model:
        return own.price.input
    listed = listing([own.base_url], own.model, {})
    return listed.price.input if listed else None


def keep_embeddings(config: Config, folder: Folder) -> None:
    """Call it before the suite makes its strategies."""
    if embedder := config.suite.embedder:
        account = _FolderAccount(folder, config.run.budget.usd)
        send = getattr(embedder.embed, "send", embedder.embed)  # a config may be swept twice
        stored = _StoredEmbeddings(embedder.model, send, folder, embedding_price(config), account)
        config.suite.embedder = replace(embedder, embed=stored)


def send_no_embeddings(suite: Suite[Any]) -> None:
    """Makes up every vector, since learning what the strategies ask must not embed a whole manual."""

    async def made_up(texts: list[str]) -> Vectors:
        return [[1.0] for _ in texts]

    if suite.embedder:
        suite.embedder = replace(suite.embedder, embed=made_up)


class _FolderAccount:
    """For the calls that are made before there is a dispatcher."""

    def __init__(self, folder: Folder, limit: float | None) -> None:
        self._folder, self._limit, self._save = folder, limit, folder.new_record(SPEND)
        self._spent = Spend()

    async def hold(self, most: float) -> None:
        if self._limit is not None and spent_so_far(self._folder).total + most > self._limit:
            raise RequestError(
                Failure.FATAL,
                f"budget.usd={self._limit:g} leaves too little for the embeddings. Those that were made are "
                "stored; run the same command with a larger budget.",
            )
        self._add(Spend(0.0, most))

    async def settle(self, most: float, cost: float | None) -> None:
        if cost is not None:
            self._add(Spend(cost, -most))

    def _add(self, spend: Spend) -> None:
        self._spent += spend
        self._save(self._spent)


class _StoredEmbeddings:
    """It can be pickled."""

    def __init__(
        self,
        model: str,
        send: Callable[..., Awaitable[Vectors]],
        folder: Folder,
        price: float | None,
        account: Account,
    ) -> None:
        self.send = send
        self._model, self._folder, self._price, self._account = model, folder, price, account
        self._log = CallLog(folder, EMBEDDINGS)
        self._read_by: int | None = None  # the process
        self._written: set[str] = set()  # since the log was last read

    async def __call__(self, texts: list[str]) -> Vectors:
        name = digest(self._model, *texts)
        if self._read_by != os.getpid() or name in self._written:
            self._log.refresh()
            self._read_by, self._written = os.getpid(), set()
        if name in self._log and (found := (await asyncio.to_thread(self._log.read, [name])).get(name)):
            return _unpacked(found[""].reply.text, len(texts))
        vectors = await self.send(texts, partial(self._paid_for, texts) if self._price else None)
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1 or not vectors[0]:
            return vectors  # The suite says what is wrong with them.
        packed = base64.b64encode(np.asarray(vectors, "<f4").tobytes()).decode()
        await asyncio.to_thread(write_calls, self._folder, [StoredCall(name, "", Reply(packed))], EMBEDDINGS)
        self._written.add(name)
        # Rounded as they are stored, so that a resumed search ranks as this one did.
        return _unpacked(packed, len(texts))

    async def _paid_for(self, texts: list[str], attempt: Callable[[], Awaitable[Vectors]]) -> Vectors:
        account, per_token = worker_account.get() or self._account, (self._price or 0) / 1e6
        most = per_token * sum(len(text.encode(errors="replace")) + _SPECIAL_TOKENS for text in texts)
        await account.hold(most)
        cost = None
        try:
            vectors = await attempt()
            if (tokens := getattr(vectors, "tokens", None)) is not None:
                cost = tokens * per_token
            return vectors
        except RequestError as error:
            cost = None if error.kind.maybe_billed else 0.0
            raise
        finally:
            await account.settle(most, cost)


def _unpacked(packed: str, count: int) -> Vectors:
    vectors: Vectors = np.frombuffer(base64.b64decode(packed), "<f4").reshape(count, -1).tolist()
    return vectors
