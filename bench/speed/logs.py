"""Imports and reports on nested logs of 10,000 and 100,000 calls, each about a case of its own."""

import json
from pathlib import Path

from bench.measure import STEPSWEEP, measure

_WORKFLOW = """
name: fees
inputs:
  amount: {type: integer, min: 0, max: 1000000}
steps:
  - {name: base, instruction: Double the amount., value: amount * 2}
  - {name: total, instruction: Add 3., value: base + 3}
"""
_UNFIT_EVERY = 100


def _line(amount: int) -> str:
    asked = [{"role": "user", "content": f"Work out the fee for {json.dumps({'amount': amount})}"}]
    said = f"base = {2 * amount}\ntotal = {2 * amount + 3}\n<answer>{2 * amount + 3}</answer>"
    marks = {
        "trace_id": f"t-{amount}",
        "timestamp": 1_772_000_000 + 10 * amount,
        "release": f"1.{amount % 3}",
    }
    line = json.dumps(
        {"input": {"model": "m", "messages": asked}, "output": {"content": said}, "metadata": marks}
    )
    return line if (amount + 1) % _UNFIT_EVERY else line[:-20]


def run(scratch: Path) -> None:
    (scratch / "fees.yaml").write_text(_WORKFLOW)
    print(f"One line in {_UNFIT_EVERY} is cut short.")
    for calls in (10_000, 100_000):
        with (scratch / f"{calls}.jsonl").open("w") as log:
            log.writelines(f"{_line(amount)}\n" for amount in range(calls))
        commands = {
            "import": [f"{calls}.jsonl", "suite=custom", "suite.path=fees.yaml", "--allow-unfit"],
            "report": ["--tables"],
        }
        for name, rest in commands.items():
            usage = measure([STEPSWEEP, name, f"run-{calls}", *rest], scratch)
            print(
                f"{calls:7,} calls, {name}: {usage.cpu_s:5.1f} s of CPU, {usage.peak_mb:4,.0f} MB", flush=True
            )
