"""Tells when a model is repeating itself: after the fact for the flag, and while it streams to stop it."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable

_FLAG_SPAN = 200
_FLAG_COPIES = 3.5  # four copies, of which the cap may have cut the last in half
_FLAG_ANSWERS = 20
_KEPT_COPIES = 2

# Longer than healthy text repeats itself: an exact integer of 4,000 digits with its separators, 95 unlabelled
# steps with one value, or a list of states that do not change.
_STOP_SPAN = 6_000
_STOP_COPIES = 8


def is_looping(text: str, answers: Iterable[Hashable] = ()) -> bool:
    """The text ends in 200 characters or more of one block repeated 4 times, or gives one answer 20 times."""
    return _repeated_block(text, _FLAG_SPAN, _FLAG_COPIES) > 0 or any(
        count >= _FLAG_ANSWERS for count in Counter(answers).values()
    )


def with_loop_shortened(text: str) -> str:
    """Where the text ends in many copies of one block, the text with only a few of them."""
    block = _repeated_block(text, _FLAG_SPAN, _FLAG_COPIES)
    if not block:
        return text
    # The first offset from which the text repeats to its end.
    start = bisect_left(
        range(len(text) - block), True, key=lambda at: text.startswith(text[at + block :], at)
    )
    kept = max(_KEPT_COPIES * block, _FLAG_SPAN)
    surplus = max(len(text) - start - kept, 0) // block * block
    return text[:start] + text[start + surplus :]


class LoopWatch:
    """Fed a stream piece by piece, it says True once the last 6,000 characters or more are one block repeated
    at least 8 times. A wrong True ruins a generation, so it is far stricter than `is_looping`."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._length = 0
        self._next_check = _STOP_SPAN
        self._looping = False

    def __call__(self, piece: str) -> bool:
        self._pieces.append(piece)
        self._length += len(piece)
        if self._length >= self._next_check and not self._looping:
            # Checks thin out as the text grows, so that their cost for each character stays constant.
            self._next_check = self._length + self._length // 16
            self._pieces = ["".join(self._pieces)]
            self._looping = _repeated_block(self._pieces[0], _STOP_SPAN, _STOP_COPIES) > 0
        return self._looping


def _repeated_block(text: str, span: int, copies: float) -> int:
    """The length of the block that the text ends in copies of, or 0.

    A block of up to `probe` characters shows as the nearest earlier copy of the text's last `probe`
    characters. Doubling the probe covers every block length in linear time.
    """
    backwards = text[::-1]  # `find` is linear at worst, and `rfind` is not
    probe = span // 2
    while probe < len(text):
        block = backwards.find(backwards[:probe], 1, 2 * probe)
        needed = max(span, math.ceil(copies * block))
        if block > 0 and needed <= len(text) and backwards.startswith(backwards[block:needed]):
            return block
        probe *= 2
    return 0
