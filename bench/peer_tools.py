"""The tools that stepsweep is set beside: each in its own environment, with look-ups and telemetry off."""

import json
import subprocess
import sys
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
_TOOLS = Path(__file__).parents[1] / ".tools"
_PACKAGES = {"lm-eval": ["lm-eval[api]==0.4.13"], "inspect": ["inspect-ai==0.3.298", "openai"]}
CONCURRENCY, MAX_TOKENS = 64, 32_000


def install_peers() -> None:
    for name, packages in _PACKAGES.items():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", _TOOLS / name], check=True)
        install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode"]
        subprocess.run([*install, "--python", _TOOLS / name / "bin/python", *packages], check=True)


def quiet_environment(home: Path, url: str) -> dict[str, str]:
    offline = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK")
    keys = {"OPENAI_API_KEY": "unused", "SIM_API_KEY": "unused", "SIM_BASE_URL": url}
    return dict.fromkeys(offline, "1") | keys | {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}


def bare_loop(prompts: Path, url: str, stream: bool) -> list[object]:
    return [sys.executable, PEERS / "bare_loop.py", prompts, url, CONCURRENCY, int(stream)]


def bare_conversation(openings: Path, url: str) -> list[object]:
    return [sys.executable, PEERS / "bare_conversation.py", openings, url, CONCURRENCY]


def lm_eval(prompts: Path, url: str, cache: bool) -> list[object]:
    task = {
        "task": "steps",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(prompts)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "input",
        "doc_to_target": "target",
        "generation_kwargs": {"until": [], "max_gen_toks": MAX_TOKENS, "temperature": 0, "do_sample": False},
        "filter_list": [
            {
                "name": "tag",
                "filter": [
                    {"function": "regex", "regex_pattern": "<answer>(.*?)</answer>"},
                    {"function": "take_first"},
                ],
            }
        ],
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
    (prompts.parent / "steps.yaml").write_text(json.dumps(task))
    model = f"model=sim-a,base_url={url}/chat/completions,num_concurrent={CONCURRENCY},tokenizer_backend=None"
    command: list[object] = [
        _TOOLS / "lm-eval/bin/lm_eval",
        "--model",
        "local-chat-completions",
        "--model_args",
        model,
    ]
    command += ["--include_path", prompts.parent, "--tasks", "steps", "--apply_chat_template"]
    return [*command, "--log_samples", "--output_path", "out", *["--use_cache", "out/cache"] * cache]


def inspect_ai(prompts: Path, stream: bool) -> list[object]:
    return [_TOOLS / "inspect/bin/python", PEERS / "inspect_task.py", prompts, CONCURRENCY, int(stream)]
