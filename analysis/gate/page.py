"""The gate's verdicts as Markdown, for a comment on a pull request.

Whatever may hold a user's or a model's text is set as code. Nowhere else does GitHub leave mentions,
references and bare addresses alone.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from analysis import compare_horizons
from analysis.tables import display
from suites.printing import printable

if TYPE_CHECKING:
    from analysis.gate.verdicts import Cost, Example, GateResult, Verdict

# GitHub takes 65,536 characters. This leaves room for what a workflow adds.
MOST_BYTES = 60_000
_MOST_STEPS, _MOST_LINES, _LONGEST_LINE, _LONGEST_NAME = 5, 12, 300, 120


def markdown(result: "GateResult") -> str:
    """Failures come first. Verdicts that would pass the limit are counted, and not shown."""
    verdicts = sorted(result.verdicts, key=lambda each: each.passed)
    passed = sum(each.passed for each in verdicts)
    parts = [f"## stepsweep gate: {_word(result.passed)}", f"{passed:,} of {len(verdicts):,} passed."]
    room = MOST_BYTES - 300
    for shown, verdict in enumerate(verdicts):
        section = "\n\n".join(_section(result, verdict))
        if (room := room - len(section.encode()) - 2) < 0:
            failed = sum(not each.passed for each in verdicts[shown:])
            parts.append(f"{len(verdicts) - shown:,} more do not fit here, of which {failed:,} failed.")
            break
        parts.append(section)
    return "\n\n".join(parts) + "\n"


def _section(result: "GateResult", verdict: "Verdict") -> Iterator[str]:
    yield f"### {_word(verdict.passed)} {_code(verdict.name)}"
    if change := verdict.change:
        amount = display.change(vars(change), change.is_share) + (" points" if change.is_share else "")
        items = display.counted(change.items, "item")
        yield f"**Change from the baseline:** {amount} in {_code(change.metric)}, on {items}."
    if verdict.ratio:
        multiple = compare_horizons.amount(verdict.ratio, "the baseline's")
        yield f"**Horizon:** {multiple}."
    before = f" The baseline: {_cost(verdict.baseline_cost)}" if verdict.baseline_cost else ""
    yield f"**Cost:** {_cost(verdict.cost)}{before}"
    if failures := [check.text for check in verdict.checks if not check.passed]:
        yield "**Why it fails:**"
        yield _block(failures)
    if warnings := [check.text for check in verdict.checks if check.is_warning]:
        yield "**Worth a look:**"
        yield _block(warnings)
    if verdict.failing:
        yield (
            "**Steps that fail:**"
            if verdict.failing[0].baseline_items is None
            else "**Steps that newly fail:**"
        )
    for step in verdict.failing[:_MOST_STEPS]:
        earlier = "" if step.baseline_items is None else f", against {_items(step.baseline_items)} before"
        yield f"First wrong at {_code(step.step)}: {_items(step.items)}{earlier}."
        yield _block(_example(result.example(step)))
    if rest := verdict.failing[_MOST_STEPS:]:
        yield f"`--json` has {display.counted(len(rest), 'more step')}."
    passed = (check.text for check in verdict.checks if check.passed and not check.is_warning)
    if lines := [*passed, *verdict.notes]:
        yield f"<details><summary>Notes, and checks that passed</summary>\n\n{_block(lines)}\n\n</details>"


def _example(example: "Example") -> list[str]:
    return [f"{name:<12}{text}" for name, text in vars(example).items() if text]


def _cost(cost: "Cost | None") -> str:
    if cost is None:
        return "not known, since no generation has a price."
    # Two dollar signs on one line would be set as a formula.
    total, each = (_code(display.dollars(usd)) for usd in (cost.usd, 1000 * cost.usd / cost.generations))
    unpriced = f" That leaves out {cost.unpriced:,} with no price." if cost.unpriced else ""
    return f"{total} for {display.counted(cost.generations, 'generation')}, or {each} a thousand.{unpriced}"


def _items(count: float) -> str:
    """With repeats, an item counts by the share of its replies that went wrong."""
    return display.counted(int(count), "item") if count.is_integer() else f"{count:,.1f} items"


def _word(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


def _code(text: str) -> str:
    line = _clipped(text, _LONGEST_NAME)
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line or not line.strip() else f"`{line}`"


def _block(texts: Sequence[str]) -> str:
    lines = [_clipped(text, _LONGEST_LINE) for text in texts[:_MOST_LINES]]
    if len(texts) > _MOST_LINES:
        lines.append(f"... and {len(texts) - _MOST_LINES:,} more.")
    fence = _fence(" ".join(lines), 3)
    return "\n".join([f"{fence}text", *lines, fence])


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row, so that nothing in it ends the code."""
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))


def _clipped(text: str, most: int) -> str:
    # GitHub takes no more than 80 backticks as one mark.
    line = re.sub("`{10,}", "`````...", printable(text[: most + 1]))
    return line if len(line) <= most else f"{line[:most]}..."
