from argparse import ArgumentParser, Namespace

from analysis.viewer.server import serve
from orchestrator.cli import DONE, port_number
from orchestrator.store.results import results_of
from orchestrator.store.run import StoredRun


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--port", type=port_number, default=0, help="default: any free one")


def main(args: Namespace) -> int:
    serve(results_of(StoredRun.open(args.run)), args.port)
    return DONE
