"""The viewer's pages for one run: the list, a generation, an item under every model, and a step's probes."""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

import polars as pl
from aiohttp import web

from analysis import explaining, pages
from analysis.marking import Marked
from analysis.questions.probe_words import CONDITIONS
from analysis.questions.wording import paragraphs
from analysis.statistics.sample import SERIES, STORED
from analysis.tables import notes
from analysis.viewer import matrix, probes
from analysis.viewer.following import Follower, Reading, Source
from analysis.viewer.selection import IN_PROMPTS, Query, Selector
from suites.errors import InputError
from suites.registry import PROBE
from suites.strategies.stepwise import CHUNK_NOTE, STOPPED_NOTE, VOTES_NOTE

T = TypeVar("T")
PAGE_SIZE, CARDS, TURNS = 50, 24, 40
_CARD_CHARACTERS = 20_000
ROOT, PROBES, PROBED = "/", "/probe/", "/probed/"
# The item page's choices of columns, by their names in its address.
_CHOICES = {"models": "model", "strategies": "strategy"}


class Views:
    """`base` starts each of their addresses. A run's probes are a run of their own, with their own views."""

    def __init__(self, source: Source, base: str) -> None:
        self.follower, self.base = Follower(source), base
        self.probes: Views | None = None
        self.probed: Views | None = None

    def routes(self) -> list[web.RouteDef]:
        handlers = {
            "": self.listing,
            "generation": self.generation,
            "item": self.item,
            "version": self.version,
        }
        return [web.get(self.base + name, handler) for name, handler in handlers.items()]

    async def version(self, _request: web.Request) -> web.Response:
        return web.Response(text=(await self.follower.current()).version)

    async def listing(self, request: web.Request) -> web.Response:
        reading = await self.follower.current()
        selector, sample = reading.selector, reading.selector.sample
        query = await asyncio.to_thread(selector.query, request.query)
        page = min(_number(request, "page"), max(0, len(query.matches) - 1) // PAGE_SIZE + 1)
        start, counted = (page - 1) * PAGE_SIZE, query.given.get("count", "outcome")
        rows = selector.rows[query.matches[start : start + PAGE_SIZE]].to_dicts()
        remarks = notes.outcomes(sample) if counted == "outcome" else []
        if any(map(explaining.is_pilot, rows)):
            remarks.append(explaining.PILOT)
        of_probes = self.probes and await self.probes._selector()
        return self._page(
            "list.html",
            reading,
            query,
            answer=self._answer(selector),
            probes_answer=self.probes._answer(of_probes) if self.probes and of_probes else [],
            probed_steps=probes.by_step(selector.rows) if _holds_probes(selector) else [],
            ways=CONDITIONS,
            size=notes.size(sample),
            warnings=[
                *notes.simulated(sample),
                *notes.training(sample),
                *notes.doubts(sample.rows, sample.results.is_probe),
                *notes.snapshots(sample.rows),
                *reading.state.stopped,
            ],
            unfinished=sample.unfinished,
            progress=selector.progress,
            unpooled=notes.searched(sample),
            filters=selector.filters,
            uses_more=any(name in query.given for name, each in selector.filters.items() if not each.is_main),
            in_prompts=IN_PROMPTS,
            orders=selector.orders(query),
            countable=selector.countable,
            counted=counted,
            counts=selector.counts(counted, query.matches),
            remarks=remarks,
            rows=rows,
            page=page,
            start=start,
            total=len(query.matches),
            has_probed=bool(self.probed and await self.probed._selector()),
        )

    async def generation(self, request: web.Request) -> web.Response:
        reading, marked = await self._generation(pl.col("generation_id") == request.query.get("id", ""))
        query = await asyncio.to_thread(reading.selector.query, request.query)
        row, measures = marked.row, reading.selector.sample.measures
        place, ids = query.matches.index_of(row["_place"]), reading.selector.rows["generation_id"]
        neighbours = [None, None] if place is None else [place - 1, place + 1]
        previous, following = (
            ids[query.matches[each]] if each is not None and 0 <= each < len(query.matches) else None
            for each in neighbours
        )
        wrong_page = ((marked.first_wrong_turn or 1) - 1) // TURNS * TURNS + 1
        of_probes = self.probes and await self.probes._selector()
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
            is_probe=_holds_probes(reading.selector),
            probe=of_probes and probes.reply_to(row, of_probes.sample),
            first_turn=_number(request, "turn", wrong_page),
            turns_shown=TURNS,
            notes=_other_notes(marked),
            scores=_known(row, measures.scores),
            facts=_known(row, [*measures.axes, "repeat", *STORED]),
        )

    async def item(self, request: web.Request) -> web.Response:
        if _holds_probes((await self.follower.current()).selector):
            return await self._probes_of_a_step(request)
        key, page = request.query.get("key", ""), _number(request, "page")
        wanted = pl.col("item_key").cast(pl.String) == key
        start, origin = (page - 1) * CARDS, request.query.get("id", "")
        chosen = {name: request.query.getall(name, []) for name in _CHOICES}

        def read(selector: Selector) -> dict[str, Any]:
            rows = _rows(selector, wanted)
            names = {name: selector.filters[column].values for name, column in _CHOICES.items()}
            choices = {
                name: [shown for shown, value in names[name].items() if value in rows[column].to_list()]
                for name, column in _CHOICES.items()
            }
            for name, column in _CHOICES.items():
                if values := [names[name][each] for each in chosen[name] if each in choices[name]]:
                    rows = rows.filter(pl.col(column).cast(pl.String).is_in(values))
            # The generation that the reader came from leads.
            rows = rows.sort(pl.col("generation_id") != origin, *SERIES, "repeat")
            cards = [_marked(selector, row, _CARD_CHARACTERS) for row in rows.slice(start, CARDS).to_dicts()]
            return {"cards": cards, "matrix": matrix.lines(cards), "choices": choices, "total": len(rows)}

        reading, found = await self._read(read)
        return self._page(
            "item.html",
            reading,
            await asyncio.to_thread(reading.selector.query, request.query),
            **found,
            item=_row(reading.selector, wanted),
            place={"key": key} | ({"id": origin} if origin else {}),
            chosen=chosen,
            page=page,
            start=start,
        )

    async def _probes_of_a_step(self, request: web.Request) -> web.Response:
        """The address names any one of the step's replies."""

        def read(selector: Selector) -> list[probes.Way]:
            reply = _row(selector, pl.col("generation_id") == request.query.get("id", ""))
            ways = []
            for name, values in probes.values_given(selector.rows, reply).items():
                commonest = _row(selector, pl.col("generation_id") == values["generation_id"][0])
                ways.append(probes.way(name, values, _marked(selector, commonest, _CARD_CHARACTERS)))
            return ways

        reading, ways = await self._read(read)
        row, original = ways[0].example.row, None
        if self.probed:
            wanted = probes.is_original(row, reading.selector.sample.results.study)
            with suppress(InputError):
                _, original = await self.probed._generation(wanted)
        query = await asyncio.to_thread(reading.selector.query, request.query)
        return self._page(
            "probes.html",
            reading,
            query,
            row=row,
            ways=ways,
            every_way=CONDITIONS.values(),
            original=original,
        )

    async def _generation(self, wanted: pl.Expr) -> tuple[Reading, Marked]:
        return await self._read(lambda selector: _marked(selector, _row(selector, wanted)))

    async def _read(self, read: Callable[[Selector], T]) -> tuple[Reading, T]:
        """Reads text from the disk. If the disk has moved on since the last reading, it takes a fresh one."""
        try:
            reading = await self.follower.current()
            return reading, await asyncio.to_thread(read, reading.selector)
        except InputError:
            reading = await self.follower.current(fresh=True)
            return reading, await asyncio.to_thread(read, reading.selector)

    async def _selector(self) -> Selector | None:
        """None where there is no such run, or not yet."""
        try:
            return (await self.follower.current()).selector
        except InputError:
            return None

    def _answer(self, selector: Selector) -> list[list[str]]:
        study = selector.sample.results.study
        return paragraphs(study, self.follower.source.address) if study else []

    def _page(self, template: str, reading: Reading, query: Query, **context: Any) -> web.Response:
        sample = reading.selector.sample
        shared = {
            "results": sample.results,
            "repeated": sample.repeats > 1,
            "query": query,
            "base": self.base,
            "probes_base": self.probes and self.probes.base,
            "probed_base": self.probed and self.probed.base,
            "link": partial(self._link, query),
            "state": reading.state,
            "version": reading.version,
            "policy": pages.VIEWER_POLICY,
        }
        return web.Response(text=pages.render(template, **shared, **context), content_type="text/html")

    def _link(self, query: Query, view: str, /, **changes: object) -> str:
        return f"{self.base}{view}?{urlencode({**query.given, **changes}, doseq=True)}"


