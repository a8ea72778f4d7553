import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

import yaml

from orchestrator.cli import DONE, add_config_arguments
from orchestrator.config import reference
from orchestrator.config.compose import choices, compose_tree, file_of
from orchestrator.config.resolve import resolve_suite
from suites.errors import InputError, suggest
from suites.files.text import read_text
from suites.printing import printable
from suites.strategies.catalog import strategies_of

_GROUPS = {"models": "models", "suites": "suite", "strategies": "", "experiments": "experiment"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = f"%(prog)s [{' | '.join(_GROUPS)} | keys [TEXT ...]] [--config-dir DIR]"
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    if args.overrides[:1] == ["keys"]:
        _print_keys(args.overrides[1:])
        return DONE
    for kind in args.overrides:
        if kind not in _GROUPS:
            raise InputError(f"There is no list of {kind}. {suggest(kind, [*_GROUPS, 'keys'])}")
    # It refuses the mistakes in the user's files that a sweep would.
    compose_tree([], args.config_dir)
    for kind in args.overrides or _GROUPS:
        group = _GROUPS[kind]
        rows = list(_described(group, args.config_dir) if group else _strategies(args.config_dir))
        width = max(len(name) for name, _ in rows)
        print(kind.capitalize())
        for name, about in rows:
            print(printable(f"  {name:<{width}}  {about}".rstrip()))
    return DONE


def _print_keys(texts: list[str]) -> None:
    """Prints the keys that have all these texts in their name or in their section's title."""
    lines = []
    for title, keys in reference.sections().items():
        if found := [key for key in keys if all(text in f"{title} {key.name}" for text in texts)]:
            lines.append(title)
        for key in found:
            lines.append(f"  {key.name}={key.default}")
            lines += textwrap.wrap(key.meaning, 80, initial_indent=" " * 6, subsequent_indent=" " * 6)
    if not lines:
        raise InputError(f"No key matches {' '.join(texts)}. See stepsweep list keys for them all.")
    print("\n".join(lines))


def _described(group: str, config_dir: Path | None) -> Iterator[tuple[str, str]]:
    """Each name with its file's first comment, or else the model that it names."""
    for name in choices(group, config_dir):
        if (file := file_of(group, name, config_dir)) is None:
            yield name, "(installed)"
            continue
        text = read_text(file)
        comments = (line.lstrip("# ") for line in text.splitlines() if line.startswith("#"))
        about = next((line for line in comments if not line.startswith("@package")), "")
        keys = yaml.safe_load(text)
        model = str(keys.get("model", "")).strip("?") if isinstance(keys, dict) else ""
        yours = "(yours)" if config_dir and file.is_relative_to(config_dir) else ""
        yield name, " ".join(filter(None, [yours, f"{model}." if model else "", about.rstrip(":")]))


def _strategies(config_dir: Path | None) -> Iterator[tuple[str, str]]:
    """Presets of one suite share its strategies, so each class is listed once."""
    seen = set()
    for name in choices("suite", config_dir):
        try:
            suite = resolve_suite(compose_tree([f"suite={name}"], config_dir))
            names = [
                f"{each} (default)" if each in suite.default_strategies else each
                for each in strategies_of(suite)
            ]
        except InputError as error:
            yield name, str(error)
            continue
        if type(suite) not in seen:
            seen.add(type(suite))
            yield name, ", ".join(names)
