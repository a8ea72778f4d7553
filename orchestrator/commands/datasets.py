import json
import re
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path

from analysis.tables.display import counted
from orchestrator.cli import DONE, add_config_arguments
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from suites.files.atomic import write_atomically


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path)
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    suite = resolve_suite(compose_tree(args.overrides, args.config_dir))
    lines: dict[str, list[str]] = defaultdict(list)
    for item in suite.items():
        lines[re.sub(r"[/\\\0]", "_", item.dataset)].append(json.dumps(suite.record(item)) + "\n")
    for name, records in lines.items():
        write_atomically(args.folder / f"{name}.jsonl", "".join(records).encode())
    items = counted(sum(map(len, lines.values())), "item")
    print(f"Wrote {items} in {counted(len(lines), 'dataset')} to {args.folder}")
    return DONE
