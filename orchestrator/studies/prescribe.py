"""The rounds of `stepsweep prescribe`: a pilot, and then the prescription on fresh items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from analysis.answers import Study
from analysis.questions.prescribe import Wanted, first_pilots
from analysis.questions.prescribe_words import announcement
from orchestrator.config import variants
from orchestrator.config.resolve import Config, Model
from orchestrator.config.schema import Variants
from orchestrator.planning.rounds import Rounds, Work
from orchestrator.runs.answering import advice_for, prescribe_question
from orchestrator.runs.results import grid_rows
from orchestrator.runs.run import StoredRun
from orchestrator.runs.stopped_loops import with_estimated_usage
from suites.base import Strategy
from suites.errors import InputError, short_list
from suites.strategies import stepwise
from suites.strategies.call_by_call import has_steps
from suites.strategies.prescribed import strategy_named


class PrescribeRounds(Rounds):
    command = "prescribe"

    def __init__(self, config: Config, say: Callable[[str], None]) -> None:
        """`say` is told what a confirmation will cost, before its first request."""
        super().__init__(config)
        suite, self._say = config.suite, say
        if not has_steps(suite):
            raise InputError(
                f"The {suite.name} suite cannot be taken step by step, so nothing is prescribed."
            )
        if config.run.variants != Variants() or config.run.repeats > 1:
            raise InputError("stepsweep prescribe takes no variants or repeats. Use prompt.* for one prompt.")
        for model in config.models:
            variants.refuse_identical_votes(config.run, model.config, model.key(""))
        self._source = suite.by_length()
        # A length that only edge cases have is not on offer.
        on_offer = (item.steps for item in suite.items() if item.steps in self._source.lengths)
        steps = config.run.prescribe.steps or max(on_offer)
        if steps not in (lengths := self._source.lengths):
            offered = (
                f"{lengths[0]} to {lengths[-1]:,}" if isinstance(lengths, range) else short_list(lengths)
            )
            raise InputError(f"prescribe.steps={steps}: this suite's items have the lengths {offered}.")
        self._asked = prescribe_question(suite, config.resolved(), steps)
        self._stock = cache(self._source.count_up_to)

    def question(self, stored: Study | None) -> Study:
        """A model that joins a decision later is held to its rule, even if no volume is given again."""
        if stored and stored.prescribed_for and not self._asked.volume:
            self._asked = replace(self._asked, volume=stored.prescribed_for.volume)
        return Study("prescribe", prescribed_for=self._asked)

    def identity(self) -> Mapping[str, Any]:
        settings = {"prescribe.steps": self._asked.steps, "prescribe.target": self._asked.target}
        return {**super().identity(), **settings, "datasets": sorted(self._source.datasets)}

    def may_change(self, run: StoredRun) -> Sequence[str]:
        """A pilot serves any target. Choosing one after a confirmation's results would flatter the model."""
        confirming = any(each.strategy.startswith(stepwise.NAME) for each in run.manifest.planned)
        return () if confirming else ("prescribe.target",)

    def strategy(self, name: str) -> Strategy:
        run = self.config.run
        return strategy_named(self.config.suite, name, run.stepwise, variants.prompted_by(run.prompt))

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        rows = with_estimated_usage(run, grid_rows(run)) if run.manifest.planned else None
        for model in models:
            if rows is None:
                wanted = first_pilots(self._asked)
            else:
                advice, wanted = advice_for(run, rows, self._asked, model.label, self._stock)
                if wanted and advice.prescription and not advice.measured:
                    self._say(announcement(advice))
            yield from (self._work(model, each) for each in wanted)

    def _work(self, model: Model, wanted: Wanted) -> Work:
        return Work(model.label, wanted.strategy, self._source.draw(wanted.steps, wanted.places))
