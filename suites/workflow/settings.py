"""The `suite.*` keys of a custom workflow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec


@dataclass(frozen=True)
class WorkflowSettings:
    path: Path | None = None
    steps: tuple[Annotated[int, msgspec.Meta(ge=1)], ...] = ()
    samples: Annotated[int, msgspec.Meta(ge=1)] = 50
    seed: int = 434
    most_cases: Annotated[int, msgspec.Meta(ge=1)] | None = None
