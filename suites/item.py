"""One problem that a model is given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from suites.measures import Scalar


@dataclass(frozen=True, slots=True)
class Item:
    dataset: str
    item_id: str  # unique in its dataset, and the same however the grid grows
    steps: int
    sample: int  # its place among the dataset's items of this length; lower ones are sent first
    axes: Mapping[str, Scalar]
    data: Mapping[str, Any]  # plain JSON without NaN: all that prompts and grading need
