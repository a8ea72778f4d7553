"""The `suite.*` keys of the manual suite."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from suites.errors import InputError

MAX_HOPS = 32
DEFAULT_HOPS = (1, 2, 4, 8, 16)
DEFAULT_SAMPLES = 20

AnswerType = Literal["number", "label", "codes"]
Count = Annotated[int, msgspec.Meta(ge=1)]


@dataclass(frozen=True)
class CaseColumns:
    """None is the column's own name here, or else its name in either of TAM's layouts."""

    id: str | None = None  #: The column that names a case.
    input: str | None = None  #: The column of a case's facts.
    answer: str | None = None  #: The column of its answer.
    sections: str | None = None  #: The column of the sections that it needs.


@dataclass(frozen=True)
class ManualSettings:
    manual: Path | None = None  #: A file, or a folder of files. Unset, a manual is generated.
    cases: Path | None = None  #: A table of cases for that manual.
    columns: CaseColumns = CaseColumns()
    answer_type: AnswerType | None = None  #: Unset, it is inferred from whole numbers or lists.
    question: str | None = None  #: What to work out for each case.
    #: Lengths, in sections needed. Unset, 1, 2, 4, 8 and 16, or all your cases.
    hops: tuple[Count, ...] | None = None
    samples: Count | None = None  #: Cases of each length. Unset, 20, or all your cases.
    seed: int = 434  #: Decides the generated manual and its cases.
    sections: Annotated[int, msgspec.Meta(ge=100, le=5000)] = 240  #: The generated manual's size.
    top_k: Annotated[int, msgspec.Meta(ge=1, le=100)] = 8  #: The results of one search.
    max_steps: Count | None = None  #: The most model calls for one case. Unset, the strategy decides.

    def __post_init__(self) -> None:
        if (self.manual is None) != (self.cases is None):
            raise InputError(
                "suite.manual and suite.cases go together. Give both, or neither for a generated manual."
            )
        if self.hops is not None and not self.hops:
            raise InputError("suite.hops is empty. List at least one length, as in 'suite.hops=[1,4]'.")
        if not self.generated:
            return
        if self.hops and max(self.hops) > MAX_HOPS:
            raise InputError(f"suite.hops has {max(self.hops)}, and a generated case has at most {MAX_HOPS}.")
        if self.answer_type or self.question or self.columns != CaseColumns():
            raise InputError(
                "suite.columns, suite.answer_type and suite.question describe your own cases. "
                "Give suite.manual and suite.cases too, or leave them out."
            )

    @property
    def generated(self) -> bool:
        return self.manual is None
