"""Named formulas. Each is written out where it is used, so that running a procedure needs none of them."""

import ast
import keyword
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from suites.errors import suggest
from suites.workflow_language import expressions
from suites.workflow_language.expressions import GIVEN
from suites.workflow_language.operations import FUNCTIONS
from suites.workflow_language.values import ValueProblem

MAX_PARTS = 5_000
_HEADING = re.compile(r"([^()]*?) *(?:\(([^()]*)\))?")
_COMPREHENSIONS = ast.ListComp | ast.GeneratorExp


@dataclass(frozen=True)
class _Formula:
    parameters: tuple[str, ...]
    body: ast.expr  # with the formulas that it uses written out
    line: int

    @property
    def needs(self) -> set[str]:
        """The names that must be known where it is used."""
        return expressions.free_names(self.body) - set(self.parameters)


def heading_of(key: str) -> tuple[str, list[str]]:
    """The name and parameters in `tax_on(amount, rate)`."""
    if (match := _HEADING.fullmatch(key.strip())) is None:
        raise ValueProblem("write a formula's name alone, or with its parameters, as in tax_on(amount).")
    parameters = [each.strip() for each in match[2].split(",")] if (match[2] or "").strip() else []
    for each in parameters:
        is_name = each.isidentifier() and not keyword.iskeyword(each) and each not in expressions.CONSTANTS
        if not is_name or parameters.count(each) > 1:
            raise ValueProblem(f"{each[:40]!r} cannot name a parameter. Give each a name of its own.")
    if match[1] in (*FUNCTIONS, GIVEN):
        raise ValueProblem(f"there is already a function {match[1]}. Rename the formula.")
    return match[1], parameters


@dataclass
class Formulas:
    defined: dict[str, _Formula] = field(default_factory=dict)
    defaults: dict[str, str] = field(default_factory=dict)  # of inputs, as expressions

    def define(self, name: str, parameters: list[str], source: str, line: int) -> None:
        """It may use the formulas defined before it."""
        body = expressions.parsed(source)
        # Its own names get a form that no file can declare, so that they hide none where it is used.
        own = {each: f"_{name}_{each}" for each in parameters}
        body = self._written_out(_with_private_names(body, own, name), None, frozenset())
        if any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(body)):
            raise ValueProblem("a formula cannot use itself.")
        expressions.check_calls(body, self.defined)
        self.defined[name] = _Formula(tuple(own.values()), body, line)

    def checked(self, source: str, known: Collection[str]) -> str:
        """Checks an expression, and gives it in a standard layout with formulas and defaults written out."""
        tree = self._written_out(expressions.parsed(source), known, frozenset())
        expressions.check_calls(tree, self.defined)
        defaults = {
            name: expressions.parsed(f"{name} if {GIVEN}({name}) else {value}")
            for name, value in self.defaults.items()
        }
        tree = _substituted(tree, defaults, inside_given=False)
        expressions.check_names(tree, known)
        return ast.unparse(tree)

    def unknown_name(self, name: str, known: Collection[str]) -> str | None:
        """Why the formula could not be used even where all those names are known."""
        for needed in sorted(self.defined[name].needs):
            if needed in self.defined:
                return f"it uses the formula {needed}, which must be defined above it."
            if needed not in known:
                return f"{needed} is not a parameter, an input, a table or a step. {suggest(needed, known)}"
        return None

    def _written_out(self, node: ast.expr, known: Collection[str] | None, bound: frozenset[str]) -> ast.expr:
        """`bound` holds the variables of the comprehensions around the node."""
        bound |= _variables(node)
        call = node if isinstance(node, ast.Call) else None
        named = call.func if call else node
        if not isinstance(named, ast.Name) or named.id in bound or named.id not in self.defined:
            return _with_children(node, lambda child: self._written_out(child, known, bound))
        name, formula, arguments = named.id, self.defined[named.id], call.args if call else []
        if len(arguments) != len(formula.parameters):
            raise ValueProblem(
                f"the formula {name} takes {len(formula.parameters)} argument(s), not {len(arguments)}."
            )
        if known is not None and (missing := sorted(formula.needs - {*known, *bound})):
            raise ValueProblem(
                f"the formula {name}, on line {formula.line}, uses {missing[0]}, which is not a parameter, "
                f"an input, a table or an earlier step. {suggest(missing[0], sorted(known))}"
            )
        values = [self._written_out(each, known, bound) for each in arguments]
        return _substituted(formula.body, dict(zip(formula.parameters, values, strict=True)))


def _variables(node: ast.expr) -> set[str]:
    return (
        {ast.unparse(loop.target) for loop in node.generators} if isinstance(node, _COMPREHENSIONS) else set()
    )


def _with_children(node: ast.expr, change: Callable[[ast.expr], ast.expr]) -> ast.expr:
    """A copy with each expression inside it changed. The name of a function is none."""

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(each) for each in value]
        if isinstance(value, ast.comprehension):
            return ast.comprehension(change(value.target), change(value.iter), changed(value.ifs), 0)
        return change(value) if isinstance(value, ast.expr) else value

    fields = {name: value if name == "func" else changed(value) for name, value in ast.iter_fields(node)}
    return type(node)(**fields)


def _with_private_names(node: ast.expr, names: Mapping[str, str], formula: str) -> ast.expr:
    if isinstance(node, ast.Name):
        return ast.Name(names.get(node.id, node.id), node.ctx)
    inner = {**names, **{each: f"_{formula}_each_{each}" for each in _variables(node)}}
    return _with_children(node, lambda child: _with_private_names(child, inner, formula))


def _substituted(tree: ast.expr, values: Mapping[str, ast.expr], inside_given: bool = True) -> ast.expr:
    def replaced(node: ast.expr, values: Mapping[str, ast.expr]) -> ast.expr:
        if isinstance(node, ast.Name):
            return values.get(node.id, node)
        if not inside_given and expressions.is_given(node) and isinstance(node.args[0], ast.Name):
            return node
        if hidden := _variables(node):
            values = {name: value for name, value in values.items() if name not in hidden}
        return _with_children(node, lambda child: replaced(child, values))

    result = replaced(tree, values)
    if sum(1 for _ in islice(ast.walk(result), MAX_PARTS + 1)) > MAX_PARTS:
        raise ValueProblem("with its formulas written out, it is too long. Put a part of it in a `let`.")
    expressions.refuse_depth(result)
    return result
