"""Runs `stepsweep check` in this process, and reads its lines."""

import re
from argparse import Namespace
from types import SimpleNamespace

from orchestrator.commands import check as command
from tests.orchestrator.harness import grid

_LINE = re.compile(r"^  (\w+(?: \w+)?) +(ok|FAILED|no|warning|unknown) +(.*)$", re.MULTILINE)


def check(capsys, *overrides):
    status = command.main(Namespace(overrides=[*grid(1), *overrides], config_dir=None))
    output = capsys.readouterr().out
    lines = _LINE.findall(output)
    return SimpleNamespace(
        status=status,
        output=output,
        state={topic: state for topic, state, _ in lines},
        text={topic: text for topic, _, text in lines},
        failed=[topic for topic, state, _ in lines if state == "FAILED"],
    )


def check_at(capsys, url, *overrides, **keys):
    keys = {"model": "sim-a", "base_url": url, "limits__backoff": 0, **keys}
    lines = (f"models.endpoint.{key.replace('__', '.')}={value}" for key, value in keys.items())
    return check(capsys, "models=[endpoint]", *lines, *overrides)
