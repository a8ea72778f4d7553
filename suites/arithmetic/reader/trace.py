"""What the reader found in a reply: each variable's value, where it stands, and how firmly it was given."""

from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto

from suites.arithmetic.reader.notation import Written

UNDEFINED = Written("undefined", Decimal("NaN"))
Span = tuple[int, int]


class ValueDoubt(Enum):
    """Why a value may not be the one that the model meant. A later `S4 = ...` replaces such a value."""

    UNNAMED = auto()  # it is the last result in its step's paragraph
    HEDGED = auto()  # it follows "if" or "maybe", has a question mark, or may be only a coefficient
    TRIAL = auto()  # it follows other inputs than the item's


@dataclass(slots=True)
class Trace:
    text: str  # in lower case and less its markup. Offsets count in this.
    cut_off: bool
    # By variable, from S3 on, with any that are past the procedure's last.
    values: dict[int, Written] = field(default_factory=dict)
    spans: dict[int, Span] = field(default_factory=dict)  # of the chain that gave each value
    doubts: dict[int, ValueDoubt] = field(default_factory=dict)
    expressions: dict[int, str] = field(default_factory=dict)  # such as `115/43^2`, given before any value
    before_answer: set[int] = field(default_factory=set)  # those with a value by the end of the first answer
    in_progress: int | None = None  # the variable that was being worked on when the text ended

    def drop(self, variable: int) -> None:
        del self.values[variable]
        self.before_answer.discard(variable)
