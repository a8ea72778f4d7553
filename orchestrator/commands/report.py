from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from analysis.overview import print_tables
from orchestrator.api.reviewing import report
from orchestrator.cli import DONE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: RUN/report, or ./report for several"
    )
    parser.add_argument("--tables", action="store_true", help="print every table, and write nothing")


def main(args: Namespace) -> int:
    made = report(*args.runs, out=args.out, tables=args.tables)
    if made.path:
        print(made.path)
    else:
        for results in made.runs:
            print_tables(results, Console())
    return DONE
