"""The viewer's pages for one run: the list, a generation, and an item under every model."""

import asyncio
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlencode

import polars as pl
from aiohttp import web

from analysis import pages
from analysis.marking import Marked, Step
from analysis.statistics.sample import SERIES, STORED
from analysis.tables import notes
from analysis.viewer.following import Follower, Reading, Source
from analysis.viewer.selection import Query
from suites.base import StepView
from suites.errors import InputError
from suites.strategies.stepwise import CHUNK_NOTE, VOTES_NOTE

PAGE_SIZE, CARDS, TURNS = 50, 24, 40
_CARD_CHARACTERS = 20_000
ROOT, PROBES = "/", "/probe/"


class Views:
    """`base` starts each of their addresses. A run's probes are a run of their own, served under PROBES."""

    def __init__(self, source: Source, base: str, probes: "Views | None" = None) -> None:
        self.follower, self._base, self._probes = Follower(source), base, probes

    def routes(self) -> list[web.RouteDef]:
        handlers = {
            "": self.listing,
            "generation": self.generation,
            "item": self.item,
            "version": self.version,
        }
        return [web.get(self._base + name, handler) for name, handler in handlers.items()]

    async def version(self, _request: web.Request) -> web.Response:
        return web.Response(text=(await self.follower.current()).version)

    async def listing(self, request: web.Request) -> web.Response:
        reading = await self.follower.current()
        selector, sample = reading.selector, reading.selector.sample
        query = await asyncio.to_thread(selector.query, request.query)
        page = min(_number(request, "page"), max(0, len(query.matches) - 1) // PAGE_SIZE + 1)
        start, counted = (page - 1) * PAGE_SIZE, query.given.get("count", "outcome")
        other_run = ("The probed run", ROOT) if self._base == PROBES else ("Its probes", PROBES)
        return self._page(
            "list.html",
            reading,
            query,
            size=notes.size(sample),
            warnings=[
                *notes.simulated(sample),
                *notes.doubts(sample.rows),
                *notes.snapshots(sample.rows),
                *notes.searched(sample),
                *reading.state.stopped,
            ],
            unfinished=sample.unfinished,
            progress=selector.progress,
            filters=selector.filters,
            uses_more=any(name in query.given for name, each in selector.filters.items() if not each.is_main),
            countable=selector.countable,
            counted=counted,
            counts=selector.counts(counted, query.matches),
            rows=selector.rows[query.matches[start : start + PAGE_SIZE]].to_dicts(),
            page=page,
            start=start,
            total=len(query.matches),
            other_run=other_run if self._base == PROBES or await self._probed() else None,
        )

    async def generation(self, request: web.Request) -> web.Response:
        reading, (marked,), _ = await self._marked(pl.col("generation_id") == request.query.get("id", ""))
        query = await asyncio.to_thread(reading.selector.query, request.query)
        row, measures = marked.row, reading.selector.sample.measures
        place, ids = query.matches.index_of(row["_place"]), reading.selector.rows["generation_id"]
        neighbours = [None, None] if place is None else [place - 1, place + 1]
        previous, following = (
            ids[query.matches[each]] if each is not None and 0 <= each < len(query.matches) else None
            for each in neighbours
        )
        wrong_page = ((marked.first_wrong_turn or 1) - 1) // TURNS * TURNS + 1
        own_notes = marked.detail.notes or {}
        shown_elsewhere = [VOTES_NOTE, CHUNK_NOTE] if marked.votes else []
        if marked.by_call and marked.detail.turns:
            shown_elsewhere.append("log")
        return self._page(
            "generation.html",
            reading,
            query,
            row=row,
            marked=marked,
            position=None if place is None else place + 1,
            total=len(query.matches),
            page=(place or 0) // PAGE_SIZE + 1,
            previous=previous,
            next=following,
            related=await self._related(row),
            first_turn=_number(request, "turn", wrong_page),
            turns_shown=TURNS,
            notes={key: value for key, value in own_notes.items() if key not in shown_elsewhere},
            scores=_known(row, measures.scores),
            facts=_known(row, [*measures.axes, "repeat", *STORED]),
        )

    async def item(self, request: web.Request) -> web.Response:
        name = "source" if self._base == PROBES and "source" in request.query else "key"
        value, page = request.query.get(name, ""), _number(request, "page")
        wanted = pl.col("item_key" if name == "key" else name).cast(pl.String) == value
        start = (page - 1) * CARDS
        reading, cards, total = await self._marked(wanted, start, _CARD_CHARACTERS)
        previous, following = (
            f"{self._base}item?{urlencode({name: value, 'page': page + by})}" for by in (-1, 1)
        )
        return self._page(
            "item.html",
            reading,
            reading.selector.query({}),
            cards=cards,
            matrix=_matrix(cards),
            start=start,
            total=total,
            previous=page > 1 and previous,
            next=start + CARDS < total and following,
        )

    async def _marked(
        self, wanted: pl.Expr, start: int = 0, limit: int | None = None
    ) -> tuple[Reading, list[Marked], int]:
        """A page of the rows that pass, with their text. If the disk has moved on, it is read afresh."""

        def read(reading: Reading) -> tuple[Reading, list[Marked], int]:
            sample = reading.selector.sample
            places = reading.selector.rows.select(wanted.arg_true()).to_series()
            rows = reading.selector.rows[places].with_columns(_place=places).sort(*SERIES, "repeat")
            if not (shown := rows.slice(start, CARDS).to_dicts()):
                raise InputError("This run has no such generation.")
            details = (sample.results.detail(row["generation_id"]) for row in shown)
            return (
                reading,
                [Marked(*each, sample.measures, limit) for each in zip(shown, details, strict=True)],
                len(rows),
            )

        try:
            return await asyncio.to_thread(read, await self.follower.current())
        except InputError:
            return await asyncio.to_thread(read, await self.follower.current(fresh=True))

    async def _probed(self) -> Collection[str]:
        """The ids of the generations that have probes."""
        try:
            return (
                (await self._probes.follower.current()).selector.filters["source"].values
                if self._probes
                else ()
            )
        except (InputError, KeyError):
            return ()

    async def _related(self, row: Mapping[str, Any]) -> tuple[str, str] | None:
        if self._base == PROBES:
            return "The generation that was probed", f"{ROOT}generation?{urlencode({'id': row['source']})}"
        if row["generation_id"] in await self._probed():
            return (
                "The probes of its first error",
                f"{PROBES}item?{urlencode({'source': row['generation_id']})}",
            )
        return None

    def _page(self, template: str, reading: Reading, query: Query, **context: Any) -> web.Response:
        sample = reading.selector.sample
        shared = {
            "results": sample.results,
            "repeated": sample.repeats > 1,
            "query": query,
            "base": self._base,
        }
        shared |= {"link": partial(self._link, query), "state": reading.state, "version": reading.version}
        shared["policy"] = pages.VIEWER_POLICY
        return web.Response(text=pages.render(template, **shared, **context), content_type="text/html")

    def _link(self, query: Query, view: str, /, **changes: object) -> str:
        return f"{self._base}{view}?{urlencode({**query.given, **changes})}"


def _number(request: web.Request, name: str, usual: int = 1) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", asked := request.query.get(name, str(usual))):
        raise web.HTTPBadRequest(text=f"The {name} must be a whole number from 1.")
    return int(asked)


def _matrix(cards: Sequence[Marked]) -> list[tuple[StepView, list[Step | None]]]:
    """A line for each step. Generations that took other steps have lines of their own further down."""
    lines: dict[tuple[str, int], tuple[StepView, list[Step | None]]] = {}
    for column, card in enumerate(cards):
        seen = Counter[str]()
        for step in card.steps:
            seen[name := step.view.instruction.partition(" (")[0]] += 1
            lines.setdefault((name, seen[name]), (step.view, [None] * len(cards)))[1][column] = step
    return list(lines.values())


def _known(row: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    values = {name: row[name] for name in names if row.get(name) is not None}
    return {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in values.items()}
