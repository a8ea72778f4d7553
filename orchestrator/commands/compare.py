from argparse import ArgumentParser, Namespace

from rich.console import Console

from analysis.compare import print_comparison
from orchestrator.api.reviewing import compare
from orchestrator.cli import DONE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("other", metavar="RUN2", nargs="?")
    parser.add_argument("--models", nargs="+", metavar="MODEL", help="two, or one for both sides")
    parser.add_argument("--strategies", nargs="+", metavar="STRATEGY", help="two, or one for both sides")
    parser.add_argument("--metric", help="a score column; default: the suite's accuracy")


def main(args: Namespace) -> int:
    comparison = compare(
        args.run, args.other, models=args.models, strategies=args.strategies, metric=args.metric
    )
    print_comparison(comparison, Console())
    return DONE
