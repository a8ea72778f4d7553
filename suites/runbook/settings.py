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
    path: Path | None = None
    world: Path | None = None
    cases: Path | None = None
    steps: tuple[Count, ...] = ()
    samples: Count = 20
    most_cases: Count | None = None
    edge_cases: bool | None = None
    seed: int = 434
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
