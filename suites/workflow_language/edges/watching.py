"""An evaluator that notes how each test in a procedure came out, and by how much."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal, DecimalException
from enum import Enum, auto
from typing import Any, NamedTuple

from suites.workflow_language.dates import as_date, is_date
from suites.workflow_language.expressions import Evaluator, free_names, names_in
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.operations import as_list, as_truth
from suites.workflow_language.procedure import Branch, ForEach, Helper, Step, Stop, While
from suites.workflow_language.values import ARITHMETIC, Value, ValueProblem, settled, to_json

_COMBINING = ast.Compare | ast.BoolOp | ast.UnaryOp | ast.IfExp | ast.Constant
_SHOWN = 70
_EXPRESSION_WORK = 5  # what an expression costs besides its operations
_WITH_DEFAULT = re.compile(r"\((\w+) if given\(\1\) else [^()]*\)")


class TestKind(Enum):
    CONDITION = auto()  # all of a branch's, a loop's or a stop's
    THRESHOLD = auto()  # a comparison of numbers or dates, or where two rows of a table meet
    EXTREME = auto()  # an argument of min or max, which holds where that one is taken
    FACT = auto()  # any other truth value


@dataclass(eq=False)
class Test:
    """One place in the procedure that can come out either way."""

    kind: TestKind
    part: object
    words: str
    names: set[str]  # that it reads

    @property
    def is_in_a_step(self) -> bool:
        """Others, such as a tool's test for a record that exists, may well come out only one way."""
        return hasattr(self.part, "instruction")


class Observed(NamedTuple):
    test: Test
    held: bool
    gap: float | None  # its left side less its right, where those are numbers or dates
    masked: bool = False  # another operand of the `and` or `or` around it settles the result


@dataclass
class Tests:
    """What all the runs of one procedure have met, in the order in which they met it."""

    by_place: dict[tuple[object, ...], Test] = field(default_factory=dict)
    sources: dict[str, set[str]] = field(default_factory=dict)  # the names that each name is computed from

    def names_behind(self, test: Test) -> set[str]:
        found, waiting = set[str](), set(test.names)
        while waiting:
            found |= waiting
            waiting = {source for name in waiting for source in self.sources.get(name, ())} - found
        return found


class Watcher(Evaluator):
    def __init__(self, values: Mapping[str, Value | Lookup], tests: Tests) -> None:
        super().__init__(values)
        self.outcomes: list[Observed] = []
        self.total_work = 0
        self._tests = tests
        self._part: object = None
        self._source = ""

    def compute(self, source: str, part: object = None) -> Value:
        self._part, self._source = part, source
        self.total_work += _EXPRESSION_WORK
        value = super().compute(source, part)
        if isinstance(part, Step | Helper | ForEach):
            name = part.variable if isinstance(part, ForEach) else part.name
            self._tests.sources.setdefault(name, set()).update(names_in(source))
        if isinstance(part, ForEach):
            passes = len(as_list(value))
            self._note(TestKind.CONDITION, None, 0, passes > 0, passes)
        elif isinstance(value, bool) and isinstance(part, Branch | While | Stop):
            self._note(TestKind.CONDITION, None, 0, value, None)
        return value

    def _note(self, kind: TestKind, node: ast.expr | None, index: int, held: bool, gap: float | None) -> None:
        place = (id(self._part), node or self._source, index)
        if (test := self._tests.by_place.get(place)) is None:
            names = free_names(node) if node else set(names_in(self._source))
            words = _words(node, index) if node else self._source
            test = self._tests.by_place[place] = Test(kind, self._part, _shortened(words), names)
        self.outcomes.append(Observed(test, held, gap))

    def _eval(self, node: ast.expr) -> Any:
        self.total_work += 1
        value = super()._eval(node)
        if isinstance(value, bool) and not isinstance(node, _COMBINING):
            self._note(TestKind.FACT, node, -1, value, None)
        return value

    def _eval_compare(self, node: ast.Compare) -> bool:
        right = self._eval(node.left)
        for index, (operation, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
            left, right = right, self._eval(operand)
            held = self.operators[type(operation)](left, right)
            gaps = [_gap(left, each) for each in (right if isinstance(right, list | tuple) else [right])]
            gap = min((each for each in gaps if each is not None), key=abs, default=None)
            self._note(TestKind.FACT if gap is None else TestKind.THRESHOLD, node, index, held, gap)
            if not held:
                return False
        return True

    def _eval_boolop(self, node: ast.BoolOp) -> bool:
        settling, start = isinstance(node.op, ast.Or), len(self.outcomes)
        for place, operand in enumerate(node.values):
            own_start = len(self.outcomes)
            if as_truth(self._eval(operand)) is settling:
                is_alone = not any(self._would_give(settling, each) for each in node.values[place + 1 :])
                for at in range(start, own_start if is_alone else len(self.outcomes)):
                    self.outcomes[at] = self.outcomes[at]._replace(masked=True)
                return settling
        return not settling

    def _would_give(self, truth: bool, operand: ast.expr) -> bool:
        """Tries an operand that the procedure passes over, and leaves no trace of it."""
        kept, work = len(self.outcomes), self.work
        value = None
        with suppress(ValueProblem, DecimalException):
            value = self._eval(operand)
        del self.outcomes[kept:]
        self.work = work
        return value is truth

    def _eval_call(self, node: ast.Call) -> Any:
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name not in ("min", "max") or len(node.args) < 2:
            return super()._eval_call(node)
        values = [self._eval(each) for each in node.args]
        choose = self.functions[name]
        result = choose(*values)
        for index, value in enumerate(values):
            rival = choose([*values[:index], *values[index + 1 :]])
            if (gap := _gap(value, rival)) is not None:
                self._note(TestKind.EXTREME, node, index, gap != 0 and value is result, gap)
        return result

    def _find(self, table: Lookup, wanted: Sequence[Any]) -> int | None:
        key, value = tuple(wanted[: table.keys]), wanted[-1]
        for start, included in table.edges.get(key, ()):
            if (test := self._tests.by_place.get(place := (table.name, key, start))) is None:
                row = f" for {to_json(key)[1:-1]}" if key else ""
                words = f"{table.name}{row}: value {'>=' if included else '>'} {to_json(start)}"
                test = Test(TestKind.THRESHOLD, self._part, _shortened(words), set(names_in(self._source)))
                self._tests.by_place[place] = test
            held = value >= start if included else value > start
            self.outcomes.append(Observed(test, held, _gap(value, start)))
        return super()._find(table, wanted)


def _gap(left: object, right: object) -> float | None:
    if isinstance(left, Decimal) and isinstance(right, Decimal):
        return float(settled(ARITHMETIC.subtract(left, right)))
    if is_date(left) and is_date(right):
        with suppress(ValueProblem):
            return (as_date(left) - as_date(right)).days
    return None


def _words(node: ast.expr, index: int) -> str:
    if isinstance(node, ast.Compare):
        left, right = [node.left, *node.comparators][index : index + 2]
        return ast.unparse(ast.Compare(left, [node.ops[index]], [right]))
    if isinstance(node, ast.Call) and index >= 0:
        return f"{ast.unparse(node.func)}() takes {ast.unparse(node.args[index])}"
    return ast.unparse(node)


def _shortened(words: str) -> str:
    words = _WITH_DEFAULT.sub(r"\1", words)
    return words if len(words) <= _SHOWN else f"{words[: _SHOWN // 2]} ... {words[-_SHOWN // 2 :]}"
