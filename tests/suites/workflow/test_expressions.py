import pytest

from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.formulas import Formulas
from suites.workflow_language.values import ValueProblem, from_json, shown

VALUES = from_json(
    """{"rates": {"1": 0.10, "2.50": 7, "NO": 25, "true": 3}, "code": "ab-12", "sum": 4,
        "lines": [{"price": 1.10, "items": 2}, {"price": 2.20, "items": 0}]}"""
)


def compute(source):
    return shown(Evaluator(VALUES).compute(Formulas().checked(source, VALUES)))


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("0.1 + 0.2 == 0.3", "true"),
        ("round(2.675, 2)", "2.68"),
        ("round(2.5)", "3"),
        ("round(-2.5)", "-3"),
        ("round(-0.001, 2)", "0.00"),
        ("round(1250, -2)", "1300"),
        ("round(100.01 / 12 * 6, 2)", "50.01"),
        ("round_even(2.665, 2)", "2.66"),
        ("floor(10 / 3 * 3)", "10"),
        ("10 / 3 * 3 - 10 == 0", "true"),
        ("ceil(1.001, 2)", "1.01"),
        ("1 / 3", "0.333333333333"),
        ("1234567890123456789.01 + 1e3", "1234567890123457789.01"),
        ("-7 // 2", "-4"),
        ("-7 % 2", "1"),
        ("2 ** 10 + 9 ** 0.5", "1027"),
        ("1 < 2 <= 2 and not false", "true"),
        ("false and 1 / 0 > 0", "false"),
        ("rates[1] + rates[2.5] + rates['NO'] + rates.NO + rates[true]", "60.10"),
        ("'SE' not in rates and 1.0 in rates and 2 in [1, 2] and 'b-' in code", "true"),
        ("sum(line.price * line.items for line in lines) + sum", "6.20"),
        ("len([line for line in lines if line.items > 0])", "1"),
        ("max(line.price for line in lines) - min(3, 1, 2) + abs(-1)", "2.20"),
        ("sum(a * b for a in range(3) for b in range(1, a + 1))", "7"),
        ("any(k == 'NO' for k in rates) and all([])", "true"),
        ("upper(code[:2]) + text(number(split(code, '-')[-1]) + 1)", "AB13"),
        ("join(sorted(split(lower(trim(' CAB ')), '')), '+')", "a+b+c"),
        (
            "replace(code, '-', '#1,000') if starts_with(code, 'a') and ends_with(code, '2') else ''",
            "ab#1,00012",
        ),
        ("1 +\n  2", "3"),
    ],
)
def test_value(source, result):
    assert compute(source) == result


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("cod", "Did you mean code"),
        ("rund(1)", "Did you mean round"),
        ("round()", "does not take 0"),
        ("2 ^ 3", r"Write \*\*"),
        ("1,000", "read as two values"),
        ("min(sum, 1,500)", "read as two values"),
        ("1, 2", "not one expression"),
        ("1] + [2", "not one expression"),
        ("1 # plus + 2", "hide the rest"),
        ("010", "not an expression"),
        ("0x10", "not a decimal number"),
        ("None", "not a decimal number"),
        ("sum = 3", "not an expression"),
        ("code.upper()", "no methods"),
        ("code.__class__", "whole number|a number is needed"),
        ("rates.__class__", "no entry"),
        ("__import__('os')", "no function"),
        ("(lambda: 1)", "not allowed"),
        ("f'{code}'", "Join text with"),
        ("1 / 0", "divides by zero"),
        ("0 ** -1", "limit|undefined"),
        ("(-1) ** 0.5", "undefined"),
        ("'1' == 1", "cannot be compared"),
        ("1 if 'no' else 2", "true or false is needed"),
        ("[1 for line in lines if line.items]", "true or false is needed"),
        ("true + 1", "a number is needed"),
        ("code + 1", "text is needed"),
        ("code * 1000", "a number is needed"),
        ("rates['SE']", "no entry 'SE'"),
        ("lines[2]", "no position 2"),
        ("code[::0]", "steps of 0"),
        ("max(1, '2')", "cannot be compared"),
        ("max([])", "empty list"),
        ("9 ** 9 ** 9", "too large"),
        ("10 ** 24", "limit"),
        ("1e999999999", "out of range"),
        ("round(1, 1000000000)", "at most 20 places"),
        ("len(range(10 ** 20))", "a list may hold"),
        ("sum(1 for a in range(999) for b in range(999) for c in range(999))", "100,000 operations"),
        ("replace(join([code for a in range(300)], ''), '', join([code for a in range(300)], ''))", "2,000"),
        pytest.param("1" + " + 1" * 400, "nest 50", id="long chain"),
        pytest.param("(" * 900 + "1" + ")" * 900, "not an expression", id="deep brackets"),
        pytest.param("-" * 1900 + "1", "nest 50|cannot be read", id="many signs"),
        pytest.param("1 " * 2000, "2,000 characters", id="long"),
    ],
)
def test_refusal(source, cause):
    with pytest.raises(ValueProblem, match=cause):
        compute(source)
