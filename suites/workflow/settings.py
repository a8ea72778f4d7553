"""The `suite.*` keys of a custom workflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec


@dataclass(frozen=True)
class WorkflowSettings:
    path: Path | None = None
    cases: Path | None = None  # a table, in place of the file's own cases or drawn ones
    steps: tuple[Annotated[int, msgspec.Meta(ge=1)], ...] = ()
    samples: Annotated[int, msgspec.Meta(ge=1)] = 50
    seed: int = 434
    most_cases: Annotated[int, msgspec.Meta(ge=1)] | None = None
    edge_cases: bool | None = None  # None adds them, except to the run of a release that had none
