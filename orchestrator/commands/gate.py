from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from analysis.gate import Rule, judge, print_verdicts, write_junit
from orchestrator.cli import DONE, UNFINISHED
from orchestrator.store.results import results_of_each
from orchestrator.store.run import StoredRun


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--model", help="default: every model must pass")
    parser.add_argument("--strategy", help="default: every strategy must pass")
    parser.add_argument("--metric", help="a score column; default: the suite's accuracy")
    parser.add_argument(
        "--min", type=float, help="the least that the lower bound may be; 0.9 without a baseline"
    )
    parser.add_argument("--up-to", type=int, metavar="STEPS", help="the longest length that counts")
    parser.add_argument("--baseline", metavar="RUN", help="fail on a fall against this run")
    parser.add_argument("--max-drop", type=float, default=Rule.max_drop, help="default: %(default)s")
    parser.add_argument("--min-samples", type=int, default=Rule.min_samples, help="default: %(default)s")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")


def main(args: Namespace) -> int:
    results, *others = results_of_each([StoredRun.open(each) for each in (args.run, args.baseline) if each])
    baseline = others[0] if others else None
    rule = Rule(
        args.model,
        args.strategy,
        args.metric,
        args.min,
        args.up_to,
        baseline,
        args.max_drop,
        args.min_samples,
    )
    verdicts = judge(results, rule)
    print_verdicts(verdicts, Console())
    if args.junit:
        write_junit(verdicts, args.junit)
    return DONE if all(verdict.passed for verdict in verdicts) else UNFINISHED
