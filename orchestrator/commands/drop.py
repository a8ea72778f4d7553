from argparse import ArgumentParser, Namespace

import polars as pl

from analysis.tables.display import dollars
from orchestrator.api.managing import drop
from orchestrator.cli import DONE
from orchestrator.config.approvals import user_agrees
from suites.printing import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--model", metavar="NAME", help="its label, as status shows it")
    parser.add_argument("--strategy", metavar="NAME", help="of every model, or of the one that --model names")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def main(args: Namespace) -> int:
    def confirm(going: pl.DataFrame) -> bool:
        print("This removes, for good:")
        for row in going.iter_rows(named=True):
            cost = f", which cost {dollars(row['cost_usd'])}" if row["cost_usd"] else ""
            counts = f"{row['done']:,} generations{cost}, and {row['failed']:,} failures"
            print(printable(f"  {row['model']} under {row['strategy']}: {counts}"))
        if waiting := going["in_batches"].sum():
            print(f"  {waiting:,} requests that wait in batches, which the vendor may still charge for")
        print("Money that was spent stays counted.", flush=True)
        return args.yes or user_agrees()

    drop(args.run, model=args.model, strategy=args.strategy, confirm=confirm)
    print("Dropped. A report that was written before still shows them, until it is written again.")
    return DONE
