"""The terminal, the JSON, Python, the report and the viewer give the same figures, in every suite.

Each model has a price, and its server filters some replies. What is expected is counted here from the rows.
"""

import json
import re
from pathlib import Path
from zlib import crc32

import polars as pl
import pytest

import stepsweep
from analysis.questions.probe_words import CONDITIONS
from analysis.report import charts
from analysis.tables.display import dollars, number, percent
from orchestrator.cli import main
from orchestrator.runs.run import StoredRun
from tests.analysis.viewer.test_stored_runs import site, text_of
from tests.orchestrator.studies.asking import SMALL, filtered, model_for

EXAMPLES = Path(__file__).parents[2] / "examples"
# The suite, the grid of its sweep, and a setting for prescribe where it can be taken step by step.
SUITES = {
    "arithmetic": (SMALL, ("suite.steps=[3,9]", "suite.samples=20"), "prescribe.steps=4"),
    "procbench": (
        ("suite=procbench", "suite.tasks=[sort]"),
        ("suite.steps=[3,9]", "suite.samples=20"),
        "prescribe.steps=4",
    ),
    "workflow": (
        ("suite=custom", f"suite.path={EXAMPLES}/workflows/invoice.yaml"),
        ("suite.samples=6",),
        "prescribe.largest_chunk=4",
    ),
    "runbook": (("suite=runbook",), ("suite.steps=[2,5]", "suite.samples=25"), "prescribe.steps=2"),
    "manual": (("suite=manual", "suite.sections=100"), ("suite.hops=[1,4]", "suite.samples=15"), None),
}
PRICE = "+models.endpoint.price={input:40,output:200}"


@pytest.fixture
def terminal(capsys, monkeypatch):
    """Gives what a command prints, with its spaces evened out."""
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setattr(charts, "files_of", lambda pictures: [{"png": b""} for _ in pictures])

    def run(*arguments):
        capsys.readouterr()
        assert main(list(map(str, arguments))) in (0, 1)
        return " ".join(capsys.readouterr().out.split())

    return run


def pages_of(run):
    """The text of its report and of the viewer's first page."""
    with site(run) as get:
        return text_of(Path(stepsweep.report(run).path).read_text()), text_of(get())


def check_sweep(terminal, overrides, run):
    summary = terminal("sweep", *overrides, f"out={run}")
    rows = stepsweep.open_run(run).scores()
    score = StoredRun.open(run).measures.headline
    scored, failed = rows.filter(status="ok"), len(rows.filter(status="failed"))
    n, right = len(scored), scored[score].sum()
    assert 0 < right < n < len(rows) == n + failed

    (python,) = stepsweep.open_run(run).table().to_dicts()
    assert (python[score], python["ok"], python["failed"]) == (pytest.approx(right / n), n, failed)
    status, tables = json.loads(terminal("status", run, "--json")), terminal("report", run, "--tables")
    assert (status["done"], status["failed"]) == (n, failed)
    report, viewer = pages_of(run)
    value, low, high = (percent(python[score + end]) for end in ("", "_low", "_high"))
    assert f" {n} {value} (" in summary and f"{value}% of {n}" in viewer
    assert all(f"{n} {value} ({low}-{high})" in each for each in (tables, report))
    for text in summary, tables, report, viewer:
        assert f"{n} of {len(rows)} generations scored, {failed} failed" in text

    exported = pl.read_csv(run / "report/tables/horizons.csv")
    assert exported.filter(metric=score)["value"].item() == pytest.approx(right / n)
    (half,) = (
        stepsweep.report(run, tables=True).tables["horizons"].filter(metric="horizon", level=0.5)["value"]
    )
    assert exported.filter(metric="horizon", level=0.5)["value"].item() == pytest.approx(half)
    assert f"{n - right} of {n} wrong" in report

    spent = status["spent_usd"]["confirmed"]
    assert spent >= scored["cost_usd"].sum() - 1e-9 > 0
    assert f" {number(scored['cost_usd'].sum() / right)} (" in report
    assert all(dollars(spent)[:4] in each for each in (terminal("status", run), report, viewer))


