import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.console import Console

from analysis.gate import Rule, print_verdicts
from orchestrator.api.reviewing import gate
from orchestrator.cli import DONE, UNFINISHED


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--model", help="default: every model must pass")
    parser.add_argument("--strategy", help="default: every strategy must pass")
    parser.add_argument("--metric", help="a score column; default: the suite's accuracy")
    parser.add_argument(
        "--min", type=float, help="the least that the lower bound may be; 0.9 without a baseline"
    )
    parser.add_argument("--up-to", type=int, metavar="STEPS", help="the longest length that counts")
    parser.add_argument("--baseline", metavar="RUN", help="fail on a fall against this run, or its export")
    parser.add_argument(
        "--max-drop",
        type=float,
        default=Rule.max_drop,
        help="in the score, or as a share of the baseline's horizon; default: %(default)s",
    )
    parser.add_argument("--min-samples", type=int, default=Rule.min_samples, help="default: %(default)s")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write a page for a pull request")
    parser.add_argument("--json", action="store_true", help="print the verdicts as JSON")


def main(args: Namespace) -> int:
    # Every other option is the function's parameter of that name.
    result = gate(**{name: value for name, value in vars(args).items() if name not in ("command", "json")})
    if args.json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print_verdicts(result.verdicts, Console())
    return DONE if result.passed else UNFINISHED
