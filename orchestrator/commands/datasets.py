import json
import re
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from analysis.tables.display import counted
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
        metavar="KIND",
        help="write DIR/KIND.jsonl for TRL: worked (replies), or from a run pairs or labels",
    )
    parser.add_argument("--run", help="for pairs and labels: a run that was made with suite.split=train")


def main(args: Namespace) -> int:
    if args.training:
        from orchestrator.api.training import training_data  # it imports all that reads a run

        rows = training_data(args.training, *args.overrides, run=args.run, config_dir=args.config_dir)
        _write(path := args.folder / f"{args.training}.jsonl", map(json.dumps, rows))
        print(f"Wrote {counted(len(rows), 'row')} to {path}")
        return DONE
    if args.run:
        raise InputError("--run goes with --training pairs or --training labels.")
    suite = resolve_suite(compose_tree(args.overrides, args.config_dir))
    if suite.evaluation:
        records = iter([(item.dataset, suite.record(item)) for item in items_of_split(suite)])
    else:
        records = suite.records()
    lines = defaultdict(list)
    for dataset, record in records:
        lines[re.sub(r"[/\\\0]", "_", dataset)].append(json.dumps(record))
    for name, each in lines.items():
        _write(args.folder / f"{name}.jsonl", each)
    items = counted(sum(map(len, lines.values())), "training item" if suite.evaluation else "item")
    print(f"Wrote {items} in {counted(len(lines), 'dataset')} to {args.folder}")
    return DONE


def _write(path: Path, lines: Iterable[str]) -> None:
    write_atomically(path, "\n".join([*lines, ""]).encode())
