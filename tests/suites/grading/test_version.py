"""Cached scores are named by the code that made them, so nobody has to remember to raise a version."""

import asyncio
import random
import shutil
import sys
from pathlib import Path

import pytest

import suites
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.grading import version
from suites.manual.settings import ManualSettings
from suites.manual.suite import ManualSuite
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.workflow.settings import WorkflowSettings
from suites.workflow.suite import WorkflowSuite

ROOT = Path(suites.__file__).parents[1]
SUITES = [
    ArithmeticSuite(ArithmeticSettings(steps=(5,), samples=1)),
    WorkflowSuite(WorkflowSettings(ROOT / "examples/workflows/runbook.yaml", samples=1)),
    ManualSuite(ManualSettings(hops=(2,), sections=100)),
    ProcBenchSuite(ProcBenchSettings(steps=(3,), samples=1)),
]
NAMES = {suite.name for suite in SUITES}


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("grading/answers.py", "framebox) ?", "framebox) *", NAMES),
        ("procbench/replies.py", "_MAX_DEPTH = ", "_MAX_DEPTH = 1 + ", {"procbench"}),
        ("grading/answers.py", '"""', '"""Reworded. ', set()),
        ("grading/answers.py", "\ndef ", "\n\n# A comment.\ndef  ", set()),
    ],
)
def test_an_edit_changes_the_version_of_each_suite_that_it_could_affect(
    tmp_path, monkeypatch, file, old, new, changed
):
    before = {suite.name: suite.scorer_version for suite in SUITES}
    shutil.copytree(ROOT / "suites", tmp_path / "suites", ignore=shutil.ignore_patterns("__pycache__"))
    edited = tmp_path / "suites" / file
    source = edited.read_text(encoding="utf-8")
    assert old in source
    edited.write_text(source.replace(old, new, 1), encoding="utf-8")
    for suite in SUITES:
        monkeypatch.setattr(
            f"{suite.module}.code_version", lambda module: version.code_version(module, tmp_path)
        )
    after = {suite.name: type(suite)(suite.settings).scorer_version for suite in SUITES}
    assert {name for name in NAMES if after[name] != before[name]} == changed


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.name)
def test_the_version_covers_all_the_code_that_grading_runs(suite):
    async def ask(request):
        return suite.simulate(request, {"error_rate": 0.5}, random.Random(0))

    item = next(iter(suite.items()))
    strategy = "oracle" if suite.name == "manual" else suite.default_strategies[0]
    generation = asyncio.run(suite.strategies()[strategy]().run(item, ask))
    called = set()
    sys.setprofile(lambda frame, *_: called.add((frame.f_code.co_filename, frame.f_code.co_qualname)))
    try:
        suite.grade(item, generation)
    finally:
        sys.setprofile(None)
    covered = version.imported_code(suite.module.replace(".suite", ".grading"))
    outside = {
        name
        for file, name in called
        if Path(file).is_relative_to(ROOT / "suites") and Path(file) not in covered
    }
    assert any(Path(file) in covered for file, _ in called)
    assert outside <= {f"{type(suite).__name__}.grade"}, (
        "A change to these would leave old scores cached. Call them from the suite's grading.py "
        "or a module that it imports, and let the suite's `grade` only hand over to that."
    )
