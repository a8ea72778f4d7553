"""Progress for each model: a live table on a terminal, plain lines elsewhere."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from analysis.tables.display import counted, duration, marked
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.driver.throughput import Throughput
from orchestrator.planning.plan import ModelPlan
from orchestrator.store.spend import Spend
from providers.scrubbing import Scrubber
from suites.measures import is_simulated
from suites.printing import printable

_FIRST_LINES_S, _LONGEST_BETWEEN_LINES_S = 10.0, 120.0
_COLUMNS = ("model", "done", "rate", "tokens/s", "replicas", "failed", "correct", "time left", "")
_COLUMNS_IF_FILLED = ("tokens/s", "replicas")


@dataclass(frozen=True)
class ModelStatus:
    plan: ModelPlan
    progress: ModelProgress  # since it was planned
    state: str
    steady: bool = True  # False where results come in bursts, so that a rate would mislead
    tokens_per_s: float = 0.0
    replicas: int = 0  # of its managed server

    @property
    def label(self) -> str:
        return self.plan.model.label


def notice_console() -> Console:
    """Where all but a command's results are printed."""
    return Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def say(notice: str) -> None:
    notice_console().print(printable(notice))


class Progress:
    def __init__(self, console: Console, scrub: Scrubber) -> None:
        self._console, self._scrub = console, scrub
        self._live: Live | None = None
        self._rates: dict[str, Throughput] = defaultdict(Throughput)
        self._printed: dict[str, tuple[object, ...]] = {}
        self._gap = _FIRST_LINES_S
        self._lines_due = 0.0
        self._overrides: Callable[[], Sequence[ModelStatus]] = tuple

    def say(self, message: str) -> None:
        with self._unless_hung_up():
            self._console.print(Text(printable(self._scrub(message))), soft_wrap=True)

    @contextmanager
    def showing(self) -> Iterator[None]:
        if not self._console.is_terminal:
            yield
            return
        self._live = live = Live(console=self._console, auto_refresh=False)
        with self._unless_hung_up():
            live.start()
        try:
            yield
        finally:
            self._live = None
            with self._unless_hung_up():
                live.stop()

    @contextmanager
    def overriding(self, statuses: Callable[[], Sequence[ModelStatus]]) -> Iterator[None]:
        """Shows these in place of what `update` is told of the same models."""
        self._overrides = statuses
        try:
            yield
        finally:
            self._overrides = tuple

    @contextmanager
    def _unless_hung_up(self) -> Iterator[None]:
        """A terminal or a pipe that has closed must not cost the replies in flight."""
        try:
            yield
        except (OSError, SystemExit):  # Rich exits on a broken pipe.
            self._console.quiet = True

    def update(
        self, models: Sequence[ModelStatus], spent: Spend, last: bool = False, gpus: tuple[int, int] = (0, 0)
    ) -> None:
        """`gpus` counts those in use, and all that the sweep may use."""
        now = time.monotonic()
        overrides = {model.label: model for model in self._overrides()}
        rows = [self._cells(overrides.get(model.label, model), now) for model in models]
        notes = [f"Spent {spent}."] if spent.total else []
        if gpus[1] and not last:
            notes.append(f"{gpus[0]} of {counted(gpus[1], 'GPU')} in use.")
        if self._live:
            if any(is_simulated(model.label) for model in models):
                notes.append("sim-* models are simulated.")
            with self._unless_hung_up():
                self._live.update(_table(rows, " ".join(notes)), refresh=True)
        elif last or now >= self._lines_due:
            self._lines_due, self._gap = now + self._gap, min(self._gap * 1.25, _LONGEST_BETWEEN_LINES_S)
            self._print_lines(rows, notes)

    def _print_lines(self, rows: list[tuple[str, ...]], notes: list[str]) -> None:
        changed = [row for row in rows if self._printed.get(row[0]) != _news_in(row)]
        for row in changed:
            label, done, rate, tokens, replicas, failed, correct, left, state = row
            self._printed[label] = _news_in(row)
            parts = [f"{done} done", rate, tokens and f"{tokens} tokens/s"]
            parts += [replicas and counted(int(replicas), "replica"), f"{failed} failed"]
            parts += [correct and f"{correct} correct so far", left and f"{left} left", state]
            self.say(f"{marked(label, is_simulated(label))}: {', '.join(filter(None, parts))}")
        for note in notes if changed else ():
            self.say(note)

    def _cells(self, model: ModelStatus, now: float) -> tuple[str, ...]:
        progress, stored = model.progress, model.plan.stored
        graded, correct = model.plan.graded + progress.graded, model.plan.correct + progress.correct
        ended = stored + progress.ok + progress.failed
        has_yet_to_begin = ended == stored and bool(model.state)
        rate = self._rates[model.label].per_second(now, ended, restart=has_yet_to_begin)
        if progress.finished or not model.steady:
            rate = 0.0
        shows_replicas = model.replicas > 1 or (model.replicas and model.plan.model.config.serve.gpus)
        shown_rate = f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min"
        # A generation of many calls can take hours, and the sweep must not look stuck meanwhile.
        calls = f"{counted(progress.replies, 'call')} answered" if progress.has_conversations else ""
        return (
            model.label,
            f"{stored + progress.ok:,}/{ended + progress.left:,}",
            shown_rate if rate > 0 else "",
            f"{model.tokens_per_s:,.0f}" if model.tokens_per_s >= 1 else "",
            str(model.replicas) if shows_replicas and not progress.finished else "",
            f"{progress.failed:,}",
            f"{correct / graded:.0%} of {graded:,}" if graded else "",
            duration(progress.left / rate) if rate > 0 else "",
            "stopped" if progress.stopped and progress.finished else self._scrub(model.state) or calls,
        )


def _news_in(row: tuple[str, ...]) -> tuple[str, ...]:
    cells = dict(zip(_COLUMNS, row, strict=True))
    return cells["done"], cells["replicas"], cells["failed"], cells[""]


def _table(rows: Sequence[tuple[str, ...]], caption: str) -> Table:
    table = Table(
        box=None, caption=Text(caption) if caption else None, caption_justify="left", pad_edge=False
    )
    shown = {
        at: title
        for at, title in enumerate(_COLUMNS)
        if title not in _COLUMNS_IF_FILLED or any(row[at] for row in rows)
    }
    for title in shown.values():
        table.add_column(title, justify="left" if title in ("model", "") else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(row[at])) for at in shown))
    return table
