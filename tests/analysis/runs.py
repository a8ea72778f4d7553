"""Made-up runs whose true rates are known."""

from dataclasses import replace

import numpy as np
import polars as pl

from analysis.results import Detail, Results
from suites.base import StepView
from suites.measures import Column, Measures, Published, Subset

MEASURES = Measures(
    axes={"look_back": Column(int, "look-back"), "soundness": Column(str, "soundness")},
    scores={
        "correct": Column(bool, "accuracy"),
        "prefix": Column(float, "prefix accuracy"),
        "traced": Column(int, "steps checked"),
        "execution": Column(str, "execution"),
        "position": Column(float, "answer position"),
        "looping": Column(bool, "looping"),
        "answer": Column(str, "answer"),
        "outcome": Column(str, "outcome"),
        "first_error_step": Column(int, "first wrong step"),
        "first_error_type": Column(str, "first error type"),
    },
    headline="correct",
    outcomes=("correct", "under_executed", "step_error"),
    summary=("prefix", "traced", "execution"),
    flags=("looping",),
    breakdowns=("look_back",),
    mixes=("outcome", "execution"),
    traced="traced",
    position="position",
    answer="answer",
    subset=Subset("accuracy on sound items", "soundness", "sound", "correct"),
    published=Published("A. Paper", {5: 0.61, 95: 0.20}),
)
FIFTEEN = {f"sim-a-model-with-a-long-name-{index}": 0.002 * (index + 1) for index in range(15)}
HOSTILE = '=1+1 <img src=x onerror="window.ran=1"> [bold]$\\frac{$ \x1b[31m|_%'


def detail(generation_id):
    steps = [StepView("S3 = S1 + S2", "5", "5", "ok"), StepView("S4 = S2 * S3", "5", "6", "wrong")]
    steps.append(StepView("S5 = S4 / S3", "1.0", None, "missing"))
    return Detail("Follow the steps.", f"Reply {generation_id}\n<script>window.ran=1</script>", None, steps)


def make_run(slips=None, lengths=(5, 15, 25), samples=50, strategies=None, repeats=1, seed=0, datasets=2):
    """Each model slips at each step with its own chance, which a strategy multiplies."""
    rng = np.random.default_rng(seed)
    items = (
        pl.DataFrame({"look_back": range(1, datasets + 1)})
        .join(pl.DataFrame({"steps": list(lengths)}), how="cross")
        .join(pl.DataFrame({"sample": range(samples)}), how="cross")
        .with_columns(dataset=pl.format("set-{}", "look_back"), item_id=pl.format("{}-{}", "steps", "sample"))
        .with_columns(
            item_key=pl.format("{}/{}", "dataset", "item_id"),
            soundness=pl.when(pl.col("sample") % 5 == 4).then(pl.lit("unstable")).otherwise(pl.lit("sound")),
        )
    )
    parts = [
        items.with_columns(
            model=pl.lit(model),
            strategy=pl.lit(strategy),
            repeat=repeat,
            slip=rng.geometric(max(slip * factor, 1e-12), items.height),
            stopped=rng.random(items.height) < 0.3,
        )
        for model, slip in (slips or {"small": 0.02}).items()
        for strategy, factor in (strategies or {"trace": 1}).items()
        for repeat in range(repeats)
    ]
    return Results(
        "made-up", "toy", MEASURES, scored(pl.concat(parts)), detail, ("its own prompt",), {"seed": "0"}
    )


def scored(rows):
    correct, steps, stopped = pl.col("slip") > pl.col("steps"), pl.col("steps"), pl.col("stopped")

    def by_kind(right, early, wrong):
        return pl.when(correct).then(pl.lit(right)).when(stopped).then(pl.lit(early)).otherwise(pl.lit(wrong))

    return rows.with_columns(
        status=pl.lit("ok"),
        generation_id=pl.format("g{}", pl.int_range(pl.len())),
        error=pl.lit(None, pl.String),
        cause=pl.lit(None, pl.String),
        finish_reason=pl.lit("stop"),
        input_tokens=pl.lit(100),
        output_tokens=steps * 10,
        latency_s=pl.lit(0.5),
        attempts=pl.lit(1),
        cost_usd=pl.lit(None, pl.Float64),
        correct=correct,
        prefix=pl.min_horizontal(pl.col("slip") - 1, steps) / steps,
        traced=steps,
        execution=by_kind("exact", "under", "exact"),
        position=pl.when(correct | ~stopped).then(90.0 + pl.col("sample") % 10),
        looping=~correct & stopped,
        answer=pl.when(correct).then(pl.lit("right")).otherwise(pl.col("slip").cast(pl.String)),
        outcome=by_kind("correct", "under_executed", "step_error"),
        first_error_step=pl.when(~correct).then("slip"),
        first_error_type=by_kind(None, "stopped_early", "arithmetic_slip"),
    ).drop("slip", "stopped")


def with_status(results, where, status):
    """The run with some rows not scored."""
    cleared = [*results.measures.scores, "input_tokens", "output_tokens"]
    if status != "failed":
        cleared.append("generation_id")
    rows = results.rows.with_columns(
        *(pl.when(~where).then(name).alias(name) for name in cleared),
        status=pl.when(where).then(pl.lit(status)).otherwise("status"),
        cause=pl.when(where & (status == "failed")).then(pl.lit("other")).otherwise("cause"),
        error=pl.when(where & (status == "failed")).then(pl.lit("HTTP 500")).otherwise("error"),
    )
    return replace(results, rows=rows)


def with_columns(results, **columns):
    return replace(results, rows=results.rows.with_columns(**columns))


def undrawn(pictures):
    """Stands in for `charts.files_of`: each figure is built, and its files are empty."""
    return [{"png": b"", "pdf": b""} for each in pictures if each.figure]
