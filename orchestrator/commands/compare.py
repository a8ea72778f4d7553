from argparse import ArgumentParser, Namespace

from rich.console import Console

from analysis.compare import Side, compare, print_comparison
from orchestrator.cli import DONE
from orchestrator.store.results import results_of_each
from orchestrator.store.run import StoredRun
from suites.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("other", metavar="RUN2", nargs="?")
    parser.add_argument("--models", nargs="+", metavar="MODEL", help="two, or one for both sides")
    parser.add_argument("--strategies", nargs="+", metavar="STRATEGY", help="two, or one for both sides")
    parser.add_argument("--metric", help="a score column; default: the suite's accuracy")


def main(args: Namespace) -> int:
    runs = results_of_each([StoredRun.open(address) for address in (args.run, args.other) if address])
    models, strategies = args.models or [None], args.strategies or [None]
    if max(len(models), len(strategies)) > 2:
        raise InputError("A comparison has two sides, so name at most two models and two strategies.")
    first, second = (Side(runs[at], models[at], strategies[at]) for at in (0, -1))
    print_comparison(compare(first, second, args.metric), Console())
    return DONE
