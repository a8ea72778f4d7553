"""`carry_out` sends what `prescribe` confirmed, through the caller's own functions."""

import asyncio
import json
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import openai
import pytest
from aiohttp import web

import stepsweep
from analysis.answers import Advice, Measured, PilotFindings, Study
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from orchestrator.runs.answering import prescribe_question
from orchestrator.runs.run import StoredRun
from orchestrator.runs.study import save_study
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.runbook.case import RunbookCase
from tests.orchestrator import sweeping
from tests.orchestrator.harness import models, serving

REFUND = Path(__file__).parents[2] / "examples/runbooks/refund.yaml"
WORKFLOW = """
name: fees
inputs:
  amount: {type: integer, min: 0, max: 500}
steps:
  - {name: base, instruction: Double the amount., value: amount * 2}
  - {name: share, instruction: Divide 1000 by base., value: "round(1000 / base, 2)"}
  - {name: band, instruction: Say if base is high., value: '"high" if base > 100 else "low"'}
answer: [share, band]
cases: [{amount: 10}, {amount: 80}]
"""
VOTE = "stepwise@chunk_steps=1,votes=2"


def confirmed(folder, suite, strategy):
    """Sweeps a strategy and stores it as confirmed, which spares the tests a pilot. Gives the bodies sent."""
    loaded, bodies = resolve_suite(compose_tree(suite)), []

    @web.middleware
    async def record(request, handler):
        with suppress(ValueError):
            bodies.append(await request.json())
        return await handler(request)

    app = make_app(loaded.simulate, Behaviour())
    app.middlewares.append(record)
    with serving(app) as url:
        model = models(SimpleNamespace(url=url), "sim-m", decoding__seed=5, system="Careful")
        settings = [f"strategies=[{strategy.partition('@')[0]}]", "stepwise.temperature=0.9"]
        sweeping.sweep_with(folder, [*suite, *model, *settings])
    run = StoredRun.open(folder)
    run.manifest.strategies = dict.fromkeys([strategy], *run.manifest.strategies.values())
    run.manifest.identity["command"] = "prescribe"
    run.manifest.save(run.folder)
    advice = Advice(
        "sim-m", "confirmed", "usd", PilotFindings(), measured=Measured(strategy, 40, 40, 0.91, 1)
    )
    asked = prescribe_question(run.suite, run.manifest.config, max(each.steps for each in loaded.items()))
    save_study(run, Study("prescribe", prescribed_for=asked, advice=(advice,)))
    return loaded, bodies


def as_counts(bodies):
    return Counter(json.dumps(each, sort_keys=True) for each in bodies)


