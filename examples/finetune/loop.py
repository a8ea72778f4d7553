"""Exports worked replies, fine-tunes a small model on them, and measures each checkpoint's horizon.

python examples/finetune/loop.py --bf16

It needs the `local` and `trl` extras. Run again, it keeps the checkpoints and goes on measuring.
"""

import argparse
import json
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import TrainerCallback
from trl import SFTConfig, SFTTrainer

# Sums and differences of small whole numbers, which so little training can still improve.
SUITE = [
    "suite=arithmetic",
    "suite.variant=strict",
    "suite.inputs=[int_1_20]",
    "suite.operations=[subtract]",
    "suite.look_back=[1]",
]
SEARCH = ["horizon.precision=2", "horizon.longest=20", "decoding.max_tokens=640"]
REPLIES_A_STEP = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=160, help="updates of the weights")
    parser.add_argument("--bf16", action="store_true", help="faster, on a CPU that has it")
    parser.add_argument("--out", type=Path, default=Path("runs/finetune"))
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="for stepsweep horizon")
    args = parser.parse_args()
    out: Path = args.out
    out.mkdir(parents=True, exist_ok=True)

    if not (out / f"ckpt/step-{args.steps}").exists():
        # Over half of these are left out, since they repeat an evaluation item or each other.
        size = ["suite.steps=[1,2,3,4,5,6]", f"suite.samples={args.steps}"]
        stepsweep(out, "datasets", "data", "--training", "worked", *SUITE, *size)
        train(args.model, args.steps, args.bf16, out)

    models = "models=[llamacpp/./ckpt/step-*]"
    stepsweep(out, "horizon", models, *SUITE, *SEARCH, *args.overrides, "out=horizons")
    stepsweep(out, "compare", "horizons", "--models", "./ckpt/step-0", f"./ckpt/step-{args.steps}")

    stepsweep(out, "export", "horizons", "measured.jsonl")
    trained_on = {row["prompt"][-1]["content"] for row in read(out / "data/worked.jsonl")}
    measured = {row["prompt"] for row in read(out / "measured.jsonl")}
    print(f"{len(measured & trained_on)} of the {len(measured)} measured items were in the training data.")


def train(model: str, steps: int, bf16: bool, out: Path) -> None:
    """Trains on the CPU, and keeps the model at the start and after 1/8, 1/4, 1/2 and all of the steps."""
    config = SFTConfig(
        str(out / "trainer"),
        max_steps=steps,
        # One reply at a time, so that none is padded.
        per_device_train_batch_size=1,
        gradient_accumulation_steps=REPLIES_A_STEP,
        learning_rate=2e-4,
        warmup_steps=steps // 16,
        use_cpu=True,
        bf16=bf16,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = SFTTrainer(model, config, train_dataset=Dataset.from_list(read(out / "data/worked.jsonl")))

    class Keep(TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            if (step := trainer.state.global_step) in (steps // 8, steps // 4, steps // 2, steps):
                trainer.save_model(str(out / f"ckpt/step-{step}"))

    trainer.add_callback(Keep())
    trainer.save_model(str(out / "ckpt/step-0"))
    started = time.process_time()
    trainer.train()
    print(f"Training took {(time.process_time() - started) / 60:.1f} minutes of CPU time.")


def stepsweep(folder: Path, *words: str) -> None:
    print("$", shlex.join(["stepsweep", *words]), flush=True)
    subprocess.run([sys.executable, "-m", "stepsweep", *words], cwd=folder, check=True)


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


if __name__ == "__main__":
    main()
