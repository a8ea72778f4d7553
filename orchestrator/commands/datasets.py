import json
import re
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from analysis.tables.display import counted
from orchestrator.api.training import KINDS, training_data
from orchestrator.cli import DONE, add_config_arguments
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from suites.errors import InputError
from suites.files.atomic import write_atomically
from suites.split import items_of_split


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path)
    add_config_arguments(parser)
    parser.add_argument(
        "--training",
        choices=KINDS,
        help="write DIR/KIND.jsonl for TRL: worked replies, or a run's preference pairs or step labels",
    )
    parser.add_argument("--run", help="for pairs and labels: a run that was made with suite.split=train")


def main(args: Namespace) -> int:
    if args.training:
        rows = training_data(args.training, *args.overrides, run=args.run, config_dir=args.config_dir)
        _write(path := args.folder / f"{args.training}.jsonl", rows)
        print(f"Wrote {counted(len(rows), 'row')} to {path}")
        return DONE
    if args.run:
        raise InputError("--run goes with --training pairs or --training labels.")
    suite = resolve_suite(compose_tree(args.overrides, args.config_dir))
    records = defaultdict(list)
    for item in items_of_split(suite):
        records[re.sub(r"[/\\\0]", "_", item.dataset)].append(suite.record(item))
    for name, each in records.items():
        _write(args.folder / f"{name}.jsonl", each)
    items = counted(sum(map(len, records.values())), "training item" if suite.evaluation else "item")
    print(f"Wrote {items} in {counted(len(records), 'dataset')} to {args.folder}")
    return DONE


def _write(path: Path, records: Iterable[object]) -> None:
    write_atomically(path, "".join(json.dumps(record) + "\n" for record in records).encode())
