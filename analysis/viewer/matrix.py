"""Lays several generations of one item side by side, with a line for each step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from analysis.marking import Marked, Step


@dataclass(frozen=True)
class Line:
    """Its heading and reference hold for every column. What holds for only some stands in their cells."""

    name: str
    cells: list[Step | None]

    @property
    def heading(self) -> str:
        instructions = {step.view.instruction for step in self.cells if step}
        return instructions.pop() if len(instructions) == 1 else self.name

    @property
    def reference(self) -> str | None:
        """None where it depends on what came before, as the calls that a runbook permits do."""
        references = {step.view.expected for step in self.cells if step and step.view.expected} or {""}
        return references.pop() if len(references) == 1 else None

    def remark(self, step: Step) -> str:
        return step.view.instruction.removeprefix(self.heading).strip()


def lines(cards: Sequence[Marked]) -> list[Line]:
    """Steps that only some generations took stand before the next step that they share with others."""
    found: dict[tuple[str, int], Line] = {}
    order: list[Line] = []
    for column, card in enumerate(cards):
        seen, new = Counter[str](), list[Line]()
        for step in card.steps:
            seen[name := step.view.instruction.partition(" (")[0]] += 1
            if (line := found.get((name, seen[name]))) is None:
                new.append(line := found.setdefault((name, seen[name]), Line(name, [None] * len(cards))))
            elif new:
                place = next(at for at, each in enumerate([*order, line]) if each is line)
                order[place:place], new = new, []
            line.cells[column] = step
        order += new
    return order
