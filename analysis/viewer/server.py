"""A local site for watching a run and reading its generations."""

import asyncio
import os
import re
from importlib.resources import files

from aiohttp import web
from aiohttp.typedefs import Handler

from analysis import pages
from analysis.viewer.following import Source
from analysis.viewer.views import PROBED, PROBES, ROOT, Views
from suites.errors import InputError

ADDRESS = "127.0.0.1"
# Any port will do, since an SSH tunnel may use another. It is the name that a rebinding page cannot forge.
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)
HEADERS = {
    "Content-Security-Policy": f"{pages.VIEWER_POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def application(
    source: Source, probes: Source | None = None, probed: Source | None = None
) -> web.Application:
    """The site of one run. Its `probes` may come later. A run of probes has the `probed` one instead."""
    every = [views := Views(source, ROOT)]
    if probes:
        every.append(Views(probes, PROBES))
        views.probes, every[-1].probed = every[-1], views
    if probed:
        every.append(Views(probed, PROBED))
        views.probed, every[-1].probes = every[-1], views

    async def refuse_unreadable(_app: web.Application) -> None:
        await views.follower.current()

    app = web.Application(middlewares=[_only_local])
    app.add_routes([web.get("/viewer.js", _script), *(route for each in every for route in each.routes())])
    app.on_startup.append(refuse_unreadable)
    return app


def serve(source: Source, port: int, probes: Source | None = None, probed: Source | None = None) -> None:
    """Prints the address and serves until interrupted. Port 0 takes any free one."""
    asyncio.run(_serve(application(source, probes, probed), port))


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


async def _script(_request: web.Request) -> web.Response:
    script = files("analysis").joinpath("templates/viewer.js").read_text(encoding="utf-8")
    return web.Response(text=script, content_type="text/javascript")


@web.middleware
async def _only_local(request: web.Request, handler: Handler) -> web.StreamResponse:
    if not LOCAL_HOST.fullmatch(request.headers.get("Host", "")):
        raise web.HTTPForbidden(text=f"Open the viewer as {ADDRESS} or localhost.", headers=HEADERS)
    try:
        response = await handler(request)
    except InputError as error:
        response = web.Response(status=404, text=str(error))
    response.headers.update(HEADERS)
    return response
