"""Checks a workflow's expressions, and computes them with simpleeval within fixed limits."""

import ast
import decimal
import inspect
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, TypeGuard

import simpleeval

from suites.errors import suggest
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.operations import FUNCTIONS, OPERATORS, as_list, as_truth, as_whole, look_up
from suites.workflow_language.values import MAX_LIST, MAX_NUMBER, MAX_TEXT, Value, ValueProblem, to_json

MAX_EXPRESSION = 2_000
MAX_DEPTH = 50
MAX_WORK = 100_000
CONSTANTS = {"true": True, "false": False}
GIVEN = "given"  # the function that says whether a name has a value

_SYNTAX = (
    *(ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Attribute, ast.Subscript, ast.Slice, ast.Call),
    *(ast.UnaryOp, ast.BinOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.IfExp),
    *(ast.ListComp, ast.GeneratorExp, ast.comprehension, ast.Load, ast.Store),
    *OPERATORS,
)
_INSTEAD = {
    ast.BitXor: "Write ** for a power.",
    ast.BitAnd: "Write `and`.",
    ast.BitOr: "Write `or`.",
    ast.Is: "Write ==.",
    ast.IsNot: "Write !=.",
    ast.JoinedStr: "Join text with +, as in 'P' + text(level).",
    ast.Dict: "Put the table under `tables`.",
    ast.Set: "Write a list in square brackets.",
    ast.keyword: "Give a function its arguments by position.",
}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
# Powers with fractions in the exponent take about as long as this many other operations.
_POWER_WORK = 50


class _Literal(Decimal):
    """A number as it was typed, which `ast.unparse` writes back the same."""

    def __repr__(self) -> str:
        return f"{self:f}"


def check_names(tree: ast.expr, known: Collection[str]) -> None:
    for name in _names_used(tree, frozenset(CONSTANTS)):
        if name not in known:
            raise ValueProblem(
                f"{name} is not an input, a table or an earlier step. {suggest(name, sorted(known))} "
                f"""Text needs its own quotes inside YAML's: "'{name}'"."""
            )


def parsed(source: str) -> ast.expr:
    """The tree of an expression as it was typed. It is shared, and must not be changed."""
    if len(source) > MAX_EXPRESSION:
        raise ValueProblem(f"an expression may be {MAX_EXPRESSION:,} characters long. Split it into steps.")
    return _parse(source)


@lru_cache(maxsize=4096)
def names_in(source: str) -> frozenset[str]:
    """The names that a checked expression reads."""
    return frozenset(free_names(_parse(source)))


def free_names(tree: ast.expr) -> set[str]:
    return set(_names_used(tree, frozenset(CONSTANTS)))


def is_given(node: ast.AST) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == GIVEN


def refuse_depth(node: ast.AST, depth: int = 1) -> None:
    if depth > MAX_DEPTH:
        raise ValueProblem(f"an expression may nest {MAX_DEPTH} operations deep. Split it into steps.")
    for child in ast.iter_child_nodes(node):
        refuse_depth(child, depth + 1)


@lru_cache(maxsize=4096)
def _parse(source: str) -> ast.expr:
    _refuse_lookalikes(source)
    # The brackets let an expression run over several lines.
    bracketed = f"[\n{source}\n]"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(bracketed, mode="eval").body
    except SyntaxError as error:
        raise ValueProblem(f"{source[:80]!r} is not an expression ({error.msg}).") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ValueProblem(f"{source[:80]!r} cannot be read as an expression.") from error
    if not isinstance(tree, ast.List) or len(tree.elts) != 1:
        raise ValueProblem(f"{source[:80]!r} is not one expression. Check its commas and brackets.")
    refuse_depth(tree.elts[0])
    _prepare(tree.elts[0], bracketed)
    return tree.elts[0]


