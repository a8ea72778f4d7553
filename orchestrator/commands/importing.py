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
        help="logs, folders of logs, other runs or exports; a new run of logs also takes suite.*=",
    )


def main(args: Namespace) -> int:
    result = import_generations(args.run, *args.sources)
    for warning in result.warnings:
        print(safe_to_show(warning), file=sys.stderr)
    print(safe_to_show(result.summary))
    return DONE
