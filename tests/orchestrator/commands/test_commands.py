"""The commands that need no Ray, on a stored run of two simulated models and one that never answered."""

import csv
import json
import logging
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

from orchestrator.cli import COMMANDS, main

STORED = Path(__file__).parents[2] / "store/runs/format-1/arithmetic"
ONE_STEP = "function(x, y):\nLet S1 = x\nLet S2 = y\nStep 1: S3 = S1 + S2\nFinal Step: Return S3"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    shutil.copytree(STORED, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(logging.getLogger("stepsweep"), "handlers", [])
    monkeypatch.setattr(logging.getLogger("stepsweep"), "propagate", True)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)}

    def run(*words, expect=0):
        status = main(words)
        output = "".join(capsys.readouterr())
        assert status == expect, output
        return output

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


def test_status_counts_each_model_and_gives_the_cause(cli):
    assert "sim-absent stopped: cannot connect" in cli("status", "run")
    models = json.loads(cli("status", "run", "--json"))["models"]
    counts = {name: (each["done"], each["failed"], each["left"]) for name, each in models.items()}
    assert counts == {"sim-02": (12, 0, 0), "sim-13": (12, 0, 0), "sim-absent": (0, 7, 5)}


def test_every_export_format_holds_the_same_rows(cli):
    readers = {"parquet": pl.read_parquet, "csv": pl.read_csv, "jsonl": pl.read_ndjson}
    found = []
    for suffix, read in readers.items():
        assert "31 generations" in cli("export", "run", f"rows.{suffix}")
        found.append(read(f"rows.{suffix}").select("generation_id", "response", "first_correct").rows())
    assert found[0] == found[1] == found[2]
    assert len({row[0] for row in found[0]}) == 31


def test_imported_text_is_scored_once_and_stays_text_in_csv(cli):
    replies = ["S3 = 5\n<answer>5</answer>", "=HYPERLINK(A1)"]
    rows = [{"algorithm": ONE_STEP, "x": 2, "y": 3, "response": reply} for reply in replies]
    Path("mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "Imported 2 generations" in cli("import", "new", "mine.jsonl")
    assert "2 were already there" in cli("import", "new", "mine.jsonl")
    cli("export", "new", "rows.csv")
    with Path("rows.csv").open(newline="") as file:
        exported = {row["response"]: row["first_correct"] for row in csv.DictReader(file)}
    assert exported == {replies[0]: "true", f"'{replies[1]}": "false"}


def test_the_report_says_that_the_run_is_partial_and_simulated(cli):
    page = Path(cli("report", "run").strip())
    assert page == Path("run/report/report.html").resolve()
    assert all(word in page.read_text() for word in ("Partial run", "Simulated"))


def test_compare_and_gate(cli):
    assert "sim-13" in cli("compare", "run", "--models", "sim-02", "sim-13", "--strategies", "trace")
    lenient = ["gate", "run", "--min", "0.3", "--min-samples", "3", "--junit", "gate.xml"]
    cli(*lenient, "--model", "sim-02")
    assert "<failure" not in Path("gate.xml").read_text()
    cli(*lenient, expect=1)
    assert "<failure" in Path("gate.xml").read_text()


def test_plan_counts_what_is_left_and_writes_nothing(cli):
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    assert "= 72 generations; 48 left" in cli("plan", "--run", "run", "suite.samples=6")
    assert "= 7,700 generations; 7,700 left" in cli("plan", "experiment=paper", "suite.samples=1")
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_datasets_writes_one_file_for_each(cli):
    assert "550 items in 55 datasets" in cli("datasets", "items", "experiment=paper", "suite.samples=1")
    assert {len(path.read_text().splitlines()) for path in Path("items").iterdir()} == {10}


def test_cfg_prints_the_values_in_force(cli):
    config = yaml.safe_load(cli("--cfg", "job", "experiment=paper", "model_defaults.limits.rpm=7"))
    assert [model["limits"]["rpm"] for model in config["models"].values()] == [7] * 14


@pytest.mark.parametrize("command", COMMANDS)
def test_help(cli, capsys, command):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert capsys.readouterr().out.startswith("usage: stepsweep")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("stauts run", "status"),
        ("status absent", "no run at absent"),
        ("status run/run.json", "is a file"),
        ("export run rows.xlsx", ".parquet, .csv or .jsonl"),
        ("export run run/generations/rows.parquet", "Export it elsewhere"),
        ("import new absent.csv", "absent.csv"),
        ("compare run --models sim-02 sim-99 --strategies trace", "sim-99"),
        ("resume run suite.seed=1", "suite.seed=434"),
        ("view run --port 99999", "not a port"),
        ("suite.sample=3", "samples"),
    ],
)
def test_bad_input_is_named_in_a_line_or_two(cli, words, said):
    output = cli(*words.split(), expect=2)
    assert said in output
    assert len(output.splitlines()) <= 2


def test_reading_a_run_does_not_import_ray(cli):
    commands = [["status", "run"], ["export", "run", "rows.csv"], ["plan", "--run", "run"]]
    script = (
        f"import sys, orchestrator.cli as c; assert not any(map(c.main, {commands})); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"ray", "polars"} & set(printed.stdout.split()) == {"polars"}
