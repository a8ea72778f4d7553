"""The constraints that a model has recorded, which its answer is then checked against."""

from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

from suites.errors import suggest
from suites.manual.browsing.tools import BoundTool, section_named, tool, whole_number
from suites.manual.browsing.view import BadCall, ManualView
from suites.manual.replies import Value, read_value
from suites.manual.settings import AnswerType

MAX_CONSTRAINTS = 60
MAX_CHARACTERS = 300

_KINDS = ("note", "must_open", "requires", "forbids", "primary", "at_least", "at_most")
_ONLY_FOR = {"primary": "codes", "at_least": "number", "at_most": "number"}

RECORD = tool(
    "record_constraint",
    "Add a constraint to the ledger.",
    ["kind", "value", "source"],
    kind={
        "type": "string",
        "enum": list(_KINDS),
        "description": "note: a reminder, which is not checked. must_open: a section to read before "
        "answering. requires, forbids: what the answer must or must not be; a code covers those that start "
        "with it. primary: the code that must come first. at_least, at_most: a bound on a number.",
    },
    value={"type": "string", "description": "The reminder, section id, code, label or number."},
    source={"type": "string", "description": "The id of the section that imposes it."},
)
WITHDRAW = tool(
    "withdraw_constraint",
    "Remove a constraint that has proved wrong.",
    ["number"],
    number={"type": "integer", "description": "Its number in the ledger."},
)


class Constraint(NamedTuple):
    kind: str
    value: str
    source: str


class ConstraintLedger:
    def __init__(self, view: ManualView, answer_type: AnswerType) -> None:
        self._view = view
        self._answer_type = answer_type
        self._constraints: dict[int, Constraint] = {}
        self._recorded = 0

    def tools(self) -> list[BoundTool]:
        return [BoundTool(RECORD, self._record), BoundTool(WITHDRAW, self._withdraw)]

    def lines(self) -> list[str]:
        return [self._line(number) for number in self._constraints]

    def shown(self) -> str:
        return "\n".join(["Ledger:", *self.lines()]) if self._constraints else "Ledger: empty."

    def breaches(self, answer: Value) -> list[str]:
        return [
            self._line(number) for number, each in self._constraints.items() if not self._met(each, answer)
        ]

    def _line(self, number: int) -> str:
        kind, value, source = self._constraints[number]
        return f"{number}. {kind} {value} (from {source})"

    def _met(self, constraint: Constraint, answer: Value) -> bool:
        kind, value, _ = constraint
        covered = [
            each.startswith(value) if self._answer_type == "codes" else each == value for each in answer
        ]
        match kind:
            case "must_open":
                return value in self._view.notes()["opened"]
            case "requires":
                return any(covered)
            case "forbids":
                return not any(covered)
            case "primary":
                return covered[0]
            case "at_least":
                return Decimal(answer[0]) >= Decimal(value)
            case "at_most":
                return Decimal(answer[0]) <= Decimal(value)
        return True

    async def _record(self, arguments: Mapping[str, str]) -> str:
        if len(self._constraints) == MAX_CONSTRAINTS:
            raise BadCall(f"The ledger holds at most {MAX_CONSTRAINTS} constraints. Withdraw one first.")
        kind = arguments["kind"]
        source = section_named(self._view, arguments["source"]).id
        constraint = Constraint(kind, self._checked(kind, arguments["value"]), source)
        self._recorded += 1
        self._constraints[self._recorded] = constraint
        return f"Recorded as {self._recorded}."

    def _checked(self, kind: str, text: str) -> str:
        if kind not in _KINDS:
            raise BadCall(f"There is no kind {kind[:80]!r}. {suggest(kind[:80], _KINDS)}")
        if _ONLY_FOR.get(kind, self._answer_type) != self._answer_type:
            raise BadCall(f"{kind} does not apply to an answer of type {self._answer_type}.")
        if len(text) > MAX_CHARACTERS:
            raise BadCall(f"value may have at most {MAX_CHARACTERS} characters.")
        if kind == "note":
            return " ".join(text.split())
        if kind == "must_open":
            return section_named(self._view, text).id
        value = read_value(text, self._answer_type)
        if value is None or len(value) != 1:
            raise BadCall(f"value must be one {self._answer_type.removesuffix('s')}.")
        return value[0]

    async def _withdraw(self, arguments: Mapping[str, str]) -> str:
        number = whole_number("number", arguments["number"])
        if self._constraints.pop(number, None) is None:
            raise BadCall(f"The ledger has no constraint {number}.")
        return f"Withdrew {number}."
