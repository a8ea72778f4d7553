"""What every attempt at a run has spent, including those that crashed with requests in flight."""

import msgspec

from analysis.tables.display import dollars
from orchestrator.store.batches import batch_records
from orchestrator.store.folder import Folder

SPEND = "spend"


class Spend(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    confirmed: float = 0.0  # from the token counts that servers reported
    unconfirmed: float = 0.0  # the most that requests with no such report can have cost
    by_model: dict[str, float] = {}  # of `confirmed`, by label

    @property
    def total(self) -> float:
        return self.confirmed + self.unconfirmed

    def __add__(self, other: "Spend") -> "Spend":
        sums = {label: self.by_model.get(label, 0) + usd for label, usd in other.by_model.items()}
        return Spend(
            self.confirmed + other.confirmed, self.unconfirmed + other.unconfirmed, self.by_model | sums
        )

    def __str__(self) -> str:
        more = f", and up to {dollars(self.unconfirmed)} unconfirmed" if self.unconfirmed > 1e-9 else ""
        return f"{dollars(self.confirmed)}{more}"


def spent_so_far(folder: Folder) -> Spend:
    total = Spend()
    for batch in batch_records(folder):
        total += Spend(batch.confirmed_usd, batch.unconfirmed_usd, {batch.model: batch.confirmed_usd})
    return sum(spend_by_file(folder).values(), total)


def spend_by_file(folder: Folder) -> dict[str, Spend]:
    """What each attempt has spent on live requests."""
    return folder.records(SPEND, Spend, "its spend is no longer counted")
