"""Whether the chance of a first error grows as a generation goes on."""

from collections.abc import Sequence
from math import exp
from statistics import NormalDist

import numpy as np

from analysis.answers import Trend, Verdict

CONFIDENCE = 0.98  # so that a steady model is called rising once in 100 times
_FEWEST_ERRORS = 10
_ERRORS_FOR_STEADY = 30
_LOG_RATIOS = np.linspace(-7, 7, 561)
_MOST_BANDS = 200


def error_trend(last_steps: Sequence[int], erred: Sequence[bool], at: int) -> Trend:
    """Each generation was followed up to its last step, where it erred or else ended with no error.

    The logarithm of the chance is fitted as a line in the step's number. Given the number of errors, each
    falls on a step in proportion to that chance and to the generations that reached it. Only the slope is
    then left to fit.
    """
    steps = np.asarray(last_steps, dtype=np.int64)
    wrong = steps[np.asarray(erred, dtype=bool)]
    if len(wrong) < _FEWEST_ERRORS or at < 2 or steps.max() < 2:
        return Trend("unclear", len(wrong), at)
    width = -(-int(steps.max()) // _MOST_BANDS)
    reached = np.bincount(steps - 1)[::-1].cumsum()[::-1]
    exposure = np.bincount(np.arange(len(reached)) // width, reached)
    place = np.arange(len(exposure)) * width / (at - 1)
    normalisers = np.logaddexp.reduce(np.outer(_LOG_RATIOS, place) + np.log(exposure), axis=1)
    fit = _LOG_RATIOS * place[(wrong - 1) // width].sum() - len(wrong) * normalisers
    plausible = _LOG_RATIOS[fit >= fit.max() - NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2 / 2]
    low, high = exp(plausible[0]), exp(plausible[-1])
    verdict: Verdict = "steady" if len(wrong) >= _ERRORS_FOR_STEADY else "unclear"
    if low > 1 or high < 1:
        verdict = "rising" if low > 1 else "falling"
    return Trend(verdict, len(wrong), at, exp(_LOG_RATIOS[fit.argmax()]), low, high)
