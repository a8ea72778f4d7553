"""A local site for reading a run's generations one at a time."""

import asyncio
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
from aiohttp import web
from aiohttp.typedefs import Handler

from analysis import pages
from analysis.escaping import printable
from analysis.results import Results
from analysis.statistics.sample import IS_OK, STORED, Sample
from analysis.tables import notes
from suites.errors import InputError

ADDRESS = "127.0.0.1"
# Any port will do, since an SSH tunnel may use another. It is the name that a rebinding page cannot forge.
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
PAGE_SIZE = 50
HEADERS = {
    "Content-Security-Policy": f"{pages.POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class Filter:
    title: str
    choices: Mapping[str, pl.Expr]


def serve(results: Results, port: int) -> None:
    """Prints the address and serves until interrupted. Port 0 takes any free one."""
    asyncio.run(_serve(application(results), port))


def application(results: Results) -> web.Application:
    viewer = _Viewer(Sample(results))
    app = web.Application(middlewares=[_only_local])
    app.add_routes([web.get("/", viewer.listing), web.get("/generation", viewer.generation)])
    return app


async def _serve(app: web.Application, port: int) -> None:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, ADDRESS, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise InputError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from error
        print(f"Open http://{ADDRESS}:{runner.addresses[0][1]}/ in a browser. Ctrl-C stops.", flush=True)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


@web.middleware
async def _only_local(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text=f"Open the viewer as {ADDRESS} or localhost.", headers=HEADERS)
    return await handler(request)


class _Viewer:
    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.rows = sample.rows
        self.filters = _filters(sample)

    async def listing(self, request: web.Request) -> web.Response:
        chosen = self._chosen(request)
        matches = self._matches(chosen)
        asked = request.query.get("page", "1")
        if not re.fullmatch(r"[1-9][0-9]{0,11}", asked):
            raise web.HTTPBadRequest(text="The page must be a whole number from 1.", headers=HEADERS)
        page = min(int(asked), max(0, len(matches) - 1) // PAGE_SIZE + 1)
        start = (page - 1) * PAGE_SIZE
        return self._page(
            "list.html",
            size=notes.size(self.sample),
            warnings=notes.simulated(self.sample) + notes.partial(self.sample),
            filters=self.filters,
            chosen=chosen,
            rows=[self.rows.row(index, named=True) for index in matches[start : start + PAGE_SIZE]],
            repeated=self.sample.repeats > 1,
            page=page,
            start=start,
            total=len(matches),
        )

    async def generation(self, request: web.Request) -> web.Response:
        chosen, ids = self._chosen(request), self.rows["generation_id"]
        found = (ids.cast(pl.String) == request.query.get("id", "")).arg_true()
        if found.is_empty():
            raise web.HTTPNotFound(text="This run has no such generation.", headers=HEADERS)
        row = self.rows.row(found[0], named=True)
        matches = self._matches(chosen)
        before, after = matches.filter(matches < found[0]), matches.filter(matches > found[0])
        nearest = {"Previous": before.tail(1), "Next": after.head(1)}
        measures = self.sample.measures
        return self._page(
            "generation.html",
            row=row,
            detail=await asyncio.to_thread(self.sample.results.detail, row["generation_id"]),
            chosen=chosen,
            page=len(before) // PAGE_SIZE + 1,
            neighbours={word: ids[index[0]] for word, index in nearest.items() if len(index)},
            scores=_known(row, measures.scores),
            facts=_known(row, [*measures.axes, "repeat", *STORED]),
        )

    def _chosen(self, request: web.Request) -> dict[str, str]:
        return {name: request.query[name] for name in self.filters if request.query.get(name)}

    def _matches(self, chosen: Mapping[str, str]) -> pl.Series:
        """The positions of the stored rows that pass every filter."""
        tests = [self.filters[name].choices.get(choice, pl.lit(False)) for name, choice in chosen.items()]
        stored = IS_OK | (pl.col("status") == "failed")
        return self.rows.select(pl.all_horizontal(stored, *tests).arg_true()).to_series()

    def _page(self, template: str, **context: Any) -> web.Response:
        text = pages.render(template, results=self.sample.results, **context)
        return web.Response(text=text, content_type="text/html", headers=HEADERS)


def _filters(sample: Sample) -> dict[str, Filter]:
    measures = sample.measures
    titles = {"model": "model", "dataset": "dataset", "steps": measures.length_title, "strategy": "strategy"}
    filters = {name: Filter(title, _choices(sample.rows[name])) for name, title in titles.items()}
    outcomes = {outcome: pl.col("outcome") == outcome for outcome in measures.outcomes}
    outcomes |= {
        "not correct": pl.col("outcome") != "correct",
        "request failed": pl.col("status") == "failed",
    }
    filters["outcome"] = Filter("outcome", outcomes)
    if measures.flags:
        filters["flag"] = Filter("flag", {flag: pl.col(flag) for flag in measures.flags})
    return filters


def _choices(column: pl.Series) -> dict[str, pl.Expr]:
    """Named as the page shows them, since that is what the form sends back."""
    return {printable(str(value)): pl.col(column.name) == value for value in column.unique().sort()}


def _known(row: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    values = {name: row[name] for name in names if row.get(name) is not None}
    return {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in values.items()}
