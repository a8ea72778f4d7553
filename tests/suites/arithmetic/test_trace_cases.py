import json
from pathlib import Path

import pytest

from suites.arithmetic.procedure import Procedure
from tests.suites.arithmetic.grading_tools import grade, item_of

DATA = Path(__file__).parents[2] / "data"
CASES = [
    json.loads(line)
    for name in ("trace-cases.jsonl", "trace-faults.jsonl")
    for line in (DATA / name).read_text(encoding="utf-8").split("\n")
    if line
]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_labelled_case(case):
    item = item_of(Procedure.parse(case["algorithm"]), case["x"], case["y"])
    scores = grade(
        item, case["response"], reasoning=case.get("reasoning"), finish_reason=case["finish_reason"]
    )
    assert {name: scores[name] for name in case["expect"]} == pytest.approx(case["expect"])
