"""A run that release 0.1.0 began with its model files, against a scripted server that stood in for them."""

import shutil
from pathlib import Path

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.demands import grid_notices
from orchestrator.planning.plan import Plan
from orchestrator.planning.resuming import stored_config
from orchestrator.store.folder import Folder
from suites.errors import InputError

RELEASED = Path(__file__).parents[2] / "store/runs/format-1/paper-models"
DEFAULT_OUT = "runs/paper-62a5f10b"
COMMAND = [
    "experiment=paper",
    "models=[magistral_small,qwen3_14b,deepseek_v3_2]",
    *("suite.inputs=[int_1_10]", "suite.operations=[add]", "suite.look_back=[1]", "suite.steps=[2]"),
    "suite.samples=2",
]


@pytest.fixture(autouse=True)
def released_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(RELEASED, DEFAULT_OUT)


def plan_of(*overrides):
    config = resolve(compose_tree([*COMMAND, *overrides]))
    return Plan(config, Folder.at(config.out))


def resumed():
    return Plan(stored_config(DEFAULT_OUT, ["suite.samples=2"], None), Folder.at(DEFAULT_OUT))


@pytest.mark.parametrize("order", [(plan_of, plan_of, resumed), (resumed, plan_of)])
def test_it_goes_on_as_it_began_by_resume_or_by_the_same_command(order):
    for continued in order:
        plan = continued()
        plan.record()
        assert [(each.stored, len(each.queue)) for each in plan.model_plans()] == [(1, 1)] * 3
        magistral, qwen, deepseek = (model.config for model in plan.config.models)
        assert magistral.system is None and "--reasoning-parser mistral" in magistral.serve.command
        assert "--reasoning-parser" not in qwen.serve.command
        assert deepseek.extra_body == {"reasoning": {"enabled": True}}


def test_the_user_is_told_and_tools_are_gained():
    plan = plan_of()
    (notice,) = grid_notices(plan, plan.config.models)
    assert "models.magistral_small.system" in notice
    assert "--tool-call-parser hermes" in plan.config.models[1].config.serve.command


def test_a_model_that_is_new_to_the_run_takes_its_file_as_it_is():
    _, ministral = plan_of("models=[magistral_small,ministral3_14b_reasoning]").config.models
    assert ministral.config.system


@pytest.mark.parametrize(
    "typed", ["models.magistral_small.system=Think.", "model_defaults.system=Think.", "decoding.top_p=0.5"]
)
def test_what_the_user_changes_is_still_refused(typed):
    with pytest.raises(InputError, match="would be mixed"):
        plan_of(typed, f"out={DEFAULT_OUT}")
