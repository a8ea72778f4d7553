"""Runbooks as a suite: a team's own file, or generated ones of any length."""

import json
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from providers.messages import Reply, Request
from suites.acting import ActedOut, Environment, LoggedConversation
from suites.base import Imported, Item, Strategy, Suite, digest
from suites.by_length import ItemsByLength
from suites.coverage import Coverage
from suites.errors import InputError
from suites.grading.version import code_version
from suites.measures import Scalar
from suites.prompting import Prompting
from suites.runbook import attempt, generated, grading, paths, prompts
from suites.runbook.attempt import Worlds
from suites.runbook.by_call import live, pilot, probing, voting
from suites.runbook.case import RunbookCase
from suites.runbook.environment import RunbookEnvironment
from suites.runbook.importing import ConversationFinder
from suites.runbook.items import FileItems
from suites.runbook.reading.loading import RunbookFile, read_runbook
from suites.runbook.reading.programmed import RulesFile
from suites.runbook.settings import GENERATED_STEPS, RunbookSettings
from suites.runbook.simulated.agent import SimulatedAgent
from suites.runbook.simulated.finding import FileItemFinder, generated_items
from suites.runbook.solving import Solution, solve
from suites.runbook.world import tools_of
from suites.strategies.call_by_call import CallByCall
from suites.strategies.live import CallTool, RunLive
from suites.strategies.stepwise import StepwiseSettings
from suites.workflow_language.grid import TRIAL_SETTING, CaseGrid
from suites.workflow_language.wording import fields_needed


