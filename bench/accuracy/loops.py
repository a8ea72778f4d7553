"""What `savers.stop_loops` saves on a real model, and whether any verdict changes.

Each reply is generated once, to its end, and then fed to the saver's own watch. Two live runs would also
differ wherever the server's batching changes a token.
"""

import os
from pathlib import Path

import stepsweep
from bench.measure import STEPSWEEP, measure
from orchestrator.runs.run import StoredRun
from orchestrator.store.items import items_of
from providers.messages import FINISH_LOOP
from suites.base import Generation
from suites.grading.looping import LoopWatch
from tests.providers.real_servers import ollama, snapshot

_CONTEXT, _PARALLEL = 8192, 4
_GRIDS = {
    "arithmetic": "suite.inputs=[float_1_10] suite.look_back=[3] suite.steps=[5,15,35] suite.samples=4 "
    "decoding.max_tokens=6000",
    "procbench": "suite=procbench suite.tasks=[sort,rotate,encode,copy] suite.steps=[2,6] suite.samples=1 "
    "decoding.max_tokens=4000",
}


def run(scratch: Path) -> None:
    os.environ.update(OLLAMA_CONTEXT_LENGTH=str(_CONTEXT), OLLAMA_NUM_PARALLEL=str(_PARALLEL))
    with ollama(scratch) as (url, model):
        keys = [f"base_url={url}", f"model={model}", f"limits.concurrency={_PARALLEL}"]
        served = ["models=[endpoint]", *(f"models.endpoint.{key}" for key in keys)]
        for name, grid in _GRIDS.items():
            print(name, flush=True)
            measure([STEPSWEEP, *served, *grid.split(), "report=false", f"out={name}"], scratch)
            _replay(scratch / name)


def _replay(out: Path) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(snapshot())
    rows, stored = stepsweep.open_run(out).generations().collect(), StoredRun.open(out)
    items = dict(zip(stored.items()["item_key"], items_of(stored.items().to_arrow()), strict=True))
    verdicts = (stored.suite.measures.headline, "outcome", "first_error_step")
    before = after = stopped = changed = 0
    for row in rows.iter_rows(named=True):
        tokens = len(tokenizer.encode(row["response"]))
        kept = _up_to_the_stop(row["response"])
        left = tokens if kept is None else len(tokenizer.encode(kept))
        before, after = before + tokens, after + left
        if kept is not None:
            scores = stored.suite.grade(items[row["item_key"]], Generation(kept, None, FINISH_LOOP, None))
            stopped += 1
            changed += any(scores[name] != row[name] for name in verdicts)
        print(f"{tokens:6,} tokens, {left:6,} with the saver; {row['outcome']}; {row['response'][-60:]!r}")
    capped = (rows["finish_reason"] == "length").sum()
    print(f"{len(rows)} generations: {capped} reached the cap, and the saver stops {stopped}")
    print(f"{before:,} output tokens become {after:,}: {1 - after / before:.1%} saved")
    print(f"{changed} change in any of {', '.join(verdicts)}", flush=True)


def _up_to_the_stop(text: str) -> str | None:
    watch = LoopWatch()
    return next((text[:end] for end, character in enumerate(text, 1) if watch(character)), None)
