"""python -m orchestrator.servers.llamacpp [NAME[:QUANTIZATION]] [options] [llama-server's own flags]

With no model, it only builds the server.
"""

import argparse
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from orchestrator.servers.llamacpp.prepare import PreparationError, built_server, converted_model
from orchestrator.weights.files import Wanted

# SmolLM2's own template shows it no tools. Ours does, and is otherwise the same.
_SMOLLM2_TEMPLATE = Path(__file__).with_name("smollm2.jinja")
_SPARE_HTTP_THREADS = 128


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument(
        "model", nargs="?", help="a name on Hugging Face or a path, then :Q4_0 or the like (Q8_0)"
    )
    parser.add_argument("--revision", help="a branch, a tag or a commit (main)")
    parser.add_argument("--context", type=int, default=4096, help="tokens for each request")
    parser.add_argument("--parallel", type=int, default=4, help="requests that are served at once")
    parser.add_argument("--prepare", action="store_true", help="build and convert, but do not serve")
    args, flags = parser.parse_known_args()
    if args.prepare and flags:
        parser.error(f"--prepare takes one model, and no flags of the server's: {flags[0]}")
    try:
        server = built_server()
        if not args.model:
            return
        wanted = Wanted.by_llamacpp(args.model, args.revision)
        if Path(wanted.name).exists():
            wanted = replace(wanted, name=str(Path(wanted.name).absolute()))
        weights = converted_model(wanted, os.environ)
    except PreparationError as error:
        sys.exit(f"PreparationError: {error}")
    if args.prepare:
        return
    command = [
        str(server),
        "--model",
        str(weights),
        "--alias",
        args.model,
        "--jinja",
        "--no-webui",
        "--metrics",
    ]
    # The server divides its context among its slots.
    command += ["--parallel", str(args.parallel), "--ctx-size", str(args.context * args.parallel)]
    # Each waiting request holds a thread. With its default of a few, /metrics and /health go silent.
    command += ["--threads-http", str(args.parallel + _SPARE_HTTP_THREADS)]
    # Otherwise a long reply pushes the start of its own prompt out of the window, without a word.
    command += ["--no-context-shift"]
    if re.match(r"HuggingFaceTB/SmolLM2-\w.*-Instruct(:|$)", args.model):
        command += ["--chat-template-file", str(_SMOLLM2_TEMPLATE)]
    os.execv(server, [*command, *flags])


if __name__ == "__main__":
    main()