class RunbookSuite(Suite[RunbookSettings], CallByCall, ActedOut, RunLive):
    name = "runbook"
    settings_type = RunbookSettings
    default_strategies = ("tools",)
    probe_wording = digest(probing.RECAP)
    measures = grading.MEASURES
    grade = staticmethod(grading.grade)
    explain = staticmethod(grading.explain)
    content_key = staticmethod(paths.content_key)
    optional_steps = staticmethod(paths.optional_steps)
    history = staticmethod(probing.calls_before)
    probed = staticmethod(probing.ProbedCall)
    live_answer = staticmethod(live.report_in)

    @cached_property
    def file(self) -> RunbookFile | None:
        """None where runbooks are generated."""
        return read_runbook(self.settings.path, self.settings.cases) if self.settings.path else None

    @cached_property
    def worlds(self) -> Worlds:
        if self.settings.world and not self.may_run_code:
            raise InputError(
                f"This run's world is the code in {self.settings.world}, which you have not approved. "
                "If you trust it, resume the run with --yes."
            )
        rules = RulesFile.read(self.settings.world) if self.settings.world else None
        return Worlds(self.settings.max_calls, rules)

    def code_files(self) -> Mapping[str, Path]:
        return {"suite.world": self.settings.world} if self.settings.world else {}

    @cached_property
    def scorer_version(self) -> str:
        return code_version(grading.__name__)

    def identity(self) -> Mapping[str, Scalar]:
        if self.file is None:
            return {"suite.path": None, "suite.seed": self.settings.seed}
        rules = self.worlds.rules
        return {
            "suite.path": self.file.digest(),
            "suite.seed": None if self.file.cases.listed else self.settings.seed,
            "suite.world": digest(rules.source) if rules else None,
        }

    def items(self) -> Iterator[Item]:
        if self.file:
            return iter(self._file_items)
        lengths, samples = dict.fromkeys(self.settings.steps or GENERATED_STEPS), range(self.settings.samples)
        return (self._generated(calls, sample) for calls in lengths for sample in samples)

    def _generated(self, calls: int, sample: int) -> Item:
        return generated.generated_item(self.settings.seed, calls, sample)

    @cached_property
    def grid(self) -> CaseGrid | None:
        return FileItems(self.file, self.worlds.rules).grid(self.settings) if self.file else None

    @cached_property
    def _file_items(self) -> list[Item]:
        return list(self.grid.items()) if self.grid else []

    @property
    def trial_setting(self) -> str | None:
        return TRIAL_SETTING if self.grid else super().trial_setting

    def cases_digest(self) -> str | None:
        return self.file.cases.digest() if self.file and self.file.cases.listed else None

    def items_following(self, earlier: Iterable[Item]) -> Iterator[Item]:
        return self.grid.items_following(earlier) if self.grid and self.grid.cases.listed else self.items()

    def still_lists(self, item: Item) -> bool:
        return self.grid is None or self.grid.still_lists(item)

    def item_count(self) -> int | None:
        return self.grid.item_count() if self.grid else None

    def coverage(self, items: Iterable[Item]) -> Coverage:
        if self.file is None or self.grid is None:
            return Coverage()
        return Coverage(paths.call_counts(self.file.runbook, items), paths.MEANING, self.grid.notes())

    def by_length(self) -> ItemsByLength:
        if self.grid:
            return self.grid.by_length()
        return ItemsByLength(
            range(1, generated.LONGEST + 1),
            [generated.DATASET],
            lambda calls, places: [self._generated(calls, sample) for sample in places],
        )

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return {"tools": self._plain}

    def _plain(self) -> Strategy:
        sizes = (item.data["result_bytes"] for item in self._file_items)
        return attempt.make(self.worlds, max([generated.RESULT_BYTES, *sizes]))

    def voting(self, settings: StepwiseSettings) -> Strategy:
        return voting.make(self.worlds, self._plain(), settings)

    def piloting(self, settings: StepwiseSettings) -> Strategy:
        return pilot.make(self.worlds, self._plain(), settings)

    def file_digest(self) -> str:
        return self._own_file().digest()

    def live_item(self, inputs: Mapping[str, Any], steps: int) -> Item:
        return live.item_for(self._own_file(), inputs, steps)

    def live_strategy(self, settings: StepwiseSettings | None, tools: CallTool | None) -> Strategy:
        if tools is None:
            raise InputError("A runbook needs tools=, an async function of a tool's name and its arguments.")
        worlds = live.LiveWorlds(self.settings.max_calls, tools=tools)
        plain = attempt.make(worlds, generated.RESULT_BYTES)
        return voting.make(worlds, plain, settings) if settings else plain

    def _own_file(self) -> RunbookFile:
        if self.file is None:
            raise InputError("Generated runbooks cannot be carried out. Prescribe with suite.path=FILE.yaml.")
        return self.file

    def environment(self, item: Item) -> Environment:
        return RunbookEnvironment(RunbookCase.of(item), self.worlds.start(item))

    def read_conversation(self, conversation: LoggedConversation, error: str | None) -> Imported:
        return self._finder.imported(conversation, error)

    @cached_property
    def _finder(self) -> ConversationFinder:
        return ConversationFinder(self.file, self.items)

    def prompting(self) -> Prompting:
        return self.file.head.prompting if self.file else Prompting()

    def prompt_fields(self, item: Item) -> Mapping[str, str]:
        return prompts.fields(RunbookCase.of(item))

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        """A team's steps may be written out in its own words, but every shown input must be there."""
        if self.file is None:
            return ("procedure",)
        return fields_needed(used, self.file.runbook.shown, self.file.runbook.shown_lookups)

    def record(self, item: Item) -> dict[str, Any]:
        case, run = RunbookCase.of(item), self._right_run(item)
        return {
            "id": item.item_id,
            "steps": item.steps,
            "inputs": json.loads(item.data["inputs"]),
            **item.axes,
            "prompt": self.prompting().question(prompts.task(case), prompts.fields(case)),
            "tools": [asdict(tool) for tool in tools_of(case.runbook.tools)],
            "calls": [
                {"name": each.name, "arguments": each.arguments, "result": each.result}
                for each in run.log.calls
            ],
            "answer": run.message,
        }

    def _right_run(self, item: Item) -> Solution:
        case, rules = RunbookCase.of(item), self.worlds.rules
        return solve(case.runbook, case.inputs, rules.make() if rules else None)

    def simulate(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        return self._agent.respond(request, faults, rng)

    @cached_property
    def _agent(self) -> SimulatedAgent:
        if self.file:
            return SimulatedAgent(FileItemFinder(self.file.runbook, list(self.items())), self._right_run)
        return SimulatedAgent(partial(generated_items, self.settings.seed), self._right_run)

    def __getstate__(self) -> dict[str, Any]:
        """A variant sends the suite to the workers, which have no use for the simulated agent."""
        return {name: value for name, value in vars(self).items() if name != "_agent"}
