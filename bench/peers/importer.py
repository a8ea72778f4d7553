"""Imports and diagnoses a file with whichever stepsweep is first on the path. Prints each row's CPU in ms."""

import sys
import time
from pathlib import Path

from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite

_PASSES = 5


def one_pass(suite: ArithmeticSuite, path: Path) -> list[float]:
    costs = []
    began = time.process_time()
    for row in suite.read_generations(path):
        suite.grade(row.item, row.generation)
        costs.append(1000 * (time.process_time() - began))
        began = time.process_time()
    return costs


passes = [one_pass(ArithmeticSuite(ArithmeticSettings()), Path(sys.argv[1])) for _ in range(_PASSES)]
print(*(min(costs) for costs in zip(*passes, strict=True)))
