"""Searches a manual by BM25, joined by vectors where there is an embeddings endpoint."""

import asyncio
import logging
import re
from typing import NamedTuple

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN
from numpy.typing import NDArray

from suites.base import Embedder
from suites.errors import InputError
from suites.manual.sections import PASSAGE_CHARACTERS, Manual, Section
from suites.waiting import run_to_end

_TITLE_WEIGHT = 3
_FUSION_DEPTH = 200
_FUSION_OFFSET = 60  # the usual constant of reciprocal rank fusion
_BATCH = 32
_BATCHES_AT_ONCE = 4
_STOPWORDS = frozenset(STOPWORDS_EN)
_STEMMER = Stemmer.Stemmer("english")
# Numbers such as 2B3.1 stay whole. Chinese and Japanese have no spaces, so each character is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+(?:(?<=\d)\.\d\w*)*")

logging.getLogger("bm25s").setLevel(logging.WARNING)


class Hit(NamedTuple):
    section: Section
    page: int
    passage: str


class Index:
    """Ranks a manual's passages for a query. It can be pickled."""

    # Part of a strategy's identity. Change it with the ranking, since that changes the prompts.
    RANKING = "bm25-rrf-1"

    def __init__(self, manual: Manual, embedder: Embedder | None) -> None:
        self._manual = manual
        self._embedder = embedder
        self._hits = [
            Hit(section, page, passage)
            for section in manual.sections.values()
            # A heading with no text of its own would waste a place among the results.
            if section.text or not manual.parts(section.id)
            for page, passage in section.passages()
        ]
        self._keywords = bm25s.BM25()
        words = [_words(hit.section.heading) * _TITLE_WEIGHT + _words(hit.passage) for hit in self._hits]
        if not any(words):
            raise InputError("The manual has no words to search. Check suite.manual.")
        self._keywords.index(words, show_progress=False)
        texts = (f"{hit.section.heading}\n{hit.passage}" for hit in self._hits)
        self._vectors = run_to_end(_embed(embedder, list(texts))) if embedder else None

    async def search(self, query: str, count: int) -> list[Hit]:
        """The best passage of each of the best pages. A query that is a section's id puts that one first."""
        ranked = self._by_keywords(query)
        if self._embedder and self._vectors is not None:
            ranked = _fused(ranked, _best(self._vectors @ await _query_vector(self._embedder, query)))
        hits = [self._hits[at] for at in ranked]
        if named := self._manual.find(query):
            hits.insert(0, Hit(named, *named.passages()[0]))
        best: dict[tuple[str, int], Hit] = {}
        for hit in hits:
            best.setdefault((hit.section.id, hit.page), hit)
        return list(best.values())[:count]

    def _by_keywords(self, query: str) -> list[int]:
        # Each word counts once, so that a word that the case repeats does not dominate the ranking.
        if not (words := list(dict.fromkeys(_words(query)))):
            return []
        scores = self._keywords.get_scores(words)
        return [at for at in _best(scores) if scores[at] > 0]


def _words(text: str) -> list[str]:
    words = [word for word in _WORD.findall(text.casefold()) if word not in _STOPWORDS]
    return list(_STEMMER.stemWords(words))


def _best(scores: NDArray[np.float32]) -> list[int]:
    """Ties go in reading order, so that every machine builds the same prompt."""
    return [int(at) for at in np.argsort(-scores, kind="stable")[: 4 * _FUSION_DEPTH]]


def _fused(*rankings: list[int]) -> list[int]:
    scores: dict[int, float] = {}
    for ranking in rankings:
        for place, at in enumerate(ranking[:_FUSION_DEPTH], 1):
            scores[at] = scores.get(at, 0.0) + 1 / (_FUSION_OFFSET + place)
    return sorted(scores, key=lambda at: -scores[at])


async def _query_vector(embedder: Embedder, query: str) -> NDArray[np.float32]:
    """The mean over its pieces, since a whole case may not fit the embedding model."""
    pieces = [query[at : at + PASSAGE_CHARACTERS] for at in range(0, len(query), PASSAGE_CHARACTERS)]
    return np.asarray((await _embed(embedder, pieces)).mean(axis=0))


async def _embed(embedder: Embedder, texts: list[str]) -> NDArray[np.float32]:
    """One row of unit length for each text."""
    window = asyncio.Semaphore(_BATCHES_AT_ONCE)

    async def embed(batch: list[str]) -> NDArray[np.float32]:
        async with window:
            vectors = await embedder.embed(batch)
        if len(vectors) != len(batch) or len({len(vector) for vector in vectors}) != 1:
            raise InputError(
                f"{embedder.model} did not give one vector for each text. Check embeddings.model."
            )
        return np.asarray(vectors, dtype=np.float32)

    batches = await asyncio.gather(*(embed(texts[at : at + _BATCH]) for at in range(0, len(texts), _BATCH)))
    rows = np.concatenate(batches)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows
