"""Converts a run of format 1, which releases 0.1 and 0.2 wrote. Nothing else knows that format.

A run that is only read is converted in memory. One that is written is converted on disk, as one change.
"""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.config.convert import Tree, grid_of, with_models
from orchestrator.config.secrets import masked
from orchestrator.reply_validation.fair_try import Cause, Evidence, Unfair, other_model
from orchestrator.reply_validation.feature_checks import ECHO, NO_TOOL_CALL
from orchestrator.store import shards
from orchestrator.store.change import Change
from orchestrator.store.folder import Folder
from orchestrator.store.rows import FAILED, OK, SCHEMA, Row, rows_of, rows_to_table, to_json, with_columns
from orchestrator.store.verdicts import first_served_models, judge_row, may_need_judging, overrule
from providers.errors.classify import TOO_LONG
from providers.failures import Failure
from suites.strategies.variants import VARIANT_MARK
from suites.turns import turns_of

ADDED_COLUMNS = ("cause", "doubt", "supersedes")
# Release 0.2 marked its files so. Its sweeps had judged each reply, knowing more than a row records.
_CHECKED = b"stepsweep.fair_try"
_VERDICT = ("status", "error", "finish_reason", *ADDED_COLUMNS)
# Release 0.1 stored a suite's class, and not its name.
_SUITE_NAMES = {
    "suites.arithmetic.suite:ArithmeticSuite": "arithmetic",
    "suites.custom.suite:CustomSuite": "custom",
    "suites.manual.suite:ManualSuite": "manual",
    "suites.procbench.suite:ProcBenchSuite": "procbench",
}
_known_verdicts: dict[tuple[str, str], pl.DataFrame] = {}  # a file never changes once written


def upgraded_manifest(old: Tree) -> Tree:
    """Format 1 kept the config of the last sweep alone, so only that sweep's models can have theirs."""
    source, config = old.get("source", {}), dict(old.get("config", {}))
    for tree in (old, source, config):
        if isinstance(suite := tree.get("suite"), dict) and suite.get("factory") in _SUITE_NAMES:
            suite["factory"] = _SUITE_NAMES[suite["factory"]]
    resolved = config.pop("models", {})
    labels = [*(each["model"] for each in old.get("planned", [])), *old.get("models", {})]
    models = {label: _entry(old, label) for label in labels}
    for name, keys in source.get("models", {}).items():
        label = resolved.get(name, {}).get("label", name)
        # A label on a simulated model was ignored, and the rows have the one that was used.
        if keys.get("label") and "${" not in str(keys["label"]):
            keys["label"] = label
        own = {
            "config": resolved.get(name, {}),
            "source": with_models(source, [name]),
            "grids": _grids(old, label),
        }
        models[label] = models.get(label, {}) | own
    models |= {label: {"imported": True} for label in old.get("imported", [])}
    return old | {"config": config, "models": models}


def _entry(old: Tree, label: str) -> Tree:
    thinks_first = old.get("thinks_first", {}).get(label)
    return {
        # Release 0.1 let secrets into it.
        "identity": masked(old["models"][label]),
        "config": {"aliases": old.get("aliases", {}).get(label, []), "thinks_first": thinks_first},
        "planned": [each for each in old.get("planned", []) if each["model"] == label],
        "earlier": [each for each in old.get("earlier", []) if each["model"] == label],
        "server": old.get("servers", {}).get(label, {}),
        "stopped": old.get("stopped", {}).get(label),
        "precision": old.get("precision"),
        "sampling_since": old.get("sampling_since", 0),
    }


def _grids(old: Tree, label: str) -> dict[str, Tree]:
    """The last sweep's strategies have its grid, and so has an earlier one that had the same items."""
    grid, last = grid_of(old["source"]), old["config"]["strategies"]
    grids = dict.fromkeys(last, grid)
    for each in old["planned"]:
        strategy, is_same = each["strategy"], each["items"] == old["planned"][0]["items"]
        if each["model"] != label:
            continue
        if strategy.partition(VARIANT_MARK)[0] in last:
            grids[strategy] = grid
        elif is_same and VARIANT_MARK not in strategy and "command" not in old["identity"]:
            grids[strategy] = grid | {"strategies": [strategy], "repeats": each["repeats"], "variants": {}}
    return grids


