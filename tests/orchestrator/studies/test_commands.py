"""horizon, probe and prescribe as commands, against the simulator."""

import json
from math import log
from pathlib import Path
from urllib.request import urlopen

import pytest

import stepsweep
from orchestrator.cli import main
from tests.orchestrator.harness import kill, start, wait_until
from tests.orchestrator.harness import models as at_server
from tests.orchestrator.harness import stepsweep as command
from tests.orchestrator.sweeping import simulating

EXAMPLES = Path(__file__).parents[3] / "examples"


def simulated(**faults_by_model):
    served = "serve:{command:'{stepsweep} simulate --host {host} --port {port}'}"
    lines = ["models=[sim_01]", "~models.sim_01", "report=false"]
    for name, faults in faults_by_model.items():
        behaviour = f"extra_body:{{simulate:{{faults:{{{faults}}}}}}}"
        lines.append(f"+models.{name}={{model:sim-{name},{served},{behaviour}}}")
    return lines


def answered(*arguments, cwd):
    output = command(*arguments, "--json", cwd=cwd)
    return {entry["model"]: entry for entry in json.loads(output[output.index("[\n") :])}, output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["horizon", "suite.variant=paper"], "forgive errors"),
        (["horizon", "horizon.score=outcome"], "horizon.score cannot be outcome"),
        (["prescribe", "suite=manual"], "cannot be taken step by step"),
        (["prescribe", "prescribe.steps=20000"], "lengths 1 to 10,000"),
        (
            ["prescribe", "+models.sim_01.extra_body.temperature=0"],
            "every vote of stepwise would be the same",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(arguments, message, tmp_path, capsys):
    assert main([*arguments, "models=[sim_01]", f"out={tmp_path}/run"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_horizon_through_a_kill_and_then_probe(tmp_path):
    models = simulated(steady="error_rate:0.03", capped="error_rate:0", hard="fixed_error_rate:0.05")
    models += ["models.capped.decoding.max_tokens=300", "horizon.precision=1.25"]
    process = start("horizon", *models, "out=run", cwd=tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("run/items/*"))) > 3, process)
    kill(process)
    assert "The output cap, not the model, was the limit" in command("resume", "run", cwd=tmp_path)
    found, output = answered("horizon", *models, "out=run", cwd=tmp_path)
    assert "0 generations to make" in output
    assert found["sim-steady"]["low"] < log(0.5) / log(0.97) < found["sim-steady"]["high"]
    assert [found[f"sim-{name}"]["limit"] for name in ("steady", "capped")] == ["model", "output cap"]

    found, _ = answered("probe", "run", "probe.draws=2", cwd=tmp_path)
    causes = {name: entry["cause"] for name, entry in found.items()}
    assert causes == {"sim-steady": "chance", "sim-capped": "unclear", "sim-hard": "hard_step"}
    output = command("resume", "run/probe", cwd=tmp_path)
    assert "the step itself is too hard" in output and "sim-capped (simulated) has no step with" in output
    output = command("probe", "run", "probe.steps=3", "probe.draws=1", "out=few", cwd=tmp_path)
    assert "answered" not in output and "More steps may settle it. Raise probe.steps." in output
    assert output.index("3 steps to probe, and naming a cause takes 10") < output.index("generations to make")


@pytest.mark.slow
def test_prescribe_for_an_example_workflow(tmp_path):
    models = simulated(slips="error_rate:0.05", stuck="fixed_error_rate:0.5,fixed_error_at:vat")
    workflow = ["suite=custom", f"suite.path={EXAMPLES}/workflows/invoice.yaml", "prescribe.target=0.9"]
    found, output = answered("prescribe", *models, *workflow, "out=run", cwd=tmp_path)
    slips, stuck = found["sim-slips"], found["sim-stuck"]
    assert (
        slips["reachable"] and slips["measured"]["low"] >= 0.9 > slips["trace"]["right"] / slips["trace"]["n"]
    )
    assert "Confirming that takes" in output and "calls answered" in output and not slips["plain_is_enough"]
    assert (stuck["reachable"], stuck["overrides"], list(stuck["repeating_errors"])) == (False, [], ["vat"])
    rows = stepsweep.open_run(tmp_path / "run").scores().filter(model="sim-slips")
    piloted = rows["strategy"].str.starts_with("pilot")
    assert set(rows.filter(piloted)["item_key"]).isdisjoint(rows.filter(~piloted)["item_key"])


@pytest.mark.slow
def test_a_confirmation_that_would_fail_is_not_bought_and_its_pilot_serves_a_lower_target(tmp_path):
    asked = ["prescribe", *simulated(a="fixed_error_rate:0.01"), "prescribe.steps=12", "out=run"]
    asked.append("prescribe.largest_chunk=1")
    output = command(*asked, "prescribe.target=0.8", cwd=tmp_path)
    assert "too close to call" in output and f"add: prescribe.target=0.6 out={tmp_path}/run" in output
    pilot = stepsweep.open_run(tmp_path / "run").scores()
    assert set(pilot["strategy"]) == {"pilot@chunk_steps=1", "trace"}
    pilot = pilot.filter(strategy="pilot@chunk_steps=1")

    found, _ = answered(*asked, "prescribe.target=0.6", cwd=tmp_path)
    rows = stepsweep.open_run(tmp_path / "run").scores()
    assert found["sim-a"]["reachable"] and len(rows.filter(strategy="pilot@chunk_steps=1")) == len(pilot)
    assert found["sim-a"]["plain_is_enough"]
    assert "prescribe.target=0.6" in command(*asked, "prescribe.target=0.7", cwd=tmp_path, expect=2)


@pytest.mark.slow
def test_confirmations_that_can_no_longer_pass_are_given_up_and_all_reported(tmp_path):
    with simulating() as server:
        asked = ["prescribe", *at_server(server, "sim-m"), "prescribe.steps=2", "prescribe.target=0.5"]
        asked += ["report=false", "out=run"]
        assert "The pilot saw no error" in command(*asked, "prescribe.confirm=false", cwd=tmp_path)
        worse = json.dumps({"faults": {"fixed_error_rate": 1}}).encode()
        urlopen(f"{server.url.removesuffix('/v1')}/sim/behaviour", worse).close()
        found, output = answered(*asked, cwd=tmp_path)
    entry = found["sim-m"]
    assert (entry["reachable"], entry["overrides"]) == (False, []) and "only 0 of 16 items" in output
    attempts = [(each["predicted"]["votes"], each["measured"]["n"]) for each in entry["failed_confirmations"]]
    assert attempts == [(1, 16), (2, 16), (3, 16)]


@pytest.mark.slow
def test_ten_thousand_steps_without_an_error_through_a_kill(tmp_path):
    models = simulated(slips="error_rate:0.01")
    asked = ["prescribe.steps=10000", "prescribe.target=0.99", "prescribe.confirm=false"]
    found, _ = answered("prescribe", *models, *asked, "out=pilot", cwd=tmp_path)
    item = [
        "suite.variant=strict",
        "suite.look_back=[3]",
        "suite.steps=[10000]",
        "suite.samples=1",
        "out=run",
    ]
    process = start(*models, *item, *found["sim-slips"]["overrides"], cwd=tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("run/calls/*.parquet"))) > 1, process)
    kill(process)
    assert stepsweep.open_run(tmp_path / "run").status()["done"] == 0
    command("resume", "run", cwd=tmp_path)
    (row,) = stepsweep.open_run(tmp_path / "run").generations().collect().to_dicts()
    assert (row["steps"], row["steps_correct"], row["first_correct"]) == (10_000, True, True)
    assert any(set(ranks) != {0} for ranks in json.loads(row["notes"])["votes"])
