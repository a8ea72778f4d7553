"""Every command on every shipped suite and example: it works, or refuses in a sentence."""

from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer

from orchestrator.cli import BAD_INPUT, COMMANDS, DONE, UNFINISHED, main
from tests.orchestrator.studies.asking import model_for

ROOT = Path(__file__).parents[3]
PYTHON_SUITE = ROOT / "examples/python_suite"
FEW = {
    "arithmetic": "suite.inputs=[int_1_10] suite.operations=[mixed] suite.look_back=[1] "
    "suite.steps=[2,4] suite.samples=3",
    "procbench": "suite.tasks=[sort,rotate] suite.steps=[2,4] suite.samples=2",
    "manual": "suite.hops=[1,2] suite.samples=3 suite.sections=100",
    "custom": "",
    "runbook": "suite.steps=[2,6] suite.samples=4",
}
SUITES = {
    **{
        file.stem: [f"suite={file.stem}", *FEW[file.stem.partition("_")[0]].split()]
        for file in sorted(ROOT.glob("conf/suite/*.yaml"))
    },
    **{
        file.stem: ["suite=custom", f"suite.path={file}", "suite.samples=3"]
        for file in sorted([*ROOT.glob("examples/workflows/*.yaml"), *ROOT.glob("examples/claims/*.yaml")])
    },
    "refund": ["suite=runbook", f"suite.path={ROOT / 'examples/runbooks/refund.yaml'}", "suite.samples=3"],
    "python_suite": ["suite=mine", "suite.steps=[2,4]", "suite.samples=3"],
}
# These need a file that the user supplies.
INCOMPLETE = {"custom", "arithmetic_authors"}
NO_STEPPER = {"manual", "python_suite"}
ROUGH = "horizon.longest=40 horizon.precision=3 prescribe.target=0.5 prescribe.largest_chunk=2 probe.draws=1"


def command_lines(suite, model):
    """In an order in which each finds the runs that it reads."""
    config = [*suite, *model, *ROUGH.split()]
    yield from (["list"], ["plan", *config], ["plan", "--show", *config], ["check", *config])
    yield from (["datasets", "items", *suite], ["outline", str(ROOT / "docs/manuals.md")])
    yield ["fetch", *config]
    yield from (["simulate", *suite], ["sweep", *config, "out=run"], ["probe", "run"])
    yield from (["horizon", *config, "out=far"], ["prescribe", *config, "out=help"])
    yield from (["export", "run", "rows.jsonl"], ["import", "copy", "rows.jsonl"])
    for run in ("run", "run/probe", "far", "help"):
        yield from (["status", run], ["resume", run], ["plan", "--run", run], ["view", run])
        yield from (["report", run, "--tables"], ["gate", run, "--min", "0.1"], ["compare", run, "run"])
    yield from (["report", "run"], ["probe", "far"], ["probe", "help"], ["export", "help", "rows.csv"])
    yield ["drop", "far", "--model", "sim-m", "--yes"]


def test_no_command_is_left_out():
    assert {line[0] for line in command_lines([], [])} == set(COMMANDS)


async def open_the_viewer(app, *_):
    """Stands where the viewer would serve until it is stopped."""
    async with TestClient(TestServer(app)) as client:
        page = await client.get("/")
        assert page.status == 200, await page.text()


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_each_command_works_or_refuses_in_a_sentence(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(PYTHON_SUITE)
    monkeypatch.setattr("analysis.viewer.server._serve", open_the_viewer)
    monkeypatch.setattr("orchestrator.commands.simulate.serve", lambda *_: None)
    config_dir = PYTHON_SUITE / "conf"
    served = ["suite=arithmetic"] if name in INCOMPLETE else SUITES[name]
    worked = set()
    with model_for(*served, config_dir=config_dir, error_rate=0.05) as server:
        for line in command_lines([*SUITES[name], f"--config-dir={config_dir}"], server.model):
            status, said = main(line), capsys.readouterr()
            assert "Traceback" not in said.err, line
            if status == BAD_INPUT:
                refusal = said.err.partition("stepsweep: ")[2]
                assert len(refusal.split()) > 3 and "--help" not in refusal, (line, refusal)
            else:
                assert status == DONE or (status, line[0]) == (UNFINISHED, "gate"), (line, said)
                worked.add(line[0])
    if name not in INCOMPLETE:
        assert set(COMMANDS) - worked == ({"probe", "prescribe"} if name in NO_STEPPER else set())
