"""The arithmetic suite."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from suites.arithmetic import importing, items, simulated, stepping
from suites.arithmetic.grading import COLUMNS, FLAGS, GradedReply
from suites.arithmetic.procedure import MAX_STEPS
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.strategies import catalog
from suites.base import Generation, Imported, Item, StepView, Strategy, Suite, digest
from suites.by_length import ItemsByLength
from suites.errors import InputError
from suites.grading import taxonomy
from suites.grading.version import code_version
from suites.measures import Column, Measures, Published, Scalar, Subset

_AXES = {
    "inputs": Column(str, "Inputs"),
    "operation": Column(str, "Operation"),
    "look_back": Column(int, "Look-back"),
    "soundness": Column(str, "Soundness"),
    "forgiveness": Column(str, "Steps that forgive an error"),
    "largest_value": Column(str, "Largest value"),
}
# From the authors' run_benchmark.py, with its defaults.
_PROTOCOL: Mapping[str, Scalar] = {
    "provider": "openai_completions",
    "system": None,
    "temperature": 0,
    "top_p": None,
    "stop": None,
    "max_tokens": 32_000,
    "context": 32_768,
    "server": "vllm --dtype float16",
}


class ArithmeticSuite(Suite[ArithmeticSettings]):
    name = "arithmetic"
    settings_type = ArithmeticSettings
    default_strategies = ("trace",)
    stepper_type = stepping.ArithmeticStepper
    by_length_settings = (("variant", "strict"),)
    steps_are_alike = True
    reference = staticmethod(stepping.reference)
    record = staticmethod(items.record)
    simulate = staticmethod(simulated.respond)
    worked_reply = staticmethod(simulated.worked_reply)

    @cached_property
    def measures(self) -> Measures:
        return Measures(
            axes=_AXES,
            scores=COLUMNS,
            headline="paper_first_correct",
            outcomes=taxonomy.OUTCOMES,
            summary=(
                "paper_any_correct",
                "paper_answered",
                "paper_execution",
                "first_correct",
                "final_correct",
                "steps_correct",
            ),
            flags=tuple(FLAGS),
            breakdowns=("look_back", "operation", "inputs", "soundness", "forgiveness", "largest_value"),
            mixes=("outcome", "paper_execution"),
            traced="traced_steps",
            position="paper_answer_position",
            answer="answer",
            relative_error="answer_error",
            subset=Subset("Sound items, our scoring", "soundness", "sound", "first_correct"),
            published=Published(
                source="Panda et al., arXiv 2605.00817",
                by_steps={5: 0.61, 95: 0.20},
                departures=tuple(_departures(self.settings)),
                protocol=_PROTOCOL,
                # The authors reached this one through a hosted API.
                exceptions={"openai/gpt-oss-120b": {"provider": "openai", "server": None}},
                comparable=self.settings.variant == "paper"
                and set(self.settings.datasets()) == set(ArithmeticSettings().datasets()),
            ),
        )

    @cached_property
    def scorer_version(self) -> str:
        settings = self.settings
        return digest(
            code_version(GradedReply.__module__), str(settings.tolerance), str(bool(settings.prompts))
        )

    def identity(self) -> Mapping[str, Scalar]:
        settings = self.settings
        prompts = load_prompts(settings.prompts).values() if settings.prompts else ()
        return {
            "suite.seed": settings.seed,
            "suite.variant": settings.variant,
            "suite.prompts": digest(*(prompt.digest for prompt in prompts)) if prompts else None,
        }

    def items(self) -> Iterator[Item]:
        settings = self.settings
        grid = settings.datasets(), settings.steps, settings.samples
        return items.generate(*grid, settings.seed, settings.variant, with_value_axes=self.needs_axes)

    def published_items(self) -> Iterator[Item]:
        paper = ArithmeticSettings()
        return items.generate(
            paper.datasets(), set(paper.steps) & set(self.settings.steps), with_value_axes=False
        )

    def item_count(self) -> int | None:
        settings = self.settings
        return len(settings.datasets()) * len(set(settings.steps)) * settings.samples

    def by_length(self) -> ItemsByLength:
        if self.settings.variant != "strict":
            raise InputError(
                f"The items of suite.variant={self.settings.variant} forgive errors, so a length found on "
                "them would be too long. Leave suite.variant out, or set it to strict."
            )
        datasets, seed = self.settings.datasets(), self.settings.seed
        # This names every dataset that cannot be drawn, before anything is sent.
        next(items.generate(datasets, [2], 1, seed, "strict"))
        names = [dataset.name for dataset in datasets]
        return ItemsByLength(range(1, MAX_STEPS + 1), names, partial(items.at_places, datasets, seed))

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return catalog.makers(self.settings)

    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        return GradedReply(item, generation, self.settings).scores()

    def prompt_fields(self, item: Item) -> Mapping[str, str]:
        return {"procedure": item.data["algorithm"], "x": str(item.data["x"]), "y": str(item.data["y"])}

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        return "procedure", "x", "y"

    def explain(self, item: Item, generation: Generation) -> list[StepView]:
        return GradedReply(item, generation, self.settings).step_views()

    def misworked_steps(self, item: Item, generation: Generation) -> int:
        return GradedReply(item, generation, self.settings).misworked_steps()

    def records(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """No item is made, so each procedure is neither parsed nor worked out twice."""
        settings = self.settings
        grid = settings.datasets(), settings.steps, settings.samples
        for draw, dataset, sample in items.draws(*grid, settings.seed, settings.variant):
            yield dataset.name, items.record_of(draw, items.id_of(draw.procedure, sample))

    def read_generations(self, path: Path) -> Iterator[Imported]:
        return importing.read_generations(path, self.settings)

    def logged_item(self, prompt: str, fields: Mapping[str, Any]) -> Item | None:
        return importing.item_of_prompt(prompt, self.settings)


def _departures(settings: ArithmeticSettings) -> Iterator[str]:
    paper = ArithmeticSettings()
    if not settings.prompts:
        yield "our wording of the prompt, not the authors'"
    if settings.variant != paper.variant:
        yield f"the {settings.variant} variant's items, not the paper's"
    if settings.seed != paper.seed:
        yield f"seed {settings.seed}, not {paper.seed}"
    ours, theirs = set(settings.datasets()), set(paper.datasets())
    if ours != theirs:
        others = f", and {len(ours - theirs)} more" if ours - theirs else ""
        yield f"{len(ours & theirs)} of the paper's {len(theirs)} datasets{others}"
    if set(settings.steps) != set(paper.steps):
        yield f"lengths {', '.join(map(str, sorted(set(settings.steps))))}, not 5, 15, ... 95"
    if settings.samples != paper.samples:
        yield f"a sample of {settings.samples} per dataset and length, not {paper.samples}"
