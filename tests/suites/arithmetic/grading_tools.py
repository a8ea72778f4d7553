"""What the grading tests share."""

from suites.arithmetic.datasets import Dataset
from suites.arithmetic.grading import GradedReply
from suites.arithmetic.items import make_item
from suites.arithmetic.procedure import Calculation, Procedure
from suites.arithmetic.settings import ArithmeticSettings
from suites.base import Generation

SETTINGS = ArithmeticSettings()


def item_of(procedure, x, y):
    return make_item(procedure, x, y, Dataset("int_1_10", procedure.operation, procedure.look_back))


def procedure_of(*steps):
    """From steps such as "3 * 2", which stands for S3 * S2. The usual first step is put before them."""
    parts = (step.split() for step in ("1 + 2", *steps))
    return Procedure(tuple(Calculation(int(left), operator, int(right)) for left, operator, right in parts))


def grade(item, response, settings=SETTINGS, **generation):
    return GradedReply(item, Generation(response, **generation), settings).scores()


def given(item, response, **generation):
    """The value read for each step, and for each variable past the last."""
    views = GradedReply(item, Generation(response, **generation), SETTINGS).step_views()
    return [view.given for view in views[:-1]]
