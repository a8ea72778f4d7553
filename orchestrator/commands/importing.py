import sys
from argparse import ArgumentParser, Namespace

from orchestrator.api.managing import import_generations
from orchestrator.cli import DONE
from orchestrator.safe_errors import safe_to_show


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="made if it does not exist")
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="logs, folders of logs, other runs or exports; logs also take suite.*= and log.*=",
    )
    parser.add_argument(
        "--allow-unfit", action="store_true", help="store rows that do not fit as failed, and go on"
    )


def main(args: Namespace) -> int:
    result = import_generations(args.run, *args.sources, allow_unfit=args.allow_unfit)
    for warning in result.warnings:
        print(safe_to_show(warning), file=sys.stderr)
    print(safe_to_show(result.summary))
    return DONE
