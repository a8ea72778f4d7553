"""What an import did."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ImportResult:
    """The counts are of generations. Printed, it is what `stepsweep import` prints."""

    run: str  # the run's address
    added: int
    known: int  # the run had them already
    replaced: int = 0  # the run had them, and the source has since retried or withdrawn them
    missing: int = 0  # the run's imported logs planned them, and none holds a reply
    models: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # each file that was skipped, and whatever could not be told for sure
    unfit: tuple[str, ...] = ()  # each row that did not fit, with its cause

    @property
    def summary(self) -> str:
        parts = [f"Imported {self.added:,} generations into {self.run}"]
        if self.known:
            parts.append(f"{self.known:,} were already there")
        if self.replaced:
            parts.append(f"{self.replaced:,} were replaced, since their source retried or withdrew them")
        if self.missing:
            parts.append(f"{self.missing:,} were planned and are missing")
        if self.unfit:
            parts.append(f"{len(self.unfit):,} did not fit, and count as failed")
        return "; ".join(parts)

    def __str__(self) -> str:
        return "\n".join([*self.warnings, self.summary])

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))
