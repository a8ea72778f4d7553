"""The `suite.*` keys of a runbook."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from suites.errors import InputError
from suites.runbook.generated import LONGEST

Count = Annotated[int, Meta(ge=1)]
GENERATED_STEPS = (1, 2, 5, 10, 20, 50)


@dataclass(frozen=True)
class RunbookSettings:
    path: Path | None = None  #: The runbook's file. Unset, runbooks are generated.
    world: Path | None = None  #: A Python file whose class World answers the tools' calls.
    cases: Path | None = None  #: A table of cases, in place of the file's own or drawn ones.
    steps: tuple[Count, ...] = ()  #: The lengths, in required calls. Generated runbooks have 1 to 200.
    samples: Count = 20  #: Random items for each length.
    most_cases: Count | None = None  #: Takes only the first so many cases of each length.
    edge_cases: bool | None = None  #: With false, no edge cases are added to drawn ones.
    seed: int = 434  #: The seed of drawn cases.
    #: The most calls in an attempt. Unset, twice what it needs, plus 10.
    max_calls: Annotated[int, Meta(ge=1, le=10_000)] | None = None

    def __post_init__(self) -> None:
        if self.path is None and self.world:
            raise InputError("suite.world needs the runbook that it serves. Add suite.path=FILE.yaml.")
        if self.path is None and self.cases:
            raise InputError("suite.cases needs the runbook that they are for. Add suite.path=FILE.yaml.")
        if self.path is None and max(self.steps, default=0) > LONGEST:
            raise InputError(
                f"suite.steps: a generated runbook has 1 to {LONGEST} calls, not {max(self.steps)}."
            )
