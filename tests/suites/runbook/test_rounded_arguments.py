from decimal import Decimal

import pytest

from suites.runbook.judge.effects import unmatched
from suites.runbook.judge.reads import Action
from suites.runbook.log import Call


@pytest.mark.parametrize(("given", "left"), [("13.50", (0, 0)), ("13.499", (0, 0)), ("13.49", (1, 1))])
def test_a_write_that_rounds_across_a_half_is_still_the_expected_one(given, left):
    made = Action(Call("pay", "{}", "done"), "write", {"to": "a", "amount": Decimal(given)})
    assert unmatched([made], [("pay", {"to": "a", "amount": Decimal("13.4988888889")})]) == left
