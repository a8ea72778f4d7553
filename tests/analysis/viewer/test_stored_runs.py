"""What the pages say of real runs, made by simulated models."""

import re
from contextlib import contextmanager
from dataclasses import replace
from html import unescape
from urllib.parse import urlencode
from urllib.request import urlopen

import polars as pl
import pytest

import stepsweep
from analysis.marking import Marked
from analysis.viewer import matrix
from analysis.viewer.server import application
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.runs.searching import search
from orchestrator.runs.watching import sources_of
from orchestrator.store import shards
from orchestrator.store.rows import rows_of, rows_to_table
from suites.base import StepView
from tests.analysis.runs import MEASURES, detail
from tests.orchestrator.harness import models, serving
from tests.orchestrator.studies.asking import SMALL, model_for

GRID = ("suite.steps=[6]", "suite.samples=4")


@contextmanager
def site(run):
    """Gives a function from an address to its page."""

    def get(path="/", **query):
        with urlopen(
            url.removesuffix("/v1") + path + (f"?{urlencode(query, True)}" if query else "")
        ) as page:
            return page.read().decode()

    with serving(application(*sources_of(str(run)))) as url:
        get.url = url.removesuffix("/v1")
        yield get


def text_of(page):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)).split())


def link(page, words):
    return unescape(re.search(rf'href="([^"]+)"[^>]*>{words}', page)[1])


@pytest.fixture(scope="module")
def probed(tmp_path_factory):
    """Two models that go wrong alike, under three strategies, and the probes of their traces."""
    faults = {"fixed_error_rate": 0.3, "error_rate": 0.3, "error_types": {"wrong_operand": 1}}
    with model_for(*SMALL, **faults) as server:
        both = [*SMALL, *models(server, "sim-step500", "sim-step4500"), "report=false"]
        strategies = "strategies=[trace,calculator,stepwise]"
        run = stepsweep.sweep(*both, *GRID, strategies, f"out={tmp_path_factory.mktemp('viewed')}/run")
        return run, stepsweep.probe(run.path, "probe.draws=2")


@pytest.mark.parametrize("opened", ["", "/probe"])
def test_a_probe_shows_its_answer_the_original_error_and_what_was_asked(probed, opened):
    run, answer = probed
    with site(run.path + opened) as get:
        listing = get("/" if opened else link(get(), "See the probes"))
        assert all(line in text_of(listing) for line in str(answer).splitlines())
        steps = re.findall(r'href="([^"]+)">step \d+ of', listing)
        assert len(steps) == sum(each.steps for each in answer.probes) > 2
        for address in steps[0], steps[-1]:
            page = get(address)
            original = get(link(page, "The probed generation"))
            error = re.search(r'<tr class="wrong first-wrong".*?</tr>', original, re.DOTALL)[0]
            assert error in page and re.search(r"sim-\w+", page)[0] == re.search(r"sim-\w+", original)[0]
            assert re.search(r"alone \d of 2 .* after its own text \d of 2", text_of(page))
            assert "Known values:" in page and "Now carry out step" in page
            assert text_of(get(link(original, "The probes of its first error"))) == text_of(page)


@pytest.mark.parametrize(
    ("question", "settings"),
    [
        (stepsweep.horizon, ["horizon.longest=4", "horizon.precision=2"]),
        (stepsweep.prescribe, ["prescribe.steps=2", "prescribe.target=0.5"]),
    ],
)
@pytest.mark.slow
def test_the_list_opens_with_the_commands_own_answer(tmp_path, question, settings):
    with model_for(*SMALL, error_rate=0.2) as server:
        answer = question(*server.overrides, *settings, f"out={tmp_path}")
    with site(tmp_path) as get:
        page = get()
        assert all(line in text_of(page) for line in str(answer).splitlines())
        assert not re.search(r"% of \d+ under pilot", page)
        assert ("A pilot row" in page) == bool(answer.study.pilots)


def test_a_calculators_first_error_is_on_the_wrong_call(probed):
    results = results_of(StoredRun.open(probed[0].path))
    rows = results.rows.filter(pl.col("first_error_step").is_not_null(), strategy="calculator")
    assert len(rows)
    for row in rows.iter_rows(named=True):
        marked = Marked(row, results.detail(row["generation_id"]), results.measures)
        assert marked.first_wrong_turn == row["first_error_step"]


