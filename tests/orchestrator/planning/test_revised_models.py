"""A run that release 0.1.0 began with its model files, against a scripted server that stood in for them."""

import shutil
from pathlib import Path

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from suites.errors import InputError
from tests.orchestrator.harness import stored_config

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


def test_a_resume_goes_on_as_it_began():
    for _ in range(2):
        plan = resumed()
        plan.record()
        assert [(each.stored, len(each.queue)) for each in plan.model_plans()] == [(1, 1)] * 3
        magistral, qwen, deepseek = (model.config for model in plan.config.models)
        assert magistral.system is None and "--reasoning-parser mistral" in magistral.serve.command
        assert "--reasoning-parser" not in qwen.serve.command
        assert deepseek.extra_body == {"reasoning": {"enabled": True}}


def test_the_same_command_is_refused_and_points_to_resume():
    with pytest.raises(InputError, match=r"models\.magistral_small\.system=null.*stepsweep resume"):
        plan_of()


def test_a_model_that_is_new_to_the_run_takes_its_file_as_it_is():
    (ministral,) = plan_of("models=[ministral3_14b_reasoning]").config.models
    assert ministral.config.system