def _refuse_lookalikes(source: str) -> None:
    """Refuses forms that are valid Python, but that almost never mean what their writer intends."""
    code = _QUOTED.sub("''", source)
    if "#" in code:
        raise ValueProblem("`#` would hide the rest of the line. Put comments above the step.")
    if date := re.search(r"\b\d{4}-\d\d-\d\d\b", code):
        raise ValueProblem(f"{date[0]} would be read as a subtraction. Put a date in quotes: '{date[0]}'.")
    if number := re.search(r"\b\d{1,3},\d{3}\b", code):
        raise ValueProblem(
            f"{number[0]} would be read as two values. Leave out the comma, or put a space after it."
        )


def _prepare(node: ast.AST, source: str) -> None:
    if not isinstance(node, _SYNTAX):
        advice = _INSTEAD.get(type(node), "")
        raise ValueProblem(
            f"Python's {type(node).__name__} is not allowed in an expression. {advice}".strip()
        )
    if isinstance(node, ast.Constant) and not isinstance(node.value, str | bool):
        node.value = _literal(ast.get_source_segment(source, node) or "")  # type: ignore[assignment]
    if isinstance(node, ast.comprehension) and (node.is_async or not isinstance(node.target, ast.Name)):
        raise ValueProblem("`for` takes one name, as in sum(line.amount for line in lines).")
    for child in ast.iter_child_nodes(node):
        _prepare(child, source)


def _literal(text: str) -> _Literal:
    try:
        number = _Literal(text)
    except decimal.InvalidOperation as error:
        raise ValueProblem(f"{text[:40]} is not a decimal number, text, true or false.") from error
    if abs(number.adjusted()) >= MAX_NUMBER.adjusted():
        raise ValueProblem(f"{text[:40]} is out of range: numbers stay below {MAX_NUMBER:g} in size.")
    return number


