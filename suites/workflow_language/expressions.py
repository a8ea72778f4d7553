"""Checks a workflow's expressions, and computes them with simpleeval within fixed limits."""

import ast
import decimal
import inspect
import re
import warnings
from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import simpleeval

from suites.errors import suggest
from suites.workflow_language.operations import FUNCTIONS, OPERATORS, as_list, as_truth, as_whole, look_up
from suites.workflow_language.values import MAX_LIST, MAX_NUMBER, MAX_TEXT, Value, ValueProblem

MAX_EXPRESSION = 2_000
MAX_DEPTH = 50
MAX_WORK = 100_000
CONSTANTS = {"true": True, "false": False}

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


def checked(source: str, known: Collection[str]) -> str:
    """The expression in a standard layout, once it is sure to use only known names and allowed forms."""
    if len(source) > MAX_EXPRESSION:
        raise ValueProblem(f"an expression may be {MAX_EXPRESSION:,} characters long. Split it into steps.")
    tree = _parse(source)
    _check_names(tree, {*known, *CONSTANTS})
    return ast.unparse(tree)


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
    _prepare(tree.elts[0], bracketed, depth=1)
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


def _prepare(node: ast.AST, source: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueProblem(f"an expression may nest {MAX_DEPTH} operations deep. Split it into steps.")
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
        _prepare(child, source, depth + 1)
    if isinstance(node, ast.Call):
        _check_call(node)


def _literal(text: str) -> _Literal:
    try:
        number = _Literal(text)
    except decimal.InvalidOperation as error:
        raise ValueProblem(f"{text[:40]} is not a decimal number, text, true or false.") from error
    if abs(number.adjusted()) >= MAX_NUMBER.adjusted():
        raise ValueProblem(f"{text[:40]} is out of range: numbers stay below {MAX_NUMBER:g} in size.")
    return number


def _check_call(call: ast.Call) -> None:
    if not isinstance(call.func, ast.Name):
        raise ValueProblem("there are no methods. Call a function, as in upper(code).")
    name = call.func.id
    if name not in FUNCTIONS:
        raise ValueProblem(f"there is no function {name}. {suggest(name, FUNCTIONS)}")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*call.args)
    except TypeError as error:
        raise ValueProblem(f"{name}() does not take {len(call.args)} argument(s): {error}.") from error


def _check_names(node: ast.AST, known: set[str]) -> None:
    if isinstance(node, ast.Name) and node.id not in known:
        raise ValueProblem(
            f"{node.id} is not an input, a table or an earlier step. {suggest(node.id, sorted(known))} "
            f"""Text needs its own quotes inside YAML's: "'{node.id}'"."""
        )
    if isinstance(node, ast.ListComp | ast.GeneratorExp):
        for loop in node.generators:
            _check_names(loop.iter, known)
            known = known | {ast.unparse(loop.target)}
    for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
        _check_names(child, known)


class Scope(dict[str, Value]):
    def __missing__(self, name: str) -> Value:
        raise ValueProblem(f"{name} has no value, since no step that sets it has run. Set it beforehand.")


class Evaluator(simpleeval.EvalWithCompoundTypes):  # type: ignore[misc]
    """Computes the expressions of one item, which share one limit on the number of operations."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.scope = Scope({**values, **CONSTANTS})
        self._work = 0
        super().__init__(operators=OPERATORS, functions=dict(FUNCTIONS), names=self.scope)

    def compute(self, source: str) -> Value:
        try:
            value: Value = self.eval(source, _parse(source))
        except decimal.DecimalException as error:
            raise ValueProblem("the result is undefined, or too large.") from error
        return value

    def _check_disallowed_items(self, item: object) -> None:
        """simpleeval passes every result through here. Only a workflow's own types pass, within limits."""
        self._work += 1
        if isinstance(item, Decimal):
            if not item.copy_abs() < MAX_NUMBER:
                raise ValueProblem(f"a number reaches the limit of {MAX_NUMBER:g} in size.")
        elif isinstance(item, str):
            if len(item) > MAX_TEXT:
                raise ValueProblem(f"text may be {MAX_TEXT:,} characters long.")
        elif isinstance(item, list | tuple | dict):
            if len(item) > MAX_LIST:
                raise ValueProblem(f"a list may hold {MAX_LIST:,} values.")
            self._work += len(item) // 10 if isinstance(item, dict) else len(item)
        elif not isinstance(item, bool | slice):
            raise ValueProblem("the result is not a number, text, truth value, list or table.")
        if self._work > MAX_WORK:
            raise ValueProblem(f"one item may take {MAX_WORK:,} operations. Shorten the loops or the lists.")

    def _eval_constant(self, node: ast.Constant) -> Any:
        return Decimal(node.value) if isinstance(node.value, Decimal) else node.value

    def _eval_binop(self, node: ast.BinOp) -> Any:
        self._work += _POWER_WORK * isinstance(node.op, ast.Pow)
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
        return look_up(self._eval(node.value), self._eval(node.slice))

    def _eval_slice(self, node: ast.Slice) -> slice:
        parts = [part and as_whole(self._eval(part)) for part in (node.lower, node.upper, node.step)]
        if parts[2] == 0:
            raise ValueProblem("a slice cannot move in steps of 0.")
        return slice(*parts)

    def _eval_comprehension(self, node: ast.ListComp) -> list[Value]:
        """Unlike simpleeval's own, this refuses a condition that is not true or false."""
        outer = dict(self.scope)
        self._work += len(outer) // 20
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
