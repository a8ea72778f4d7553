"""`stepsweep list keys` is the reference for the config, so it must cover every key."""

from dataclasses import dataclass, field
from typing import Literal

from orchestrator import cli
from orchestrator.config.reference import keys_of, sections


@dataclass(frozen=True)
class Inner:
    size: int  #: Has no default.


@dataclass(frozen=True)
class Outer:
    # Not for users.
    #: Two lines
    #: above it.
    kind: Literal["a", "b"] | None = None
    names: tuple[str, ...] = ("x", "y")  # nor is this
    opened: Inner = field(default_factory=lambda: Inner(1))
    whole: Inner = field(default_factory=lambda: Inner(1))  #: A group.


def test_a_key_is_described_from_its_field():
    assert list(keys_of(Outer, "suite.")) == [
        ("suite.kind", "null", "Two lines above it. Choose from: a, b."),
        ("suite.names", "[x,y]", ""),
        ("suite.opened.size", "???", "Has no default."),
        ("suite.whole", "{}", "A group."),
    ]


def test_every_key_has_a_comment_that_says_what_it_means():
    keys = [key for section in sections().values() for key in section]
    assert [key.name for key in keys if not key.meaning or key.meaning.startswith("Choose from")] == []


def test_the_list_is_narrowed_by_name_and_by_section(capsys):
    assert cli.main(["list", "keys", "procbench", "samples"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Keys of suite=procbench",
        "  suite.samples=10",
        "      Items for each task and length.",
    ]
    assert cli.main(["list", "keys", "no_such_key"]) == 2
    assert "No key matches no_such_key" in capsys.readouterr().err
