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

from analysis.viewer.server import serve
from suites.errors import InputError
from tests.analysis import runs

RUN = runs.make_run({"sim-a": 0.01, runs.HOSTILE: 0.05}, strategies={"trace": 1, "react": 1})
RUN = runs.with_status(RUN, pl.col("sample") == 0, "failed")
RUN = runs.with_status(RUN, pl.col("sample") == 1, "missing")
TURNS = [
    {
        "sent": [{"role": "user", "content": "The case"}],
        "response": "",
        "reasoning": "Look it up",
        "tool_calls": [{"id": "1", "name": "open", "arguments": '{"section": "<b>2.1</b>"}'}],
    },
    {
        "sent": [{"role": "tool", "content": "Rule 2.1"}],
        "response": "7 \ud83d",
        "reasoning": None,
        "tool_calls": [],
    },
]


def with_turns(generation_id):
    return replace(runs.detail(generation_id), turns=TURNS, notes={"sections_opened": ["2.1"]})


def main():
    rows = RUN.rows.with_columns(pl.col(pl.String).cast(pl.Categorical))
    serve(replace(RUN, rows=rows, detail=with_turns), 0)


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
    assert "Simulated" in page.locator(".warning").first.inner_text()
    chosen = {"dataset": "set-2", "steps": "25", "strategy": "react", "outcome": "step_error"}
    for name, value in chosen.items():
        page.select_option(f"#{name}", value)
    page.select_option("#model", index=2)
    page.get_by_role("button").click()
    page.wait_for_url("**/?model=*")
    expected = RUN.rows.filter(model=runs.HOSTILE, **chosen | {"steps": 25})
    assert page.locator("tbody a").all_inner_texts() == expected["item_id"].to_list() != []

    page.locator("tbody a").first.click()
    page.get_by_role("link", name="Next").click()
    page.wait_for_url(f"**id={expected['generation_id'][1]}")
    assert page.locator("pre").first.inner_text().endswith("<script>window.ran=1</script>")
    assert page.locator(".first-wrong td").all_inner_texts() == [
        "S4 = S2 * S3",
        "5",
        "6",
        "wrong (first)",
    ]
    first, second = page.locator(".turn").all_inner_texts()
    assert 'open {"section": "<b>2.1</b>"}' in first
    assert "Rule 2.1" in second
    assert '["2.1"]' in page.locator("dl").first.inner_text()
    assert page.evaluate("window.ran") is None

    page.get_by_role("link", name="Back to the list").click()
    page.wait_for_url("**page=1")
    assert page.locator("tbody a").count() == expected.height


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
        ("/?steps=x", 200, "No stored generation"),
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
        serve(RUN, taken.getsockname()[1])
