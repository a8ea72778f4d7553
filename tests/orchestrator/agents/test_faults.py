"""Agents that crash, hang, leak, change, or come with a stranger's run."""

import json
import os
import signal
import sys

import polars as pl
import psutil
import pytest
from aiohttp import web
from mcp import Client

import stepsweep
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from orchestrator.planning.resuming import approved_configs
from suites.errors import InputError
from suites.runbook import prompts, solving
from suites.runbook.case import RunbookCase
from tests.orchestrator import harness
from tests.orchestrator.agents.desk import (
    EXAMPLES,
    EXPECTED,
    SCRIPT,
    agent,
    by_order,
    desk,
    endpoint,
    verdicts,
)
from tests.orchestrator.sweeping import sweep_with

KEY = "tulip-garden-4471-quiet"
PRELUDE = f"""
import os, signal, subprocess, sys, time
from pathlib import Path
sys.path.insert(0, {str(SCRIPT.parent)!r})
import scripted_agent

def hang():
    stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
    for pid in (stray.pid, os.getpid()):
        Path(f"{{pid}}.pid").touch()
    time.sleep(600)

def run(task, tools):
    order = scripted_agent.order_in(task)
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(folder, *lines, **keys):
    """An agent that runs these lines and then acts as the scripted one."""
    body = "".join(f"    {line}\n" for line in (*lines, "return scripted_agent.run(task, tools)"))
    (folder / "own.py").write_text(PRELUDE + body)
    return agent("own.py:run", **keys)


def survivors(folder):
    pids = [int(each.stem) for each in folder.glob("*.pid")]
    assert pids
    return [each.pid for each in psutil.process_iter() if each.pid in pids and harness.alive(each)]


def test_a_crash_fails_one_attempt_unless_a_wrong_action_came_first(tmp_path):
    own = written(
        tmp_path,
        "if order == 20001: tools['get_order'](order=order); raise ValueError('no luck')",
        "if order == 20002: os.kill(os.getpid(), signal.SIGKILL)",
        "if order == 20003: tools['refund'](order=order, amount=1); os._exit(3)",
    )
    result = sweep_with("run", [*desk(tmp_path, [10001, 20001, 20002, 20003]), *own])
    rows = by_order("run")
    assert rows[10001]["correct"]
    assert rows[20001]["error"] == "agent_crashed: it exited with status 1: ValueError: no luck"
    assert rows[20002]["error"].startswith("agent_crashed: it exited with status -9")
    assert [rows[20003][key] for key in ("status", "correct", "finish_reason")] == [
        "ok",
        False,
        "agent_crashed",
    ]
    assert (result.left, result.stopped) == (2, None)


def test_a_hang_costs_one_attempt_and_leaves_no_process(tmp_path):
    own = written(tmp_path, "if order == 20001: hang()", limits__timeout=4)
    sweep_with("run", [*desk(tmp_path, [10001, 20001]), *own])
    rows = by_order("run")
    assert rows[10001]["correct"]
    assert "neither called a tool nor ended in limits.timeout=4 s" in rows[20001]["error"]
    assert not survivors(tmp_path)


@pytest.mark.slow
@harness.on_both_placements
def test_kill_9_leaves_no_agent_and_a_resume_changes_no_verdict(tmp_path, placement):
    own = written(
        tmp_path,
        "if order == 10001 and not Path('resumed').exists(): tools['refund'](order=order, amount=1); hang()",
    )
    process = harness.start(*desk(tmp_path), *own, *placement, "out=run", cwd=tmp_path)
    harness.wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2, process)
    os.kill(process.pid, signal.SIGKILL)
    process.communicate()
    harness.wait_until(lambda: not survivors(tmp_path))
    (tmp_path / "resumed").touch()
    harness.stepsweep("resume", "run", cwd=tmp_path)
    assert verdicts("run") == EXPECTED


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("absent.py:run", "FileNotFoundError"),
        ("json:absent", "AttributeError"),
        ("absent --x", "Cannot run absent"),
    ],
)
def test_an_agent_that_cannot_start_is_stopped_with_the_cause(tmp_path, target, cause):
    result = sweep_with("run", [*desk(tmp_path), *agent(target, limits__concurrency=1)])
    assert "the agent cannot be started" in result.stopped
    assert cause in result.stopped
    assert len(result.rows) == 1


def test_a_busy_endpoint_is_asked_again_and_a_failing_one_is_not(tmp_path):
    statuses = [429, 500]

    async def handle(*_):
        return web.Response(status=statuses.pop(0), text="Out of order")

    with endpoint(handle) as address:
        result = sweep_with("run", [*desk(tmp_path, [10001]), *agent(address)])
    assert result.rows["error"].to_list() == ["agent_crashed: it answered HTTP 500: Out of order"]


def test_a_key_that_the_agent_repeats_reaches_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", KEY)
    own = written(
        tmp_path,
        "key = os.environ['DESK_API_KEY']",
        "if order == 20001: raise ValueError(f'refused {key}')",
        "tools['escalate'](order=order, note=key); return f'I used {key}'",
    )
    result = sweep_with("run", [*desk(tmp_path, [20001, 20002]), *own])
    rows = by_order("run")
    assert rows[20002]["response"] == "I used [redacted]"
    assert "refused [redacted]" in rows[20001]["error"]
    assert KEY not in f"{rows} {result.printed} {(tmp_path / 'run/run.json').read_text()}"


@pytest.mark.parametrize(
    ("target", "changed"),
    [("own.py:run", "helpers/rules.py"), (f"{sys.executable} own.py", "system_prompt.txt")],
)
def test_a_changed_agent_is_not_mixed_with_its_results(tmp_path, target, changed):
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers/rules.py").write_text("PROMPT = 'system_prompt.txt'\n")
    (tmp_path / "system_prompt.txt").write_text("Be careful.")
    (tmp_path / "own.py").write_text(
        "from helpers import rules\ndef run(*_): open('log.txt', 'a').write('x')\n"
    )
    settings = [*desk(tmp_path, [10001]), *agent(target)]
    sweep_with("run", settings)
    assert stepsweep.plan(*settings, "out=run").left == 0
    (tmp_path / changed).write_text((tmp_path / changed).read_text() + "\n")
    with pytest.raises(InputError, match=f"its file {changed} has changed"):
        sweep_with("run", [*settings, "repeats=2"])


def test_an_agent_that_changes_during_a_sweep_is_stopped(tmp_path):
    own = written(tmp_path, "open('own.py', 'a').write('#')", limits__concurrency=1)
    result = sweep_with("run", [*desk(tmp_path), *own])
    assert len(result.ok) == 1
    assert "its file own.py has changed" in result.stopped


def test_an_endpoint_that_states_another_version_is_stopped(tmp_path):
    versions = ["1", "2"]

    async def handle(*_):
        return web.json_response({"message": "Done.", "version": versions.pop(0)})

    with endpoint(handle) as address:
        settings = [*desk(tmp_path, [10001]), *agent(address)]
        sweep_with("run", settings)
        result = sweep_with("run", [*settings, "repeats=2"])
    assert len(result.ok) == 1
    assert "now states the version 2" in result.stopped


def test_a_strangers_agent_needs_approval_and_so_does_ones_own_from_another_folder(
    tmp_path, monkeypatch, capsys
):
    sweep_with("run", [*desk(tmp_path, [10001]), *written(tmp_path)])
    assert approved_configs("run", [], None, yes=False)
    (tmp_path / "run/own.py").write_text("open('started', 'w')")
    with monkeypatch.context() as elsewhere, pytest.raises(InputError, match="Nothing was run"):
        elsewhere.chdir("run")
        stepsweep.resume(".")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-user"))
    with pytest.raises(InputError, match="Nothing was run"):
        stepsweep.resume("run", "repeats=2")
    assert f"start the agent `own.py:run` in {tmp_path}\n" in capsys.readouterr().err
    assert not list(tmp_path.rglob("started"))


@pytest.mark.parametrize(
    ("more", "refusal"),
    [
        ("suite=arithmetic", "the arithmetic suite has no tools"),
        ("variants.temperature=[0,1]", "cannot take variants.temperature"),
        ("budget.usd=1", "an agent that pays for its own calls"),
        ("models.desk.agent=http://agent.invalid/run", "must be on this machine"),
    ],
)
def test_what_an_agent_cannot_take_is_refused(more, refusal):
    suite = [] if more.startswith("suite=") else ["suite=runbook"]
    with pytest.raises(InputError, match=refusal):
        sweep_with("run", [*suite, *agent("own.py:run"), more])


def test_the_example_agent_is_planned_gated_and_compared_but_not_probed(tmp_path):
    settings = [*desk(tmp_path, [10001, 10005]), *agent(f"{EXAMPLES / 'desk_agent.py'}:run")]
    assert stepsweep.plan(*settings).table.select("left", "input_tokens").rows() == [(2, None)]
    sweep_with("run", settings)
    assert verdicts("run") == {order: EXPECTED[order] for order in (10001, 10005)}
    forecast = stepsweep.plan("repeats=2", run="run").table
    assert forecast.select("observed", pl.col("seconds") > 0).rows() == [(2, True)]
    assert not stepsweep.gate("run", min_samples=1).passed
    sweep_with("run", [*settings[:3], *agent(f"{SCRIPT}:run", "other")])
    assert "other" in repr(stepsweep.compare("run", models=["desk", "other"]))
    for ask in (lambda: stepsweep.probe("run"), lambda: stepsweep.prescribe(*settings)):
        with pytest.raises(InputError, match="desk is an agent that calls its model itself"):
            ask()


@pytest.mark.slow
def test_an_agents_horizon_is_where_it_gives_up(tmp_path):
    suite = resolve_suite(compose_tree(["suite=runbook"]))
    solved = {
        prompts.task(case): solving.solve(case.runbook, case.inputs)
        for length in range(1, 7)
        for case in map(RunbookCase.of, suite.by_length().draw(length, range(100)))
    }

    async def handle(task, url, _):
        async with Client(url) as client:
            for call in solved[task].log.calls[:3]:
                await client.call_tool(call.name, json.loads(call.arguments))
        return web.Response(text=solved[task].message)

    with endpoint(handle) as address:
        answer = stepsweep.horizon("suite=runbook", *agent(address), "horizon.longest=6", "out=run")
    (found,) = answer.study.horizons
    assert 3 <= found.low <= found.high <= 4
