"""The suite of a probe's run. An item is one wrong step of another run, and a strategy is a way of asking."""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Annotated, Any

import msgspec

from orchestrator.config.suite_loading import load_suite
from providers.messages import Message, Reply, Request, ToolCall
from suites import probing
from suites.base import Ask, Generation, Item, StepView, Strategy, Suite, digest
from suites.grading.version import code_version
from suites.measures import Column, Measures, Scalar
from suites.probing import ProbedStep
from suites.registry import PROBE
from suites.simulation import follow_ups
from suites.strategies.call_by_call import CallByCall, Probed

SOURCE = "source"
_CALLS_NOTE = "tool_calls"
MEASURES = Measures(
    axes={"kind": Column(str, "Kind of step"), SOURCE: Column(str, "Probed generation")},
    scores={
        "step_correct": Column(bool, "Step correct"),
        "outcome": Column(str, "Outcome"),
        "first_error_step": Column(int, "First wrong step"),
        "first_error_type": Column(str, "First error"),
        "given": Column(str, "Value given"),
    },
    headline="step_correct",
    outcomes=("correct", "step_error", "unreadable"),
    breakdowns=("kind",),
    answer="given",
)


class ProbeCase(msgspec.Struct):
    """An item's data."""

    item: Item
    number: int
    question: list[Message]
    own_text: str | None


@dataclass(frozen=True)
class ProbeSettings:
    probed_suite: Mapping[str, Any] = field(default_factory=dict)
    # Where the model's own is 0. The step was chosen for failing there, so only other draws tell anything.
    temperature: Annotated[float, msgspec.Meta(gt=0, le=2)] = 0.7


class ProbeSuite(Suite[ProbeSettings]):
    name = PROBE
    settings_type = ProbeSettings
    default_strategies = probing.CONDITIONS

    @cached_property
    def probed(self) -> Suite[Any]:
        return load_suite(dict(self.settings.probed_suite))

    @property
    def module(self) -> str:
        return self.probed.module

    @property
    def measures(self) -> Measures:
        return MEASURES

    @cached_property
    def scorer_version(self) -> str:
        stepper = self.probed.stepper_type.__module__ if self.probed.stepper_type else ""
        if isinstance(self.probed, CallByCall):
            stepper = self.probed.module
        return digest(self.probed.scorer_version, code_version(stepper), code_version(__name__))

    def identity(self) -> Mapping[str, Scalar]:
        return {"probed suite": self.probed.name, "probe.temperature": self.settings.temperature}

    def items(self) -> Iterator[Item]:
        """They come from the run that is probed."""
        return iter(())

    def item_of(self, case: ProbeCase, generation_id: str) -> Item:
        step, source = self.step(case), case.item
        axes = {"kind": step.kind, SOURCE: generation_id}
        name = f"{source.item_id}@{case.number}"
        return Item(source.dataset, name, case.number, source.sample, axes, msgspec.to_builtins(case))

    def step(self, case: ProbeCase) -> Probed:
        if isinstance(self.probed, CallByCall):
            return self.probed.probed(case.item, case.number, case.own_text)
        return ProbedStep(self.probed, case.item, case.number)

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        stepper = self.probed.stepper_type
        wording = {"prompt": digest(probing.FOLLOW_UP, stepper.wording, stepper.step_form) if stepper else ""}
        if isinstance(self.probed, CallByCall):
            wording = {"prompt": self.probed.probe_wording}
        return {name: partial(Strategy, partial(self._ask, name), wording, 1) for name in probing.CONDITIONS}

    async def _ask(self, condition: str, item: Item, ask: Ask) -> Generation:
        case = msgspec.convert(item.data, ProbeCase)
        request = self.step(case).request(condition, case.question, case.own_text)
        reply = await ask(replace(request, temperature_if_zero=self.settings.temperature))
        notes = {_CALLS_NOTE: [asdict(call) for call in reply.tool_calls]} if reply.tool_calls else None
        return replace(Generation.of(reply), notes=notes)

    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        (view,) = self.explain(item, generation)
        return {
            "step_correct": view.verdict == "ok",
            "outcome": {"ok": "correct", "wrong": "step_error", "missing": "unreadable"}[view.verdict],
            "first_error_step": None,
            "first_error_type": None,
            "given": view.given,
        }

    def explain(self, item: Item, generation: Generation) -> list[StepView]:
        step = self.step(msgspec.convert(item.data, ProbeCase))
        calls = msgspec.convert((generation.notes or {}).get(_CALLS_NOTE, ()), tuple[ToolCall, ...])
        reply = Reply(
            generation.response, generation.reasoning, generation.finish_reason or "stop", tool_calls=calls
        )
        return [step.view(reply)]

    def simulate(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        return follow_ups.respond(self.probed, request, faults, rng)