def check_question(terminal, question, *arguments, run):
    """Checks its sentences, and returns them with its entry in the JSON and its row in Python."""
    arguments = [*map(str, arguments), f"out={run}"]
    said = terminal(question, *arguments)
    entries, answer = (
        json.loads(terminal(question, *arguments, "--json")),
        getattr(stepsweep, question)(*arguments),
    )
    report, viewer = pages_of(run)
    assert entries == json.loads(json.dumps(answer.entries())) and said == " ".join(str(answer).split())
    assert report.index(said) == report.index(f"Terms {run.name} ") + len(f"Terms {run.name} ")
    assert said in viewer and said in terminal("report", run, "--tables")
    (entry,), (row,) = entries, answer.table.to_dicts()
    return entry, row, said


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_every_place_gives_the_same_figures(name, terminal, tmp_path):
    suite, grid, stepped = SUITES[name]
    one_in = 12

    def filter_some(request, reply):
        text = "".join(each.content for each in request.messages)
        return crc32(text.encode()) % one_in == 0 and filtered(reply)

    with model_for(*suite, change=filter_some, seeded=True, error_rate=0.1) as server:
        model = [*server.overrides, PRICE]
        check_sweep(terminal, [*model, *grid], tmp_path / "sweep")

        run = tmp_path / "horizon"
        entry, row, said = check_question(terminal, "horizon", *model, "horizon.precision=2", run=run)
        (table,) = pl.read_csv(run / "report/tables/horizons.csv").to_dicts()
        assert entry["unmeasured"] and f"from {table['n']:,} generations" in said
        if entry["horizon"]:
            assert table["value"] == row["horizon"] == pytest.approx(entry["horizon"], abs=0.005)
        assert max(table["low"], 0) == row["low"] == pytest.approx(entry["low"], abs=0.005)
        assert (run / "report/figures/horizon.tex").exists()
        if not stepped:
            return

        run = tmp_path / "probe"
        entry, row, said = check_question(terminal, "probe", tmp_path / "sweep", "probe.draws=1", run=run)
        replies = stepsweep.open_run(run).scores().filter(pl.col("outcome") != "unreadable")
        table = pl.read_csv(run / "report/tables/four_ways.csv")
        assert table["way"].to_list() == list(entry["rates"]) != []
        for way, value in table["way", "value"].iter_rows():
            counted = replies.filter(strategy=way)["step_correct"].mean()
            assert value == row[way] == entry["rates"][way]["value"] == pytest.approx(counted)
            assert re.search(rf"{percent(value, 0)}% \S+ {CONDITIONS[way]}", said)

        one_in = 40  # an item now makes many requests
        run, wanted = tmp_path / "prescribe", (stepped, "prescribe.target=0.5", "prescribe.volume=1000")
        entry, row, said = check_question(terminal, "prescribe", *model, *wanted, run=run)
        rows, table = stepsweep.open_run(run).scores(), pl.read_csv(run / "report/tables/settings.csv")
        score = StoredRun.open(run).measures.headline
        for strategy, right, n, cost in table.drop_nulls("n")["strategy", "right", "n", "cost"].iter_rows():
            own = rows.filter(strategy=strategy)
            assert (right, n, cost) == (own[score].sum(), len(own), pytest.approx(own["cost_usd"].sum() / n))
            assert f"{right} of {n} items were right" in said
        assert rows["cause"].count()
        (chosen,) = table.filter(verdict="chosen").to_dicts()
        assert chosen["strategy"] == entry["setting"] == row["setting"]
        assert entry["usd_a_month"] == row["usd_a_month"] == pytest.approx(1000 * chosen["cost"])
        assert f"{dollars(1000 * chosen['cost'])} a month" in said
        assert (
            "pilot@" in "".join(rows["strategy"]) and "pilot@" not in (run / "report/report.html").read_text()
        )
