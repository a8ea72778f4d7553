import json
import os
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from orchestrator.cli import DONE, add_config_arguments, port_number
from orchestrator.config.convert import to_dataclass
from orchestrator.config.suite_loading import SUITE_VARIABLE, load_suite
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import serve
from suites.errors import InputError
from suites.simulation import follow_ups


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Overrides are suite=NAME, suite.*, and those of `stepsweep list keys simulate`, such as rpm=600."
    )
    add_config_arguments(parser)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=port_number, default=8000, help="0 takes any free one")


def main(args: Namespace) -> int:
    for_suite = [line for line in args.overrides if line.startswith(("suite.", "suite="))]
    own = [line for line in args.overrides if line not in for_suite]
    behaviour = _behaviour(own) if own else Behaviour()
    if SUITE_VARIABLE in os.environ and not for_suite:
        suite = load_suite(json.loads(os.environ[SUITE_VARIABLE]))
    else:
        from orchestrator.config.compose import compose_tree
        from orchestrator.config.resolve import resolve_suite

        suite = resolve_suite(compose_tree(for_suite, args.config_dir))
    serve(partial(follow_ups.respond, suite), behaviour, args.host, args.port)
    return DONE


def _behaviour(lines: list[str]) -> Behaviour:
    from orchestrator.config import overrides

    parsed = overrides.parse(lines)
    overrides.refuse_sweeps(parsed)
    changes: dict[str, Any] = {}
    for override in parsed:
        overrides.apply(changes, override)
    to_dataclass(Behaviour, changes)
    try:
        return Behaviour().changed(changes)
    except ValueError as error:
        raise InputError(str(error)) from None
