"""Trains a model to follow steps, with TRL's GRPO and stepsweep's reward.

python examples/grpo/train.py --steps 3
"""

import argparse
from typing import Any

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import stepsweep

MAX_TOKENS = 96


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=3, help="updates of the weights")
    parser.add_argument("--out", default="runs/grpo")
    args = parser.parse_args()

    suite = stepsweep.load_suite(
        "arithmetic", variant="strict", inputs="int_1_50", look_back=1, steps=[1, 2], samples=50
    )
    # None of these is among the items that the same settings evaluate on, or among the paper's.
    items = suite.training_items()
    rows = [{"prompt": suite.messages(item), "place": place} for place, item in enumerate(items)]

    def steps_followed(
        completions: list[Any], completion_ids: list[list[int]], place: list[int], **_: Any
    ) -> list[float]:
        replies = (
            stepsweep.Generation(chat[-1]["content"], None, "length" if len(ids) >= MAX_TOKENS else "stop")
            for chat, ids in zip(completions, completion_ids, strict=True)
        )
        return [suite.reward(items[at], reply) for at, reply in zip(place, replies, strict=True)]

    config = GRPOConfig(
        args.out,
        max_steps=args.steps,
        per_device_train_batch_size=8,
        num_generations=8,
        max_completion_length=MAX_TOKENS,
        temperature=0.7,
        learning_rate=1e-5,
        bf16=False,  # so that it also runs on a CPU
        logging_steps=1,
        report_to="none",
    )
    trainer = GRPOTrainer(args.model, steps_followed, config, Dataset.from_list(rows))
    trainer.train()
    trainer.save_model()
    trainer.save_state()


if __name__ == "__main__":
    main()
