from argparse import ArgumentParser, Namespace

from orchestrator.api.weights import fetch
from orchestrator.cli import DONE, add_config_arguments
from suites.printing import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Give the overrides of the sweep that you mean to run, and the HF_HOME that its nodes use."
    )
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    fetched = fetch(*args.overrides, config_dir=args.config_dir)
    for row in fetched.iter_rows(named=True):
        commit = f" of commit {row['commit'][:12]}" if row["commit"] else ""
        print(printable(f"{row['model']}: {row['bytes'] / 1e9:,.1f} GB{commit}, at {row['path']}"))
    if fetched.is_empty():
        print("There are no weights to fetch.")
    else:
        print("Ready. Where there is no internet, run the sweep with HF_HUB_OFFLINE=1.")
    return DONE