def is_old(file: pq.ParquetFile) -> bool:
    return not set(ADDED_COLUMNS) <= set(file.schema_arrow.names)


def verdicts(folder: Folder, name: str, file: pq.ParquetFile) -> pl.DataFrame:
    """Today's verdict on each row of an old file. Its text is read once, a row group at a time."""
    key = folder.address, name
    if key not in _known_verdicts:
        tables = (converted(group).select(_VERDICT) for group in shards.row_groups(name, file))
        _known_verdicts[key] = pl.DataFrame(pa.concat_tables(tables))
    return _known_verdicts[key]


def converted(table: pa.Table) -> pa.Table:
    """Old rows with today's columns, each as today's rules judge it by itself."""
    was_checked = _CHECKED in (table.schema.metadata or {})
    error = pl.col("error")
    too_long = error.str.contains(f"(?i)^rejected: .*({TOO_LONG})")
    cause = (
        pl.when(too_long)
        .then(pl.lit(Failure.CONTEXT_EXCEEDED.value))
        .otherwise(error.str.extract(r"^(\w+):"))
    )
    rows = pl.DataFrame(with_columns(table))
    rows = rows.with_columns(cause=cause, doubt=pl.lit(None, pl.String), supersedes=None)
    rows = rows.select(SCHEMA.names).with_row_index()
    suspects, others = rows.filter(may_need_judging()), rows.filter(~may_need_judging())
    judged = rows_of(suspects.to_arrow())
    for row in judged:
        _judge(row, was_checked)
    changed = pl.DataFrame(rows_to_table(judged)).insert_column(0, suspects["index"])
    merged = pl.concat([changed, others], how="vertical_relaxed").sort("index").drop("index")
    return merged.to_arrow().cast(SCHEMA)


def _judge(row: Row, was_checked: bool) -> None:
    """Release 0.1 checked tools inside each generation that made no call, and went on whatever came back."""
    whole, turns = row.turns, turns_of(row.turns)
    check = next((turn for turn in turns if turn.tools == (ECHO,)), None)
    if check:
        row.turns = to_json(turns[: turns.index(check)])
    judge_row(row, was_checked)
    if check and row.status == OK and not check.tool_calls and check.finish_reason == "stop":
        overrule(row, Unfair(Cause.UNSUPPORTED, NO_TOOL_CALL))
    row.turns = whole


def without_other_models(rows: pl.DataFrame, aliases: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Fails the old results that came from another model than the earliest of that label did."""
    first, ok = first_served_models(rows), pl.col("status") == OK
    names = rows.lazy().filter(ok).select("model", "served_model").unique().collect()
    for model, served in names.iter_rows():
        if unfair := other_model(Evidence(first.get(model), aliases.get(model, ())), served):
            theirs = ok & (pl.col("model") == model) & (pl.col("served_model") == served)
            verdict = {"status": FAILED, "cause": unfair.cause.value, "error": str(unfair), "doubt": None}
            rows = rows.with_columns(
                pl.when(theirs).then(pl.lit(value)).otherwise(name).alias(name)
                for name, value in verdict.items()
            )
    return rows


def old_files(folder: Folder) -> list[str]:
    def read(name: str, file: pq.ParquetFile) -> Iterator[str]:
        if is_old(file):
            yield name

    return list(shards.scan(folder, shards.GENERATION_FOLDERS, read))


def rewrite_files(change: Change, index: pl.DataFrame) -> None:
    """Writes the old files again, with the verdicts that `index` has for their rows."""

    def tables() -> Iterator[pa.Table]:
        for (name,), rows in index.group_by("file"):
            in_order, done = rows.sort("position").select(_VERDICT), 0
            for table in shards.read_tables(change.run, str(name)):
                verdict = in_order.slice(done, table.num_rows)
                yield pl.DataFrame(converted(table)).with_columns(verdict).to_arrow().cast(SCHEMA)
                done += table.num_rows
            change.remove(str(name))

    shards.write(change.folder, shards.FINAL, tables())
