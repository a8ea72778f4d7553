"""What `stepsweep.horizon`, `probe` and `prescribe` return."""

from dataclasses import dataclass
from html import escape
from typing import Any

import polars as pl

from analysis.answers import Advice, Decision, Horizon, Probe, Study
from analysis.questions import entries
from analysis.questions.wording import paragraphs
from suites.printing import printable


@dataclass(frozen=True, repr=False)
class Answer:
    """A question's answer for each model that was asked about. It prints as the command's sentences."""

    study: Study
    path: str | None  # of its run; None where there was nothing to ask, and so no run
    left: int = 0  # generations that a resume would make

    @property
    def horizons(self) -> tuple[Horizon, ...]:
        return self.study.horizons

    @property
    def probes(self) -> tuple[Probe, ...]:
        return self.study.probes

    @property
    def advice(self) -> tuple[Advice, ...]:
        return self.study.advice

    @property
    def decision(self) -> Decision | None:
        """Which model to take, where `prescribe.volume` was given."""
        return self.study.decision

    @property
    def finished(self) -> bool:
        """Whether nothing is left to send, and every model's answer could be measured."""
        return not (
            self.left
            or (self.decision and self.decision.unfinished)
            or any(each.place == "unmeasured" for each in self.horizons)
            or any(each.steps and not each.diagnosis for each in self.probes)
            or any(each.status in ("unfinished", "unmeasured") for each in self.advice)
        )

    @property
    def table(self) -> pl.DataFrame:
        """A row for each model, and for a horizon each strategy."""
        return entries.table(self.study)

    def entries(self) -> list[dict[str, Any]]:
        """What the command prints with `--json`."""
        return entries.entries(self.study)

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(sentences) for sentences in self._paragraphs())

    def _repr_html_(self) -> str:
        said = (
            f"<p><strong>{escape(first)}</strong> {escape(' '.join(rest))}</p>"
            for first, *rest in self._paragraphs()
        )
        return "".join(said) + self.table._repr_html_()

    def _paragraphs(self) -> list[list[str]]:
        return [list(map(printable, sentences)) for sentences in paragraphs(self.study, self.path or "RUN")]