def _holds_probes(selector: Selector) -> bool:
    return selector.sample.results.suite == PROBE


def _rows(selector: Selector, wanted: pl.Expr) -> pl.DataFrame:
    """The stored rows that pass, each with its `_place` among them all."""
    places = selector.rows.select(wanted.arg_true()).to_series()
    if places.is_empty():
        raise InputError("This run has no such generation.")
    return selector.rows[places].with_columns(_place=places)


def _row(selector: Selector, wanted: pl.Expr) -> dict[str, Any]:
    return _rows(selector, wanted).row(0, named=True)


def _marked(selector: Selector, row: Mapping[str, Any], limit: int | None = None) -> Marked:
    sample = selector.sample
    return Marked(row, sample.results.detail(row["generation_id"]), sample.measures, limit)


def _other_notes(marked: Marked) -> dict[str, Any]:
    """Without those that the page shows in a form of their own."""
    shown = [VOTES_NOTE, CHUNK_NOTE, STOPPED_NOTE] if marked.votes else []
    if marked.by_call and marked.detail.turns:
        shown.append("log")
    return {key: value for key, value in (marked.detail.notes or {}).items() if key not in shown}


def _number(request: web.Request, name: str, usual: int = 1) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", asked := request.query.get(name, str(usual))):
        raise web.HTTPBadRequest(text=f"The {name} must be a whole number from 1.")
    return int(asked)


def _known(row: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    values = {name: row[name] for name in names if row.get(name) is not None}
    return {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in values.items()}