def test_a_vote_that_nobody_won_shows_what_competed(tmp_path):
    def split(_request, reply):
        return replace(reply, text=f"Step 1: S3 = {700 + len(server.requests) % 2}")

    with model_for(*SMALL, change=split) as server:
        grid = ["suite.steps=[2]", "suite.samples=1", "strategies=[stepwise]"]
        (name,) = stepsweep.sweep(*server.overrides, *grid, f"out={tmp_path}").scores()["generation_id"]
    with site(tmp_path) as get:
        page = text_of(get("/generation", id=name))
    assert "Nobody won the last vote" in page and "10 for S3 = 700" in page and "10 for S3 = 701" in page


def test_search_finds_turns_and_calls_but_not_the_form_in_which_they_are_stored(probed):
    run, _ = probed
    strategies = dict(run.scores().select("generation_id", "strategy").iter_rows())

    def found(text, in_prompts=False):
        return {strategies[name] for name in search(run.path, text, in_prompts)}

    assert found('CALCULATE {"left": ') == found("calculate(left=") == {"calculator"}
    assert found("Known values:\nS") == {"stepwise"}
    assert found("finish_reason") == found("Does one arithmetic operation") == found("☃") == set()
    assert "trace" in found("function(x, y)", in_prompts=True) - found("function(x, y)")


def test_search_passes_over_a_row_that_another_has_replaced(tmp_path):
    with model_for(*SMALL) as server:
        stepsweep.sweep(*server.overrides, *GRID, f"out={tmp_path}")
    folder = StoredRun.open(tmp_path).folder
    first = rows_of(next(shards.scan(folder, shards.GENERATION_FOLDERS, shards.row_groups)))[0]
    later = first.successor()
    later.response = "Another reply"
    shards.write(folder, shards.WORKING, [rows_to_table([later])])
    assert search(str(tmp_path), "another reply", False).to_list() == [first.generation_id]
    assert first.generation_id not in search(str(tmp_path), first.response, False)


def test_what_a_manual_opened_is_named_by_its_titles(tmp_path):
    with model_for("suite=manual") as server:
        grid = ["suite.hops=[8]", "suite.samples=1", "suite.top_k=1", "strategies=[rag,react]"]
        run = stepsweep.sweep(*server.overrides, *grid, f"out={tmp_path}")
    with site(tmp_path) as get:
        page = get("/item", key=run.items()["item_key"][0])
    assert re.search(r"<small>\(not opened\).*\n.*<small>\(opened\)", page)
    assert len(re.findall(r"<li>\[§[\d.]+\] \w+ \w+", page)) > 8


def test_a_line_says_only_what_holds_for_every_column():
    def card(*views):
        row = {"first_error_step": None}
        return Marked(
            row, replace(detail("g"), steps=[StepView(*each, "1", "ok") for each in views]), MEASURES
        )

    one = card(("Call 1 (Look)", "get()"), ("End", "done"))
    other = card(("Call 1 (Pay)", "pay()"), ("Call 2 (Close)", "close()"), ("End", "done"))
    assert [(line.heading, line.reference) for line in matrix.lines([one, other])] == [
        ("Call 1", None),
        ("Call 2 (Close)", "close()"),
        ("End", "done"),
    ]


@pytest.fixture
def address(probed):
    """The site starts before the browser, whose event loop would be in its way."""
    with site(probed[0].path) as get:
        yield get.url


def test_the_item_page_keeps_the_filter_and_the_names_of_steps(address, page):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(f"{address}/?strategy=stepwise&sort=-finished_at")
    assert page.locator("#model option").all_inner_texts() == ["all", "sim-step500", "sim-step4500"]
    assert page.locator(".list tbody").get_by_text("stepwise").first.is_visible()
    page.locator(".list tbody a").first.click()
    page.get_by_text("This item under every model").click()
    assert "stepwise" in page.locator(".matrix thead a").first.inner_text()
    page.locator(".matrix").evaluate("box => box.scrollLeft = 1000")
    assert 0 < page.locator(".matrix tbody th").first.bounding_box()["x"] < 30
    page.get_by_label("sim-step4500").check()
    page.get_by_label("trace").check()
    page.get_by_role("button").click()
    page.wait_for_url(re.compile("models="))
    assert page.locator(".matrix thead a").all_inner_texts() == ["sim-step4500\ntrace"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_text("Back to the list").click()
    assert (page.input_value("#strategy"), page.input_value("#sort")) == ("stepwise", "-finished_at")
