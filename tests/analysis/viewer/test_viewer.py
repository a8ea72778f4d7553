import re
import socket
import subprocess
import sys
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import polars as pl
import psutil
import pytest

from analysis.viewer.following import Source
from analysis.viewer.server import serve
from providers.messages import ToolCall
from suites.errors import InputError
from suites.turns import SentMessage, Turn
from tests.analysis import runs

RUN = runs.make_run({"sim-a": 0.01, runs.HOSTILE: 0.05}, strategies={"trace": 1, "react": 1})
RUN = runs.with_status(RUN, pl.col("sample") == 0, "failed")
RUN = runs.with_status(RUN, pl.col("sample") == 1, "missing")
OPEN = ToolCall("1", "open", '{"section": "<b>2.1</b>"}')
TURNS = [
    Turn(sent=(SentMessage("user", "The case"),), reasoning="Look it up", tool_calls=(OPEN,)),
    Turn(sent=(SentMessage("tool", "Rule 2.1"),), response="7 \ud83d"),
]


def with_turns(generation_id):
    return replace(runs.detail(generation_id), turns=TURNS, notes={"sections_opened": ["2.1"]})


def source_of(run):
    return Source(lambda: run, lambda text, _in_prompts: pl.Series([text]))


def main():
    rows = RUN.rows.with_columns(pl.col(pl.String).cast(pl.Categorical))
    serve(source_of(replace(RUN, rows=rows, detail=with_turns)), 0)


@pytest.fixture(scope="module")
def port():
    command = [sys.executable, "-c", "from tests.analysis.viewer.test_viewer import main; main()"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[3]
    ) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            assert [tuple(each.laddr) for each in psutil.Process(server.pid).net_connections()] == [
                ("127.0.0.1", port)
            ]
            yield port
        finally:
            server.terminate()


def get(port, path, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def test_filter_and_read_in_a_browser(port, page):
    page.goto(f"http://127.0.0.1:{port}/")
    assert page.locator(".count").first.inner_text() == "1–50 of 1,176"
    assert "Simulated" in page.locator("#state .warning").first.inner_text()
    chosen = {"dataset": "set-2", "steps": "25", "strategy": "react", "outcome": "step_error"}
    page.get_by_text("More filters").click()
    for name, value in chosen.items():
        page.select_option(f"#{name}", value)
    page.select_option("#model", index=2)
    page.get_by_role("button").click()
    page.wait_for_url("**/?model=*")
    expected = RUN.rows.filter(model=runs.HOSTILE, **chosen | {"steps": 25})
    assert page.locator(".list tbody a").all_inner_texts() == expected["item_id"].to_list() != []

    page.locator(".list tbody a").first.click()
    place = page.get_by_role("link", name="Next").bounding_box()
    page.get_by_role("link", name="Next").click()
    page.wait_for_url(f"**id={expected['generation_id'][1]}")
    assert page.get_by_role("link", name="Next").bounding_box() == place
    assert page.locator(".count").inner_text() == f"2 of {expected.height}"
    assert page.locator("pre").first.inner_text().endswith("<script>window.ran=1</script>")
    first, second = page.locator(".turn").all_inner_texts()
    assert 'open {"section": "<b>2.1</b>"}' in first
    assert "Rule 2.1" in second
    assert page.locator("dd").first.inner_text() == "2.1"
    assert page.evaluate("window.ran") is None

    page.get_by_role("link", name="Back to the list").click()
    page.wait_for_url("**page=1")
    assert page.locator(".list tbody a").count() == expected.height


def test_a_failed_request_shows_its_cause(port):
    assert "1–24 of 24" in get(port, "/?outcome=request+failed")[1]
    assert "HTTP 500" in get(port, "/generation?id=g0")[1]


def test_a_right_answer_has_no_step_marked(port):
    right = RUN.rows.filter("correct")["generation_id"][0]
    assert 'id="first-error"' not in get(port, f"/generation?id={right}")[1]


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/?page=999", 200, "1,151–1,176 of 1,176"),
        ("/?page=x", 400, "whole number"),
        ("/?steps=x", 200, "No generation has the steps x"),
        ("/?model=sim_a", 200, "Did you mean sim-a?"),
        ("/?modle=sim-a", 200, "There is no filter modle, so it was not used. Did you mean model?"),
        ("/?sort=size", 200, "The list cannot sort by size"),
        ("/?search=g7", 200, "1–1 of 1<"),
        ("/?count=look_back", 200, "2 <b>588</b>"),
        ("/?count=item", 200, "<summary>107 more</summary>"),
        ("/?count=first_error_type", 200, "have no value for “first error type”"),
        ("/?count=look_back", 200, '<option value="look_back" selected>look-back</option>'),
        ("/?model=later", 200, '<option value="later" selected>'),
        ("/?sort=-finished_at", 200, "selected>newest first"),
        ("/item?key=none", 404, "no such generation"),
        ("/?item=5-2&look_back=1", 200, "1–4 of 4<"),
        ("/generation?id=none", 404, "no such generation"),
        ("/generation", 404, "no such generation"),
    ],
)
def test_odd_addresses(port, path, status, text):
    found, body = get(port, path)
    assert found == status
    assert text in body


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("example.test", 403), ("127.0.0.1.example.test", 403), ("", 403)],
)
def test_only_local_names_are_served(port, host, status):
    assert get(port, "/", Host=host)[0] == status


def test_a_port_in_use():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="another with --port"),
    ):
        serve(source_of(RUN), taken.getsockname()[1])


def test_sorting_and_moving_by_keyboard(port, page):
    page.goto(f"http://127.0.0.1:{port}/?sort=-first_error_step")
    assert "step 25" in page.locator(".list tbody tr").first.inner_text()
    page.mouse.wheel(0, 900)
    page.wait_for_function("scrollY > 500")
    assert 0 < page.locator(".list thead th").first.bounding_box()["y"] < 60
    for key, count in (
        ("ArrowRight", "51–100 of"),
        ("j", None),
        ("j", None),
        ("Enter", "52 of"),
        ("k", "51 of"),
    ):
        page.keyboard.press(key)
        if count:
            page.locator(".count", has_text=count).wait_for()
            page.wait_for_load_state()
    page.keyboard.press("i")
    page.wait_for_url(re.compile("/item"))
    assert page.locator(".card").count() == 4 == page.locator(".matrix thead a").count()
