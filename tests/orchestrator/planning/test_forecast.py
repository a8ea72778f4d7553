"""`stepsweep.plan`, and the advice and warnings that it gives."""

import asyncio
import re
from pathlib import Path

import pytest

import stepsweep
from tests.orchestrator.studies.asking import SMALL, model_for

EXAMPLES = Path(__file__).parents[3] / "examples"
CLAIMS = ("suite=custom", f"suite.path={EXAMPLES}/claims/claims.yaml")
INVOICE = ("suite=custom", f"suite.path={EXAMPLES}/workflows/invoice.yaml")


def test_it_works_inside_an_event_loop_and_shows_a_label_as_text(tmp_path):
    priced = ["models=[sim_01]", "+models.sim_01.price={input:1,output:2}", "models.sim_01.label='sim-<b>'"]

    async def cell():
        return stepsweep.plan(*priced, *SMALL, "suite.steps=[5]", "suite.samples=7", f"out={tmp_path}")

    forecast = asyncio.run(cell())
    (row,) = forecast.table.to_dicts()
    assert (forecast.left, row["stored"], row["observed"]) == (7, 0, 0) and 0 < row["usd"] < row["most_usd"]
    assert "sim-&lt;b&gt;" in forecast._repr_html_() and "<b>" not in forecast._repr_html_()
    assert not list(tmp_path.iterdir())


def test_a_sweep_inside_an_event_loop_warns_of_too_low_a_cap(tmp_path, capsys):
    with model_for(*SMALL) as server:

        async def cell():
            grid = ["suite.steps=[50]", "suite.samples=1", "decoding.max_tokens=20"]
            stepsweep.sweep(*server.overrides, *grid, f"out={tmp_path}")

        asyncio.run(cell())
    assert "likely to be cut off" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("suite", [CLAIMS, INVOICE])
@pytest.mark.slow
def test_the_trial_that_it_advises_is_small_and_the_full_grid_reuses_it(suite, tmp_path):
    with model_for(*suite) as server:
        asked = [*server.overrides, f"out={tmp_path}"]
        full = stepsweep.plan(*asked)
        trial = re.search(r"Sweep (\S+) first", " ".join(full.notes))[1]
        rows = stepsweep.sweep(*asked, trial).scores()
    assert len(server.requests) == len(rows) == rows["steps"].n_unique() < full.left / 5
    assert stepsweep.plan(*asked).left == full.left - len(rows)


@pytest.mark.parametrize(
    ("suite", "strategy", "files"),
    [
        (CLAIMS, "stepwise", ["system.txt", "prompt.txt"]),
        (CLAIMS, "answer_only", ["system.txt", "prompt.txt"]),
        (CLAIMS, "trace", []),
        (INVOICE, "stepwise", []),
    ],
)
def test_it_warns_where_a_strategy_and_the_workflows_own_prompts_disagree(suite, strategy, files, tmp_path):
    notes = stepsweep.plan("models=[sim_01]", *suite, f"strategies=[{strategy}]", f"out={tmp_path}").notes
    assert sorted(re.findall(r"\w+\.txt", " ".join(notes))) == sorted(files)
