"""What `savers.stop_loops` saves on the quickstart's real model, and whether any verdict changes."""

from pathlib import Path

import polars as pl

import stepsweep
from bench.measure import STEPSWEEP, measure

_CAP = 4000
_SWEEP = [
    "suite.steps=[5]",
    "suite.samples=3",
    # The paper's protocol: no chat template, which is where small models loop most.
    "models.smollm2_360m.provider=openai_completions",
    "models.smollm2_360m.stream=true",
    f"models.smollm2_360m.decoding.max_tokens={_CAP}",
    "report=false",
]
_VERDICTS = ("paper_first_correct", "first_correct", "final_correct", "first_error_step", "outcome")


def run(scratch: Path) -> None:
    from transformers import AutoTokenizer

    whole, stopped = (_generations(scratch, stop) for stop in (False, True))
    # A stopped stream reports no usage, so both sides are counted with the model's tokenizer.
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-360M-Instruct", local_files_only=True)
    before, after = ([len(tokenizer.encode(text)) for text in rows["response"]] for rows in (whole, stopped))
    for row, all_of_it, kept in zip(whole.iter_rows(named=True), before, after, strict=True):
        ending = row["response"][-50:]
        print(f"{all_of_it:6,} tokens, {kept:6,} with the saver; {row['outcome']}, ending {ending!r}")
    capped, cut = (whole["finish_reason"] == "length").sum(), (stopped["finish_reason"] == "loop").sum()
    print(f"{len(whole)} generations: {capped} reached the cap of {_CAP:,}, and the saver stopped {cut}")
    print(f"{sum(before):,} output tokens became {sum(after):,}: {1 - sum(after) / sum(before):.1%} saved")
    for name in _VERDICTS:
        print(f"{name}: {whole[name].ne_missing(stopped[name]).sum()} changed")


def _generations(scratch: Path, stop: bool) -> pl.DataFrame:
    out = scratch / f"stop-{stop}"
    measure([STEPSWEEP, *_SWEEP, f"savers.stop_loops={stop}", f"out={out}"], scratch, {"HF_HUB_OFFLINE": "1"})
    return stepsweep.open_run(out).generations().collect().sort("generation_id")
