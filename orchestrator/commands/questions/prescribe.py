from argparse import ArgumentParser, Namespace

from orchestrator.commands.questions.printing import add_question_arguments, show, write_report
from orchestrator.studies import asking


def add_arguments(parser: ArgumentParser) -> None:
    add_question_arguments(parser)


def main(args: Namespace) -> int:
    return show(
        asking.search("prescribe", args.overrides, args.config_dir, args.yes, write_report), args.json
    )
