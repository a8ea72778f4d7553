"""The command itself, on runs on disk."""

import asyncio
import re
from contextlib import contextmanager
from pathlib import Path
from shutil import copytree

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.orchestrator.harness import finish, grid, kill, models, scripted, start, stepsweep, wait_until

REAL_RUN = Path(__file__).parents[2] / "data/smollm2-run"
PATIENCE_MS = 60_000


@contextmanager
def viewing(run):
    viewer = start("view", run, cwd=run.parent)
    try:
        yield re.search(r"http://\S+", viewer.stdout.readline())[0]
    finally:
        kill(viewer)


@pytest.fixture
def server():
    """It answers `allowed` requests and holds the rest. The fourth fails for as long as it is `broken`."""

    async def script(body, _request):
        place = server.bodies.index(body)
        while place >= server.allowed:
            await asyncio.sleep(0.05)
        if place == 3 and server.broken:
            return web.json_response({"error": {"message": "Try later"}}, status=500)

    with scripted(script) as server:
        server.allowed, server.broken = 2, True
        yield server


@pytest.mark.slow
def test_a_viewer_kept_open_across_a_sweep_and_a_resume(tmp_path, server, page):
    prices = {"price__input": 1000, "price__output": 1000}
    settings = [*models(server, "m", limits__attempts=1, limits__concurrency=1, **prices), *grid(6)]
    sweep = start(*settings, "out=run", cwd=tmp_path)
    wait_until(lambda: server.bodies, sweep)
    with viewing(tmp_path / "run") as address:
        page.goto(address)
        page.fill("#search", "half typed")
        expect(page.locator(".count")).to_have_text("1–2 of 2", timeout=PATIENCE_MS)
        expect(page.locator("#state")).to_contain_text("A sweep is writing this run.")
        server.allowed = 100
        finish(sweep, expect=1)
        expect(page.locator("#state")).not_to_contain_text("A sweep is writing", timeout=PATIENCE_MS)
        expect(page.locator("#state")).to_contain_text("Spent $0.6")
        expect(page.locator("#progress a")).to_have_text(re.compile("^1 [a-z]"))
        assert page.input_value("#search") == "half typed"
        failed = page.locator(".list tr", has_text="request failed").locator("a").get_attribute("href")

        server.broken = False
        stepsweep("resume", "run", cwd=tmp_path)
        assert "&lt;answer&gt;1" in page.request.get(address + failed[1:]).text()
        expect(page.locator("#found")).not_to_contain_text("request failed", timeout=PATIENCE_MS)
    expect(page.locator("#lost")).to_be_visible(timeout=PATIENCE_MS)


def test_real_text_is_searched_and_its_first_error_marked(tmp_path, page):
    with viewing(copytree(REAL_RUN, tmp_path / "run")) as address:
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto(f"{address}?first_error_type=wrong_operand&search=<STEPS>&model=smollm2_1_7b")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.locator(".list tbody a").first.click()
        step, _, given, verdict = page.locator("#first-error td").all_inner_texts()
        passage = "".join(page.locator("pre mark").all_inner_texts())
        assert f"{step.split()[2]} = " in passage and passage.endswith(given)
        assert verdict == "first error: the step was done with the value of another variable"
        assert page.locator("pre mark.differs").count() and not page.locator("#first-error.ok").count()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
