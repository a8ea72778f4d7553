"""What the gate is asked, what it answers, and how that is written out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl
from rich.console import Console

from analysis import pages
from analysis.gate import page
from analysis.results import Detail, Results
from analysis.statistics.horizon_ratio import Ratio
from analysis.tables import display
from analysis.tables.terminal import say
from suites.errors import InputError
from suites.measures import is_simulated
from suites.printing import printable

DEFAULT_MINIMUM = 0.9
ANSWER = "the answer"  # stands for the failing step where a wrong reply shows no wrong one
_MOST_LISTED = 10


@dataclass(frozen=True)
class Rule:
    model: str | None = None  # every one by default
    strategy: str | None = None
    metric: str | None = None
    minimum: float | None = None  # DEFAULT_MINIMUM, unless there is a baseline
    up_to: int | None = None
    baseline: Results | None = None
    max_drop: float = 0.02
    min_samples: int = 30

    @property
    def least(self) -> float:
        return DEFAULT_MINIMUM if self.minimum is None else self.minimum


@dataclass(frozen=True)
class Change:
    """The run's score less the baseline's, with its 95% interval."""

    metric: str
    is_share: bool
    items: int
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Check:
    passed: bool
    text: str
    change: Change | None = None  # where it is the check on the whole against a baseline
    is_warning: bool = False  # it passed, but only for want of evidence
    ratio: Ratio | None = None  # where it is the check on a horizon against a baseline's


@dataclass(frozen=True)
class FailingStep:
    """A step at which replies first go wrong. An item counts by the share of its replies that do."""

    step: str
    items: float
    baseline_items: float | None
    item_id: str  # these two are of its example
    generation_id: str


@dataclass(frozen=True)
class Example:
    item: str
    instruction: str | None
    expected: str | None
    given: str | None


@dataclass(frozen=True)
class Cost:
    usd: float
    generations: int  # that have a cost
    unpriced: int  # that were scored, and have none


@dataclass(frozen=True)
class Verdict:
    model: str
    strategy: str
    checks: Sequence[Check]
    notes: Sequence[str] = ()  # shown beside the checks, and not judged
    failing: Sequence[FailingStep] = ()  # with a baseline, those that fail more often than in it
    cost: Cost | None = None
    baseline_cost: Cost | None = None

    @property
    def change(self) -> Change | None:
        return next((check.change for check in self.checks if check.change), None)

    @property
    def ratio(self) -> Ratio | None:
        """The run's horizon over the baseline's, where both are searches."""
        return next((check.ratio for check in self.checks if check.ratio), None)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def name(self) -> str:
        return display.marked(f"{self.model} / {self.strategy}", is_simulated(self.model))

    @property
    def heading(self) -> str:
        return f"{'PASS' if self.passed else 'FAIL'} {self.name}"


@dataclass(frozen=True, repr=False)
class GateResult:
    """What `stepsweep.gate` returns. It is true only where every verdict passed."""

    verdicts: Sequence[Verdict]
    detail: Callable[[str], Detail] = field(compare=False)  # reads an example from the run

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    @property
    def table(self) -> pl.DataFrame:
        """A row for each check."""
        rows = [
            (each.model, each.strategy, check.passed, check.text)
            for each in self.verdicts
            for check in each.checks
        ]
        return pl.DataFrame(rows, ["model", "strategy", "passed", "check"], orient="row")

    def example(self, step: FailingStep) -> Example:
        views = self.detail(step.generation_id).steps
        # A reply that shows no steps lacks them all, and is best shown by its answer, which comes last.
        wrong = next((each for each in views if each.verdict == "wrong"), None)
        lacking = [each for each in views if each.verdict == "missing"]
        if (view := wrong or (lacking[-1 if step.step == ANSWER else 0] if lacking else None)) is None:
            return Example(step.item_id, None, None, None)
        return Example(step.item_id, view.instruction, view.expected, view.given or "(nothing)")

    def markdown(self) -> str:
        """The page of `--markdown`."""
        return page.markdown(self)

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return {"passed": self.passed, "verdicts": list(map(self._entry, self.verdicts))}

    def _entry(self, verdict: Verdict) -> dict[str, Any]:
        return asdict(verdict) | {
            "passed": verdict.passed,
            "simulated": is_simulated(verdict.model),
            "change": asdict(verdict.change) if verdict.change else None,
            "ratio": asdict(verdict.ratio) if verdict.ratio else None,
            "checks": [
                {"passed": each.passed, "warning": each.is_warning, "text": each.text}
                for each in verdict.checks
            ],
            "failing": [asdict(each) | {"example": asdict(self.example(each))} for each in verdict.failing],
        }

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(printable(text) for text, _ in _styled_lines(self.verdicts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return pages.for_notebook(
            [
                pages.Block(each.heading, lines=[*map(_line, each.checks), *each.notes])
                for each in self.verdicts
            ]
        )


def too_few(where: str, items: int, rule: Rule) -> Check:
    needed = max(rule.min_samples, items + 1)
    return Check(False, f"{where}: too few samples, {display.counted(items, 'item')} of the {needed} needed.")


def first_few(failures: Sequence[str]) -> list[Check]:
    """A failed check for each of the first few, and one that counts the rest."""
    rest = len(failures) - _MOST_LISTED
    more = [f"The same holds for {rest:,} more."] if rest > 0 else []
    return [Check(False, text) for text in (*failures[:_MOST_LISTED], *more)]


def print_verdicts(verdicts: Sequence[Verdict], console: Console) -> None:
    for text, style in _styled_lines(verdicts):
        say(console, text, style)


def _styled_lines(verdicts: Sequence[Verdict]) -> Iterator[tuple[str, str]]:
    for verdict in verdicts:
        yield verdict.heading, "bold green" if verdict.passed else "bold red"
        for check in verdict.checks:
            yield f"  {_line(check)}", "yellow" if check.is_warning else "" if check.passed else "red"
        yield from ((f"  note {note}", "dim") for note in verdict.notes)
    yield f"{sum(verdict.passed for verdict in verdicts)} of {len(verdicts)} passed.", "bold"


def write_junit(verdicts: Sequence[Verdict], path: Path) -> None:
    counts = {"tests": str(len(verdicts)), "failures": str(sum(not each.passed for each in verdicts))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="stepsweep gate", errors="0", skipped="0")
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname="stepsweep.gate", name=printable(verdict.name)
        )
        if failures := [printable(check.text) for check in verdict.checks if not check.passed]:
            ElementTree.SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
        lines = map(printable, [*map(_line, verdict.checks), *verdict.notes])
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    ElementTree.indent(root)
    with _writing(path, "--junit"):
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def write_markdown(result: GateResult, path: Path) -> None:
    text = result.markdown()
    with _writing(path, "--markdown"):
        path.write_text(text, encoding="utf-8")


@contextmanager
def _writing(path: Path, option: str) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another {option} file.") from error


def _line(check: Check) -> str:
    mark = "warn" if check.is_warning else "ok  " if check.passed else "FAIL"
    return f"{mark} {check.text}"
