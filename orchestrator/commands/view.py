from argparse import ArgumentParser, Namespace

from analysis.viewer.server import serve
from orchestrator.cli import DONE, port_number
from orchestrator.runs.watching import sources_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--port", type=port_number, default=0, help="default: any free one")


def main(args: Namespace) -> int:
    source, probes, probed = sources_of(args.run)
    serve(source, args.port, probes, probed)
    return DONE
