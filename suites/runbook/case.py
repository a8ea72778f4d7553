"""An item of a runbook, as the judge and the world need it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from suites.base import Generation, Item
from suites.runbook.computing import Values
from suites.runbook.judge.frontier import Frontier
from suites.runbook.judge.reads import Action
from suites.runbook.judge.verdict import Ending, Ruling, judge
from suites.runbook.log import Call, Log
from suites.runbook.runbook import Runbook, decoded
from suites.runbook.solving import choice_like, shown_of, solve
from suites.runbook.world import Rules, World
from suites.workflow_language.procedure import ExecutionProblem
from suites.workflow_language.values import from_json, to_json


@dataclass(frozen=True)
class RunbookCase:
    """`Item.data` holds `runbook` and `inputs`, as JSON text, and may hold these.

    `longest`: the most calls that a valid run was seen to make, where that is more than the item's length.
    `ending`: under a user's class, which grading never runs, a valid run's ending, or null if there are many.
    `writes`: a digest of the writes of the run as written. `result_bytes`: the size of its largest result.
    `reached`: the numbers of the steps that a valid run reaches.
    """

    item: Item
    runbook: Runbook
    inputs: Values

    @classmethod
    def of(cls, item: Item) -> "RunbookCase":
        return cls(item, decoded(item.data["runbook"]), from_json(item.data["inputs"]))

    @property
    def shown(self) -> Values:
        return shown_of(self.runbook, self.inputs)

    def start(self, max_calls: int | None = None, rules: Rules | None = None) -> World:
        """A fresh world for one attempt."""
        return World(self.runbook, self.inputs, most_calls(self.item, max_calls), rules)

    def frontier(self, calls: Iterable[Call] = ()) -> Frontier:
        """Where an attempt that is still going on stands after these calls."""
        frontier = Frontier(self.runbook, self.shown)
        for call in calls:
            frontier.follow(call)
        return frontier

    def verdict(self, generation: Generation) -> Ruling:
        log = Log.of(generation)
        nearest = None if log.state is None else self._nearest_ending
        return judge(self.runbook, self.shown, log, generation.response, nearest)

    def _nearest_ending(self, actions: Sequence[Action]) -> Ending | None:
        if "ending" in self.item.data:
            if (stored := self.item.data["ending"]) is None:
                return None
            writes, state = from_json(stored)
            return Ending(writes, state or None)
        try:
            return solve(self.runbook, self.inputs, choose=choice_like(actions)).ending
        except ExecutionProblem:
            return None


def most_calls(item: Item, max_calls: int | None = None) -> int:
    """The calls that an attempt may make. The default leaves room for as many again as it needs."""
    return max_calls or 2 * int(item.data.get("longest", item.steps)) + 10


def logged_item(runbook: Runbook, dataset: str, item_id: str, shown: Values, steps: int = 0) -> Item:
    """The item of a conversation that was logged elsewhere, of which only the shown inputs are known."""
    return Item(dataset, item_id, steps, 0, {}, {"runbook": runbook.encoded(), "inputs": to_json(shown)})
