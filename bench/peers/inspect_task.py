"""The same prompts as an Inspect AI task. It runs in Inspect's own environment."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import pattern
from inspect_ai.solver import generate

prompts, concurrency, stream = sys.argv[1:]
(log,) = eval(
    Task(dataset=json_dataset(prompts), solver=generate(), scorer=pattern(r"<answer>(.*?)</answer>")),
    model="openai-api/sim/sim-a",
    model_args={"stream": stream == "1"},
    max_connections=int(concurrency),
    max_tokens=32_000,
    temperature=0,
    log_dir="out",
    display="none",
)
sys.exit(log.error.message if log.error else 0)
