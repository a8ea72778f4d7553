"""Looks along one line of whole numbers for the place where a gap closes."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

# The gap at each position that has been tried, or None where the procedure does not get as far as the test.
Gaps = Mapping[int, float | None]
_MOST_GUESSES = 130  # halving at every other guess narrows 2**64 positions to one


def positions_to_try(here: int, last: int, gaps: Gaps, patient: bool) -> Iterator[int]:
    """The caller adds each position's gap to `gaps` before it takes the next.

    A `patient` search also finds how far it can go towards where the test is no longer reached.
    """
    beside = here + 1 if here < last else here - 1
    yield beside
    if gaps.get(beside) is None and here > 0:
        yield (beside := here - 1)
    # The slope nearby finds the zero of a remainder too, which the two ends would not show.
    if (guess := _zero_through(here, beside, gaps)) is not None:
        yield min(max(guess, 0), last)
    yield from (0, last)
    for count in range(_MOST_GUESSES):
        if crossing := _crossing(gaps):
            low, high = crossing
            guess = _zero_through(low, high, gaps) if count < 2 or count % 2 else None
            yield (low + high) // 2 if guess is None else min(max(guess, low + 1), high - 1)
        elif (frontier := _frontier(gaps, patient)) is not None:
            yield frontier
        else:
            return


def _zero_through(first: int, second: int, gaps: Gaps) -> int | None:
    one, other = gaps.get(first), gaps.get(second)
    if one is None or other is None or one == other:
        return None
    return first + round(one * (second - first) / (one - other))


def _crossing(gaps: Gaps) -> tuple[int, int] | None:
    """Two positions with a change of sign, and others not yet tried, between them."""
    for (low, one), (high, other) in pairwise(sorted(gaps.items())):
        if one is not None and other is not None and one * other < 0:
            return (low, high) if high - low > 1 else None
    return None


def _frontier(gaps: Gaps, patient: bool) -> int | None:
    """Halfway from the smallest gap to the next position at which the test is not reached."""
    reached = {position: gap for position, gap in gaps.items() if gap is not None}
    if not reached or min(reached.values()) < 0 < max(reached.values()):
        return None
    smallest = min(map(abs, reached.values()))
    if len(set(reached.values())) == 1 and not patient:
        return None
    pairs = [
        (low, high)
        for low, high in pairwise(sorted(gaps))
        if high - low > 1
        and (low in reached) != (high in reached)
        and abs(reached[low if low in reached else high]) == smallest
    ]
    return sum(max(pairs, key=lambda pair: pair[1] - pair[0])) // 2 if pairs else None