@pytest.fixture(scope="module", params=[VOTE, "trace"])
def fees(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fees")
    (folder / "fees.yaml").write_text(WORKFLOW)
    (folder / "system.txt").write_text("You work out fees.")
    suite = ["suite=custom", f"suite.path={folder}/fees.yaml", f"prompt.system={folder}/system.txt"]
    loaded, bodies = confirmed(folder / "run", suite, request.param)
    return SimpleNamespace(run=folder / "run", suite=loaded, bodies=bodies, is_vote=request.param == VOTE)


def test_it_sends_the_very_requests_of_the_sweep(fees):
    sent = []

    async def both(url):
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:

            async def call(request):
                sent.append(request)
                return await client.chat.completions.create(**request)

            return [await stepsweep.carry_out(fees.run, {"amount": each}, call) for each in (10, 80)]

    with serving(make_app(fees.suite.simulate, Behaviour())) as url:
        low, high = asyncio.run(both(url))
    assert low.answer == {"share": 50, "band": "low"} and high.answer == {
        "share": Decimal("6.25"),
        "band": "high",
    }
    assert low and high and low.calls == (6 if fees.is_vote else 1)
    assert as_counts(sent) == as_counts(fees.bodies)


def carried(run, reply, inputs=None, **options):
    async def call(request):
        return reply(request)

    return asyncio.run(stepsweep.carry_out(run, inputs or {"amount": 7}, call, **options))


def test_it_needs_no_reference_and_gives_what_the_model_said(fees):
    """No reference exists for 0, since it would divide by it."""
    steps = iter(["base = 0"] * 2 + ["share = 1"] * 2 + ['band = "odd"\nFINISHED'] * 2)
    reply = (lambda _: next(steps)) if fees.is_vote else (lambda _: '{"share": 1, "band": "odd"}')
    assert carried(fees.run, reply, {"amount": 0}).answer == {"share": 1, "band": "odd"}


def test_a_split_vote_or_an_unreadable_reply_gives_no_answer(fees):
    numbers = count()
    split = carried(fees.run, lambda _: f"base = {next(numbers) % 2}")
    expected = ("undecided", (1,)) if fees.is_vote else ("no_answer", ())
    assert not split and split.answer is None and (split.stopped, split.undecided) == expected
    cut = carried(fees.run, lambda _: stepsweep.Reply('{"share": 1, "band": "low"}', finish_reason="length"))
    assert not cut and cut.answer is None


def test_it_refuses_what_was_not_confirmed(fees, tmp_path):
    (tmp_path / "moved.yaml").write_text(WORKFLOW.replace("Double", "Treble"))
    for options, message in [
        ({"path": tmp_path / "moved.yaml"}, "has changed"),
        ({"model": "other"}, "passed: sim-m"),
        ({"inputs": {"amount": 501}}, "above its max"),
        ({"inputs": {"amuont": 5}}, "amuont"),
    ]:
        with pytest.raises(stepsweep.InputError, match=message):
            carried(fees.run, str, **options)
    with pytest.raises(ZeroDivisionError):
        carried(fees.run, lambda _: 1 / 0)


@pytest.mark.parametrize("fees", [VOTE], indirect=True)
def test_two_files_of_the_run_are_enough_and_neither_ray_nor_hydra_is_loaded(fees, tmp_path):
    for name in ("run.json", "study.json"):
        shutil.copy(fees.run / name, tmp_path)
    program = f"""
import asyncio, sys, stepsweep
async def call(request): return "No."
print(asyncio.run(stepsweep.carry_out({str(tmp_path)!r}, {{"amount": 3}}, call)).stopped)
print({{"ray", "hydra", "omegaconf"}} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert done.stdout.split() == ["unreadable", "set()"], done.stderr


def test_a_runbooks_calls_are_voted_on_and_then_made_once_by_the_teams_tools(tmp_path):
    keys = ["suite=runbook", f"suite.path={REFUND}", "suite.samples=1", "suite.edge_cases=false"]
    suite, bodies = confirmed(tmp_path, keys, VOTE)
    item = max(suite.items(), key=lambda each: each.steps)
    case, sent = RunbookCase.of(item), []
    world = case.start()

    async def tools(name, arguments):
        return world.call(name, json.dumps(arguments)).result

    async def once(url):
        async with aiohttp.ClientSession() as session:

            async def call(request):
                sent.append(request)
                return await (await session.post(f"{url}/chat/completions", json=request)).json()

            return await stepsweep.carry_out(tmp_path, case.shown, call, tools=tools)

    with serving(make_app(suite.simulate, Behaviour())) as url:
        result = asyncio.run(once(url))
    assert result and result.answer["status"] == "done" and result.calls == 2 * (len(world.calls) + 1)
    assert case.verdict(stepsweep.Generation(result.response, notes=world.log().notes())).correct
    assert as_counts(sent[:2]) <= as_counts(bodies)
    with pytest.raises(stepsweep.InputError, match="tools="):
        carried(tmp_path, str, case.shown)


@pytest.mark.parametrize("freight", [12.5, "12.500", Decimal("12.50")])
def test_a_given_number_is_written_with_the_decimals_that_the_sweep_showed(tmp_path, freight):
    path = tmp_path / "fees.yaml"
    path.write_text(WORKFLOW.replace("type: integer,", "type: number, decimals: 2,"))
    suite = resolve_suite(compose_tree(["suite=custom", f"suite.path={path}"]))
    assert "12.50\n" in suite.prompt_fields(suite.live_item({"amount": freight}, 3))["inputs"] + "\n"
