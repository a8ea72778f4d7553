"""What `stepsweep check` found."""

from dataclasses import dataclass
from html import escape

import polars as pl

from analysis.tables.display import counted
from orchestrator.checking.results import Mark, Remark
from suites.measures import is_simulated
from suites.printing import printable


@dataclass(frozen=True)
class CheckOutcome:
    strategies: tuple[str, ...]
    models: int
    lines: tuple[Remark, ...]
    notes: tuple[str, ...]  # what the user should know before the sweep

    @property
    def ready(self) -> bool:
        """Whether all that the chosen strategies need works."""
        return not any(line.state is Mark.FAILED for line in self.lines)

    @property
    def table(self) -> pl.DataFrame:
        rows = [
            (each.model, is_simulated(each.model), each.topic, each.state, each.text) for each in self.lines
        ]
        schema = {"model": str, "simulated": bool, "topic": str, "state": str, "text": str}
        return pl.DataFrame(rows, schema, orient="row")

    @property
    def conclusion(self) -> str:
        strategies = ", ".join(self.strategies)
        if self.ready:
            return f"Ready for {strategies}: {counted(self.models, 'model')} checked."
        failed: dict[str, dict[str, None]] = {}
        for line in self.lines:
            if line.state is Mark.FAILED:
                failed.setdefault(line.model, {})[line.topic] = None
        causes = "; ".join(f"{label} ({', '.join(topics)})" for label, topics in failed.items())
        return f"Not ready for {strategies}: {causes}."

    def __bool__(self) -> bool:
        return self.ready

    def __repr__(self) -> str:
        return "\n".join([*map(printable, (self.conclusion, *self.notes)), str(self.table)])

    def _repr_html_(self) -> str:
        said = "".join(f"<p>{escape(printable(line))}</p>" for line in (self.conclusion, *self.notes))
        with pl.Config(tbl_rows=-1, fmt_str_lengths=1000):
            return said + self.table._repr_html_()
