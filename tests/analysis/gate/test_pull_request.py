"""The gate's page and JSON, an export as its baseline, and the workflow for GitHub Actions."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt

import stepsweep
from analysis.gate import Check, GateResult, Verdict
from analysis.gate.verdicts import Change, Cost, FailingStep
from analysis.results import Detail
from orchestrator.cli import main
from suites.base import StepView
from tests.analysis.gate.test_workflows import COMMON, LONG, logged, total  # noqa: F401 (a fixture)
from tests.orchestrator import sweeping
from tests.orchestrator.studies.asking import SMALL, model_for

HOSTILE = [
    "@octocat #1 https://example.com <img src=x> [a](b) **c** :tada: $x$",
    "`` ` ```\n```\n@octocat\n\n# title </details> | a",
    "`" * 200 + "@octocat",
    "@octocat \\",
    "😀@octocat" * 10_000,
]


def with_steps(wrong_base=(), wrong_total=()):
    def reply(amount):
        steps = {"base": amount * 2 + (amount in wrong_base)}
        steps |= {"audit": steps["base"] + 5} if amount > 9000 else {}
        return steps | {"total": total(amount) + (amount in wrong_base or amount in wrong_total)}

    return reply


def test_the_page_and_the_json_name_the_steps_that_newly_fail(logged, capsys):  # noqa: F811
    items = COMMON[:60] + LONG
    logged("old", items, reply=with_steps(wrong_total=[1, 2], wrong_base=[3]))
    logged("new", items, reply=with_steps(wrong_total=[9], wrong_base=range(3, 9)))
    main(["export", "old", "baseline.parquet"])
    capsys.readouterr()
    assert main(["gate", "new", "--baseline", "baseline.parquet", "--markdown", "out/gate.md", "--json"]) == 1
    (verdict,) = json.loads(capsys.readouterr().out)["verdicts"]
    assert verdict["change"]["value"] == pytest.approx(-4 / 65) and verdict["cost"] is None
    (step,) = verdict["failing"]
    assert (step["step"], step["items"], step["baseline_items"]) == ("base", 6, 1)
    expected, given = int(step["example"]["expected"]), int(step["example"]["given"])
    assert given == expected + 1 and expected // 2 in range(4, 9), "the baseline got it right"
    page = Path("out/gate.md").read_text()
    assert page == stepsweep.gate("new", baseline="baseline.parquet").markdown()
    for words in ("gate: FAIL", "-6.2 (", "`base`: 6 items, against 1 item before", "**Cost:** not known"):
        assert words in page


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_text_stays_text_and_the_page_fits_a_comment(text):
    checks = [
        Check(False, text, Change(text, True, 5, 0, -1, 1)),
        *[Check(False, text), Check(True, text)] * 50,
    ]
    verdict = Verdict(
        text, text, checks, [text], [FailingStep(text, 2.0, 0.0, text, "id")] * 9, Cost(1, 2, 0)
    )
    detail = Detail(None, None, None, [StepView(text, text, text, "wrong")])
    passing = replace(verdict, checks=[Check(True, text)])
    page = GateResult([passing] * 300 + [verdict], lambda _: detail).markdown()
    assert len(page.encode()) < 65_536 and "### FAIL" in page and "of which 0 failed" in page
    blocks = MarkdownIt("commonmark").enable("table").parse(page)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    outside = "".join(each.content for each in tokens if each.type not in ("fence", "code_inline", "inline"))
    assert not set(outside) & set("@#$`[\\") and "img" not in outside and "example.com" not in outside
    assert outside.count("<details>") == outside.count("</details>")


def verdicts(run, baseline, **rule):
    said = json.dumps(stepsweep.gate(run, baseline=baseline, **rule).to_dict())
    return re.sub(r"(Against \S+ / \S+) in \S+", r"\1", said)


@pytest.mark.parametrize("kind", ["stopped early", "unfinished", "prescribed"])
@pytest.mark.slow
def test_an_export_gives_the_verdicts_of_its_run(kind, tmp_path):
    run = tmp_path / "run"
    with model_for(*SMALL, error_rate=0.02 if kind == "unfinished" else 0) as server:
        settings = [*server.overrides, "suite.steps=[2,4]", "suite.samples=60"]
        if kind == "prescribed":
            stepsweep.prescribe(*server.overrides, "prescribe.steps=2", "prescribe.target=0.8", f"out={run}")
        elif kind == "stopped early":
            sweeping.sweep_with(
                run, [*settings, "savers.precision=0.2", "model_defaults.limits.concurrency=2"]
            )
        else:
            one = "model_defaults.limits.concurrency=1"
            sweeping.sweep_with(run, [*settings, one], stop_when=lambda: len(server.requests) > 20)
    statuses = set(stepsweep.open_run(run).scores()["status"])
    assert {"stopped early": "skipped", "unfinished": "missing"}.get(kind, "ok") in statuses
    for name, rule in (("baseline.parquet", {}), ("baseline.csv", {"up_to": 2, "max_drop": 0.2})):
        assert main(["export", str(run), str(tmp_path / name)]) == 0
        assert verdicts(run, tmp_path / name, **rule) == verdicts(run, run, **rule)


def test_a_baseline_that_lost_rows_or_is_no_export_passes_nothing(logged):  # noqa: F811
    main(["export", logged("run", COMMON), "baseline.parquet"])
    assert stepsweep.gate("run", baseline="baseline.parquet")
    pl.read_parquet("baseline.parquet").head(290).write_parquet("baseline.parquet")
    assert "0 failed and 10 missing" in stepsweep.gate("run", baseline="baseline.parquet").markdown()
    with pytest.raises(stepsweep.InputError, match="stepsweep export"):
        stepsweep.gate("run", baseline="run.jsonl")


def test_actionlint_accepts_the_workflow():
    if not (actionlint := os.environ.get("ACTIONLINT") or shutil.which("actionlint")):
        pytest.skip("actionlint is not installed. Put it on the path, or name it in $ACTIONLINT.")
    workflow = Path(__file__).parents[3] / "examples/github/gate.yml"
    checked = subprocess.run([actionlint, workflow], capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout


def test_a_path_that_fell_fails_or_is_named(logged):  # noqa: F811
    side = list(range(8001, 8031))
    old = logged("old", COMMON + side)
    assert "No length, dataset or branch fell" in str(stepsweep.gate(old, baseline=old))
    three = stepsweep.gate(logged("three", COMMON + side, side[:3]), baseline=old)
    assert re.search(r"FAIL The path.* fell from 100.0% to 90.0%, on 30 items", str(three))
    one = stepsweep.gate(logged("one", COMMON + side, side[:1]), baseline=old, max_drop=0.03)
    for text in (str(one), one.markdown().partition("<details>")[0], json.dumps(one.to_dict())):
        assert one and "to 96.7%, on 30 items: too few items" in text and "No length" not in text
