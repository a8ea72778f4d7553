"""The `suite.*` keys of a custom workflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec


@dataclass(frozen=True)
class WorkflowSettings:
    path: Path | None = None  #: The workflow's file.
    cases: Path | None = None  #: A table of cases, in place of the file's own or drawn ones.
    steps: tuple[Annotated[int, msgspec.Meta(ge=1)], ...] = ()  #: Keeps only these lengths.
    samples: Annotated[int, msgspec.Meta(ge=1)] = 50  #: Random items for each length.
    seed: int = 434  #: The seed of drawn cases.
    #: Takes only the first so many cases of each length.
    most_cases: Annotated[int, msgspec.Meta(ge=1)] | None = None
    edge_cases: bool | None = None  #: Unset, edge cases are added, except to a run that began with none.
