"""How a suite describes its scores, so that tables and reports need know no suite by name."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from providers.messages import SIMULATED_PREFIX

Scalar = str | int | float | bool | None
# An item's axis whose name starts with this is a text column of the user's own. `Measures` cannot list it,
# since it reads no file, so a run finds it among its stored items.
OWN_AXIS = "case_"
# Two such axes of drawn items: how one was drawn and, for an edge case, what it was sought for.
DRAWN_AS, EDGE_OF = "drawn_as", "edge_of"
AT_RANDOM, EDGE_CASE = "random", "edge case"


def is_simulated(model: str) -> bool:
    return model.startswith(SIMULATED_PREFIX)


@dataclass(frozen=True)
class Column:
    kind: type  # str, int, float or bool
    title: str
    values: tuple[str, ...] = ()  # of a text score, where they are fixed: each then has a share, even of zero


@dataclass(frozen=True)
class Subset:
    """The items on which a second score is fair, shown beside the headline one."""

    title: str
    axis: str
    value: Scalar
    score: str


@dataclass(frozen=True)
class Published:
    """Figures that a paper reported for the headline score. They are always shown as that paper's."""

    source: str
    by_steps: Mapping[int, float]
    departures: tuple[str, ...] = ()  # how this suite's settings differ from the paper's protocol
    # Its value for model and decoding keys, where None is unset; `server` has words of its server's command.
    protocol: Mapping[str, Scalar] = field(default_factory=dict)
    exceptions: Mapping[str, Mapping[str, Scalar]] = field(default_factory=dict)  # by the model's name
    comparable: bool = True  # the run has the datasets that the figures average over, so they may be drawn


@dataclass(frozen=True)
class Measures:
    """Every suite's scores include `outcome` (str), `first_error_step` (int) and `first_error_type` (str).

    Where steps have names, `first_error_name` (str) gives the first wrong one's.
    """

    axes: Mapping[str, Column]  # what items vary in, besides dataset and length
    scores: Mapping[str, Column]
    headline: str  # the yes-or-no score that "accuracy" means
    outcomes: tuple[str, ...]  # every value of `outcome`, "correct" first
    summary: tuple[str, ...] = ()  # scores for the tables; a text score gives one share for each value
    flags: tuple[str, ...] = ()  # yes-or-no scores that name failures, and may overlap
    breakdowns: tuple[str, ...] = ()  # the axes that get a table; the first also gets the heat map
    mixes: tuple[str, ...] = ("outcome",)  # text scores whose shares are drawn by length
    traced: str | None = None  # the whole-number score that says how many steps could be checked
    position: str | None = None  # the score that says where in the text the answer came, from 0 to 100
    answer: str | None = None  # the text score that repeats vote on; equal answers have equal text
    length_title: str = "steps"
    subset: Subset | None = None
    published: Published | None = None
    relative_error: str | None = None  # the score that gives accuracy by tolerance; null counts as wrong
    # The text score that lists, with ", " between, those of `Suite.outputs` that are wrong or left out.
    wrong_outputs: str | None = None
