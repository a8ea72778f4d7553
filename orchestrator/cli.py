"""The command line: arguments in, an exit status out."""

import argparse
import atexit
import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from orchestrator import __version__
from orchestrator.safe_errors import safe_to_show, show_all_safely
from suites.errors import InputError, suggest

DONE, UNFINISHED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
# Each is a module of orchestrator.commands, with `add_arguments` and `main`.
COMMANDS = {
    "sweep": "run the sweep, or continue it (the default)",
    "plan": "show the grid, what is left, and estimated tokens, cost and time; sends nothing",
    "check": "send each model a few small requests, and say what works on its server",
    "fetch": "download the weights that the sweep would serve, for nodes with no internet",
    "list": "show the models, suites, strategies and experiments; `list keys` explains every key",
    "horizon": "how far: find the length at which each model falls to a level",
    "probe": "why: ask again for the steps that went wrong in a run, and name the cause",
    "prescribe": "what would help: find and confirm the cheapest chunks and votes that reach a target",
    "datasets": "write the items as DIR/<dataset>.jsonl, or training data for TRL",
    "resume": "finish every model of a run, from the configs stored in it",
    "drop": "remove a model's or a strategy's generations from a run",
    "status": "done, failed and left for each model, with causes",
    "export": "write one scored row for each generation",
    "import": "bring in generations that were made elsewhere",
    "report": "write the HTML report, with its figures and tables",
    "view": "watch a run and read its generations in a browser",
    "compare": "test two models, strategies or runs on the items that they share",
    "gate": "pass or fail a model, for CI",
    "outline": "show how a manual is read: its sections' ids, and references that do not resolve",
    "simulate": "serve the simulator",
}
_MODULES = {
    "import": "importing",
    "list": "listing",
    **dict.fromkeys(("horizon", "probe", "prescribe"), "questions"),
}
_EXAMPLES = """examples:
  stepsweep                                  a small real model on this machine
  stepsweep experiment=rehearsal             14 simulated models, no download
  stepsweep plan experiment=paper            what the paper's grid would take
  stepsweep 'models=[vllm/Qwen/Qwen3-8B,anthropic/NAME]'    any model, as FILE/MODEL
  stepsweep 'models=[endpoint]' models.endpoint.base_url=http://127.0.0.1:8000/v1 models.endpoint.model=NAME
  stepsweep list keys limits                 what each key means, here those with limits in their name
  stepsweep --cfg job                        every key, with the value in force"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # The process is ours. Searching the libraries' objects for cycles would slow its start and its exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    show_all_safely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.default_int_handler)
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNFINISHED
    except Exception as error:
        return explain(error)


def explain(error: Exception) -> int:
    """Prints an error that the user can act on, and returns its exit status. A bug is raised again."""
    from orchestrator.store.folder import StorageError
    from providers.failures import RequestError

    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        message, status = f"{place}{error.strerror}.", BAD_INPUT
    elif isinstance(error, InputError | StorageError | RequestError):
        message, status = str(error), BAD_INPUT if isinstance(error, InputError) else UNFINISHED
    else:
        raise error
    print(f"stepsweep: {safe_to_show(message)}", file=sys.stderr)
    return status


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument(
        "--config-dir", "-cd", type=Path, help="a folder of your own models/, suite/, experiment/"
    )


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65_535:
        raise argparse.ArgumentTypeError(f"{text} is not a port from 0 to 65535")
    return int(text)


def _dispatch(words: list[str]) -> int:
    name = _take_command(words)
    command = importlib.import_module(f"orchestrator.commands.{_MODULES.get(name, name)}")
    if name == "sweep":
        listing = "\n".join(f"  {each:<10}{purpose}" for each, purpose in COMMANDS.items())
        parser = _Parser(
            "stepsweep",
            usage="stepsweep [COMMAND] [KEY=VALUE ...] [options]",
            description=f"Measure where language models stop following steps.\n\ncommands:\n{listing}",
            epilog=_EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=f"stepsweep {__version__}")
    else:
        parser = _Parser(f"stepsweep {name}", description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.")
    parser.set_defaults(command=name)
    command.add_arguments(parser)
    status: int = command.main(parser.parse_intermixed_args(words))
    return status


def _take_command(words: list[str]) -> str:
    # The command may follow `--config-dir DIR`.
    at = 2 if words[:1] in (["--config-dir"], ["-cd"]) else 0
    word = words[at] if at < len(words) else "-"
    if word in COMMANDS:
        return words.pop(at)
    if "=" not in word and not word.startswith(("-", "~")):
        raise InputError(f"There is no command {word}. {suggest(word, COMMANDS)}")
    return "sweep"
