from argparse import ArgumentParser, Namespace

from analysis.viewer.server import serve
from orchestrator.cli import DONE, port_number
from orchestrator.runs.run import StoredRun
from orchestrator.runs.watching import source_at
from suites.registry import PROBE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--port", type=port_number, default=0, help="default: any free one")


def main(args: Namespace) -> int:
    address = StoredRun.open(args.run).folder.address
    serve(source_at(address), args.port, source_at(f"{address}/{PROBE}"))
    return DONE
