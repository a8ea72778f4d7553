"""Each export, loaded from its file into TRL's own trainers, and the GRPO example."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.cli import main
from orchestrator.servers import llamacpp
from tests.orchestrator.training.test_first_errors import SUITES, swept
from tests.orchestrator.training.test_worked import EXAMPLES

pytestmark = pytest.mark.trl
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ONE_STEP = {
    "max_steps": 1,
    "per_device_train_batch_size": 2,
    "max_length": None,
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "report_to": "none",
    "logging_steps": 1,
}


@pytest.fixture(autouse=True)
def no_telemetry(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("DO_NOT_TRACK", "1")


def exported(kind, name, folder):
    """The rows as `datasets` loads them, which must be those of the file."""
    from datasets import load_dataset

    source = SUITES[name]
    if kind != "worked":
        source = ["--run", swept(folder / "run", [*source, "suite.split=train"]).path]
    assert main(["datasets", str(folder), "--training", kind, *source]) == 0
    file = folder / f"{kind}.jsonl"
    data = load_dataset("json", data_files=str(file), split="train", cache_dir=str(folder / "cache"))
    assert list(data) == [json.loads(line) for line in file.read_text().splitlines()]
    return data


def trained(trainer_type, config, data):
    """A trainer that has taken a step, with SmolLM2's tokenizer and a tiny model of its kind."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    # SmolLM2's own template shows no tools.
    tokenizer.chat_template = Path(llamacpp.__file__).with_name("smollm2.jinja").read_text()
    sizes = {"hidden_size": 18, "head_dim": 2, "intermediate_size": 18, "num_hidden_layers": 1}
    folder = Path(config.output_dir, "model")
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(MODEL, **sizes)).save_pretrained(folder)
    trainer = trainer_type(str(folder), args=config, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    assert trainer.state.log_history[0]["grad_norm"] > 0
    return trainer


@pytest.mark.parametrize("name", SUITES)
def test_worked_replies_train_an_sft_trainer(name, tmp_path):
    from trl import SFTConfig, SFTTrainer

    data = exported("worked", name, tmp_path)
    trainer = trained(SFTTrainer, SFTConfig(str(tmp_path), **ONE_STEP), data)
    tokens, decode = trainer.train_dataset[0], trainer.processing_class.decode
    learnt = decode([each for each in tokens["labels"] if each >= 0])
    assert data[0]["completion"][-1]["content"] in learnt and data[0]["prompt"][-1]["content"] not in learnt
    assert ("<tools>" in decode(tokens["input_ids"])) == ("<tool_call>" in learnt) == (name == "runbook")


@pytest.mark.parametrize("name", SUITES)
def test_pairs_train_a_dpo_trainer(name, tmp_path):
    from trl import DPOConfig, DPOTrainer

    trainer = trained(DPOTrainer, DPOConfig(str(tmp_path), **ONE_STEP), exported("pairs", name, tmp_path))
    assert all(row["chosen_ids"] != row["rejected_ids"] for row in trainer.train_dataset)


def test_labels_have_the_columns_of_stepwise_supervision(tmp_path):
    """TRL describes this format, and no longer has a trainer for it."""
    from datasets import List, Value

    features = exported("labels", "arithmetic", tmp_path).features
    columns = [features[name] for name in ("prompt", "completions", "labels")]
    assert columns == [Value("string"), List(Value("string")), List(Value("bool"))]


def test_the_grpo_example_takes_steps_on_a_real_model(tmp_path):
    script = [sys.executable, EXAMPLES / "grpo/train.py", "--steps", "3", "--out", tmp_path]
    subprocess.run(script, check=True)
    steps = json.loads((tmp_path / "trainer_state.json").read_text())["log_history"][:-1]
    assert len(steps) == 3 and any(step["reward_std"] > 0 and step["grad_norm"] > 0 for step in steps)
