"""Sorts rewards into bins with round edges."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

_BINS = 20
# 0.15 / 0.05 is a hair under 3, and 0.15 must still open its bin.
_ROUNDING = 1e-9


@dataclass(frozen=True, slots=True)
class Axis:
    """`size` bins from `first * width`. Each holds its left edge, and the last holds both."""

    first: int
    size: int
    width: float

    @classmethod
    def covering(cls, rewards: Sequence[float]) -> Self:
        """Take in 0 too, so that the bars' places show how much was earned."""
        low, high = min(min(rewards, default=0), 0), max(max(rewards, default=0), 0)
        if high - low < _ROUNDING or (low == 0 and 0.1 < high < 1):
            high = 1
        least = (high - low) / (_BINS * 1.25)
        power = 10.0 ** math.floor(math.log10(least))
        width = next(power * step for step in (1, 2, 5, 10) if power * step >= least)
        first = math.floor(low / width + _ROUNDING)
        return cls(first, math.ceil(high / width - _ROUNDING) - first, width)

    def edge(self, index: int) -> float:
        return (self.first + index) * self.width

    def fraction(self, reward: float) -> float:
        """How far along the axis a reward lies, from 0 to 1."""
        return min(max((reward / self.width - self.first) / self.size, 0), 1)

    def count(self, rewards: Iterable[float]) -> list[int]:
        found = Counter(math.floor(reward / self.width + _ROUNDING) for reward in rewards)
        counts = [0] * self.size
        for number, count in found.items():
            counts[min(number - self.first, self.size - 1)] += count
        return counts
