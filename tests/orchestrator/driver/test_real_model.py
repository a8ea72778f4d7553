"""The quickstart's own model and server, through the whole command."""

import pytest

import stepsweep as api
from tests.orchestrator.harness import finish, start

pytestmark = pytest.mark.model


def test_the_quickstart_serves_sweeps_and_scores_a_real_model(tmp_path):
    sweep = start("suite.samples=2", "suite.steps=[2,3]", "out=run", cwd=tmp_path)
    assert "smollm2_360m" in finish(sweep, patience_s=900)
    rows = api.open_run(tmp_path / "run").generations().collect()
    assert rows["status"].to_list() == ["ok"] * 8
    assert not rows["no_trace"].all()
    assert rows["output_tokens"].min() > 0
    assert '"revision": "' in (tmp_path / "run/run.json").read_text()
