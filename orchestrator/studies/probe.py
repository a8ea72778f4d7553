"""The steps that `stepsweep probe` asks for again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from analysis.answers import Probe, Study
from orchestrator.config.convert import to_tree
from orchestrator.config.resolve import Config, Model, resolve
from orchestrator.config.schema import PromptFiles, Variants
from orchestrator.config.suite_loading import suite_tree
from orchestrator.planning.estimates.dry_run import opening_requests
from orchestrator.planning.rounds import Rounds, Work
from orchestrator.runs.run import StoredRun
from orchestrator.store.items import items_of
from orchestrator.store.rows import FAILED, OK, TEXT_COLUMNS, generation_of
from orchestrator.studies.probe_suite import ProbeCase, ProbeSuite
from providers.messages import Message
from suites.base import Generation, Item, Strategy, Suite
from suites.errors import InputError
from suites.grading.answers import reasoning_mark, whole_text
from suites.locating import locate
from suites.probing import ALONE, CONDITIONS, CORRUPTED_HISTORY
from suites.registry import PROBE
from suites.strategies.call_by_call import CallByCall
from suites.strategies.variants import VARIANT_MARK
from suites.waiting import run_to_end


@dataclass(frozen=True)
class WrongSteps:
    """A model's first wrong steps under one strategy."""

    probe: Probe  # what was chosen, and what was not
    cases: dict[str, ProbeCase]  # by generation id


def wrong_steps(source: StoredRun, config: Config, label: str) -> WrongSteps:
    """`config` is the probed run's own. The choice is the same each time, and grows with `probe.steps`."""
    rows = source.scored(["generation_id", "calls", "steps"]).filter(model=label)
    step, default = pl.col("first_error_step"), config.suite.default_strategies[0]
    erring = rows.filter(step.is_not_null(), status=OK)
    several = set(erring.filter(pl.col("calls") > 1)["strategy"])
    if isinstance(config.suite, CallByCall):
        several = set()  # its calls are one history, whatever the strategy
    strategy = min(
        set(erring["strategy"]),
        key=lambda name: (name in several, name.partition(VARIANT_MARK)[0] != default, name),
        default=default,
    )
    own = erring.filter(strategy=strategy).sort("generation_id").unique("item_key", maintain_order=True)
    # Asking for a step cannot explain why it was left out, or why one was added.
    is_missing = pl.col("first_error_type").is_in(["stopped_early", "skipped_step"]).fill_null(False)
    with_value = own.filter(~is_missing, step <= pl.col("steps"))
    chosen = with_value.sort(pl.col("generation_id").str.reverse()).head(config.run.probe.steps)
    not_probed = {
        "missing_step": len(own) - len(with_value),
        "other_strategy": len(erring.filter(pl.col("strategy") != strategy)),
        "no_wrong_step": len(rows.filter(step.is_null(), ~pl.col(source.suite.measures.headline), status=OK)),
        "failed": len(rows.filter(status=FAILED)),
    }
    probe = Probe(
        label,
        strategy,
        steps=len(chosen),
        has_more=len(chosen) < len(with_value),
        in_several_calls=strategy in several,
        not_probed={reason: count for reason, count in not_probed.items() if count},
    )
    is_known = strategy in config.strategies and strategy not in several
    asking = config.make_strategy(strategy if is_known else default)
    return WrongSteps(probe, dict(sorted(_cases(source, config.suite, chosen, asking))))


def _cases(
    source: StoredRun, suite: Suite[Any], rows: pl.DataFrame, asking: Strategy
) -> Iterator[tuple[str, ProbeCase]]:
    table = source.items().join(rows, on="item_key", how="semi")
    items = dict(zip(table["item_key"], items_of(table.to_arrow()), strict=True))
    for row in source.each_with_text(rows, TEXT_COLUMNS):
        item, number = items[row["item_key"]], row["first_error_step"]
        if row["prompt"] and row["model"] in source.manifest.imported:
            question = [Message("user", row["prompt"])]
        else:
            question = list(run_to_end(opening_requests(asking, item))[0].messages)
        own_text = text_before(suite, item, generation_of(row), number)
        yield row["generation_id"], ProbeCase(item, number, question, own_text)


def text_before(suite: Suite[Any], item: Item, generation: Generation, number: int) -> str | None:
    """Up to the end of the line with the step before. None where steps share a line, as in a JSON object."""
    if isinstance(suite, CallByCall):
        return suite.history(item, generation)
    place, text = locate(suite, item, generation, number - 2) if number > 1 else None, whole_text(generation)
    if place is None or not text[: place.end].endswith("\n"):
        return None
    # Chat templates drop the reasoning of earlier turns.
    return text[: place.end].replace(reasoning_mark(text) or "", "").strip()


def probing_config(config: Config, out: str) -> Config:
    """The probed run's models and limits. Each item holds its own prompt, so the run's are dropped."""
    temperature = config.run.probe.temperature
    changes = {
        "suite": {"factory": PROBE, "probed_suite": suite_tree(config.suite), "temperature": temperature},
        "strategies": None,
        "repeats": 1,
        "score": True,
        "savers": to_tree(replace(config.run.savers, precision=None)),
        "prompt": to_tree(PromptFiles()),
        "variants": to_tree(Variants()),
    }
    return resolve(config.source | changes, config.source).with_run(out=out, retry_all=config.run.retry_all)


class ProbeRounds(Rounds):
    command = "probe"

    def __init__(self, config: Config, found: Sequence[WrongSteps] = ()) -> None:
        """A resumed run needs no `found`, since it has planned its steps."""
        super().__init__(config)
        self._found = {each.probe.model: each for each in found}
        if not isinstance(config.suite, ProbeSuite):
            raise InputError("This run names the command probe, but holds no probes.")
        self._suite = config.suite

    def question(self, stored: Study | None) -> Study:
        probes = {each.model: each for each in (stored.probes if stored else ())}
        probes |= {label: each.probe for label, each in self._found.items()}
        return Study("probe", probes=tuple(probes.values()))

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        for model in models:
            if (found := self._found.pop(model.label, None)) is None:
                continue
            cases = [(self._suite.item_of(case, name), case) for name, case in found.cases.items()]
            for name in (ALONE,) if found.probe.in_several_calls else CONDITIONS:
                items = [
                    item
                    for item, case in cases
                    if name != CORRUPTED_HISTORY or self._suite.step(case).corruptible
                ]
                yield Work(model.label, name, items, self.config.run.probe.draws)
