"""A world as a team's own agent acts in it."""

from dataclasses import dataclass

from providers.messages import Tool
from suites.acting import AGENT_ENDED
from suites.base import Generation
from suites.runbook.case import RunbookCase
from suites.runbook.world import World


@dataclass(frozen=True)
class RunbookEnvironment:
    case: RunbookCase
    world: World

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.world.tools

    @property
    def out_of_calls(self) -> bool:
        return self.world.out_of_calls

    def call(self, name: str, arguments: str, turn: int) -> tuple[str, bool]:
        call = self.world.call(name, arguments, turn)
        return call.result or "", call.failed

    def went_wrong(self) -> bool:
        verdict = self.case.verdict(self.generation(""))
        return self.out_of_calls or bool(verdict.unjudged or verdict.wrong_call)

    def generation(self, message: str) -> Generation:
        return Generation(message, finish_reason=AGENT_ENDED, notes=self.world.log().notes())