def check_calls(tree: ast.expr, formulas: Collection[str] = ()) -> None:
    """`formulas` are only suggested, since their calls have been written out."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            _check_call(node, formulas)


def _check_call(call: ast.Call, formulas: Collection[str]) -> None:
    if not isinstance(call.func, ast.Name):
        raise ValueProblem("there are no methods. Call a function, as in upper(code).")
    name = call.func.id
    if name == GIVEN:
        if len(call.args) != 1 or not isinstance(call.args[0], ast.Name | ast.Attribute):
            raise ValueProblem("given() takes one name, as in given(discount) or given(line.discount).")
        return
    if name not in FUNCTIONS:
        raise ValueProblem(f"there is no function {name}. {suggest(name, [*formulas, *FUNCTIONS, GIVEN])}")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*call.args)
    except TypeError as error:
        raise ValueProblem(f"{name}() does not take {len(call.args)} argument(s): {error}.") from error


def _names_used(node: ast.AST, bound: frozenset[str]) -> Iterator[str]:
    if isinstance(node, ast.Name) and node.id not in bound:
        yield node.id
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        for loop in node.generators:
            yield from _names_used(loop.iter, bound)
            bound |= {ast.unparse(loop.target)}
        children: Iterable[ast.AST] = [node.elt, *(each for loop in node.generators for each in loop.ifs)]
    else:
        children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    for child in children:
        yield from _names_used(child, bound)


class Scope(dict[str, Any]):
    def __missing__(self, name: str) -> Value:
        raise ValueProblem(
            f"{name} has no value, since no step that sets it has run, or it is an input that was left out. "
            f"Set it beforehand, or test {GIVEN}({name}) first."
        )


class Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    """Computes the expressions of one item, which share one limit on the number of operations."""

    def __init__(self, values: Mapping[str, Value | Lookup]) -> None:
        self.scope = Scope({**values, **CONSTANTS})
        self.rows_read: defaultdict[str, set[int]] = defaultdict(set)  # their places, by table
        self.work = 0
        operators = OPERATORS | {
            ast.In: self._contains,
            ast.NotIn: lambda member, container: not self._contains(member, container),
        }
        super().__init__(operators=operators, functions=dict(FUNCTIONS), names=self.scope)

    def compute(self, source: str, part: object = None) -> Value:
        """`part` is what holds the expression, for a subclass that tells apart places in the file."""
        try:
            value: Value = self.eval(source, _parse(source))
        except decimal.DecimalException as error:
            raise ValueProblem("the result is undefined, or too large.") from error
        return value

    def compute_over(self, source: str, values: Mapping[str, Value | Lookup], part: object = None) -> Value:
        """The same with only those values in scope, and a limit on operations of its own."""
        own, work = self.scope, self.work
        self.scope = self.names = Scope({**values, **CONSTANTS})
        self.work = 0
        try:
            return self.compute(source, part)
        finally:
            self.scope = self.names = own
            self.work = work

    def _find(self, table: Lookup, wanted: Sequence[Any]) -> int | None:
        if (place := table.find(wanted)) is not None:
            self.rows_read[table.name].add(place)
        return place

    def _contains(self, member: object, container: object) -> Value:
        if isinstance(container, Lookup):
            return self._find(container, container.wanted(member)) is not None
        return OPERATORS[ast.In](member, container)

    def _eval_call(self, node: ast.Call) -> Any:
        if not is_given(node):
            return super()._eval_call(node)
        if isinstance(name := node.args[0], ast.Attribute):
            return self._contains(name.attr, self._eval(name.value))
        return ast.unparse(name) in self.scope

    def _check_disallowed_items(self, item: object) -> None:
        """simpleeval passes every result through here. Only a workflow's own types pass, within limits."""
        self.work += 1
        if isinstance(item, Decimal):
            if not item.copy_abs() < MAX_NUMBER:
                raise ValueProblem(f"a number reaches the limit of {MAX_NUMBER:g} in size.")
        elif isinstance(item, str):
            if len(item) > MAX_TEXT:
                raise ValueProblem(f"text may be {MAX_TEXT:,} characters long.")
        elif isinstance(item, list | tuple | dict):
            if len(item) > MAX_LIST:
                raise ValueProblem(f"a list may hold {MAX_LIST:,} values.")
            self.work += len(item) // 10 if isinstance(item, dict) else len(item)
        elif not isinstance(item, bool | slice | Lookup):
            raise ValueProblem("the result is not a number, text, truth value, list or table.")
        if self.work > MAX_WORK:
            raise ValueProblem(f"one item may take {MAX_WORK:,} operations. Shorten the loops or the lists.")

    def _eval_constant(self, node: ast.Constant) -> Any:
        return Decimal(node.value) if isinstance(node.value, Decimal) else node.value

    def _eval_binop(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, ast.Pow):
            self.work += _POWER_WORK
        return super()._eval_binop(node)

    def _eval_boolop(self, node: ast.BoolOp) -> bool:
        combine = all if isinstance(node.op, ast.And) else any
        return combine(as_truth(self._eval(value)) for value in node.values)

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        return self._eval(node.body if as_truth(self._eval(node.test)) else node.orelse)

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        """`line.price` is a look-up: Python's attributes are out of reach."""
        return look_up(self._eval(node.value), node.attr)

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        container, key = self._eval(node.value), self._eval(node.slice)
        if not isinstance(container, Lookup):
            return look_up(container, key)
        wanted = container.wanted(key)
        if (place := self._find(container, wanted)) is None:
            raise ValueProblem(f"{container.name} has no row for {to_json(wanted)[1:-1][:80]}.")
        return container.record(place)

    def _eval_slice(self, node: ast.Slice) -> slice:
        parts = [part and as_whole(self._eval(part)) for part in (node.lower, node.upper, node.step)]
        if parts[2] == 0:
            raise ValueProblem("a slice cannot move in steps of 0.")
        return slice(*parts)

    def _eval_comprehension(self, node: ast.ListComp) -> list[Value]:
        """Unlike simpleeval's own, this refuses a condition that is not true or false."""
        outer = dict(self.scope)
        self.work += len(outer) // 20
        try:
            return self._collect(node.elt, node.generators)
        finally:
            self.scope.clear()
            self.scope.update(outer)

    def _collect(self, element: ast.expr, loops: list[ast.comprehension]) -> list[Value]:
        if not loops:
            return [self._eval(element)]
        found, name = [], ast.unparse(loops[0].target)
        for value in as_list(self._eval(loops[0].iter)):
            self.scope[name] = value
            if all(as_truth(self._eval(condition)) for condition in loops[0].ifs):
                found.extend(self._collect(element, loops[1:]))
        return found
