from argparse import ArgumentParser, Namespace
from pathlib import Path

from orchestrator.cli import DONE
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from orchestrator.store.folder import Folder
from orchestrator.store.imports import import_generations
from orchestrator.store.manifest import Manifest
from orchestrator.store.run import StoredRun
from suites.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="made if it does not exist")
    parser.add_argument(
        "sources", metavar="FILE", nargs="+", help="files or folders; a new run also takes suite.*="
    )


def main(args: Namespace) -> int:
    overrides = [word for word in args.sources if word.startswith(("suite.", "suite=")) and "=" in word]
    paths = [Path(word) for word in args.sources if word not in overrides]
    if not paths:
        raise InputError("Name at least one file to import.")
    folder = Folder.at(args.run)
    if overrides or (manifest := Manifest.load(folder)) is None:
        suite = resolve_suite(compose_tree(["experiment=paper", *overrides]))
    else:
        suite = StoredRun(folder, manifest).suite
    identity = {"suite": suite.name, **suite.identity()} if overrides or manifest is None else None
    added, known = import_generations(folder, suite, identity, paths)
    print(f"Imported {added:,} generations into {args.run}" + f"; {known:,} were already there" * bool(known))
    return DONE
