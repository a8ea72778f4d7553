from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from analysis.escaping import csv_safe_columns
from orchestrator.cli import DONE
from orchestrator.runs.imports.exports import exported
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from suites.errors import InputError
from suites.files.atomic import replacing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("file", metavar="FILE", type=Path, help="ending in .parquet, .csv or .jsonl")


def main(args: Namespace) -> int:
    write = {".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}.get(args.file.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell the format of {args.file}. End it in .parquet, .csv or .jsonl.")
    run = StoredRun.open(args.run)
    if run.folder.local_path in args.file.resolve().parents[1:]:
        raise InputError(f"{args.file} is inside one of the run's own folders. Export it elsewhere.")
    count = 0

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal count
        for batch in exported(run):
            count += len(batch)
            yield batch

    with replacing(args.file) as temporary, temporary.open("wb") as file:
        write(counted(), file)
    print(f"Wrote {count:,} generations to {args.file}")
    return DONE


def _parquet(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    with shards.open_writer(file, next(batches).to_arrow().schema) as writer:
        for batch in batches:
            writer.write_table(batch.to_arrow())


def _csv(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for index, batch in enumerate(batches):
        batch.with_columns(csv_safe_columns()).write_csv(file, include_header=not index)


def _jsonl(batches: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for batch in batches:
        batch.write_ndjson(file)
