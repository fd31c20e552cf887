"""Goes around points that cannot be tested. They come in stretches, as a build stays broken until it is fixed."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from regress.bisect.search.posterior import Floats

# A stretch is given up once it has been tried at this many even steps: each try costs a build.
TRIES_IN_A_STRETCH = 6
CHANCE_INSIDE_A_STRETCH = 0.2  # The chance that a point between two untestable ones can be tested.


class UntriedGaps:
    """The stretches of untried points that lie between tried ones."""

    def __init__(self, tested: NDArray[np.int64], untestable: Collection[int]) -> None:
        self._tried = np.union1d(tested, np.fromiter(untestable, int)) if untestable else tested
        self._broken = np.ones(len(self._tried), dtype=bool)
        self._broken[self._tried.searchsorted(tested)] = False
        self._widths = np.diff(self._tried)
        segment_widths = np.diff(tested)[tested.searchsorted(self._tried[1:]) - 1]
        enclosed = self._broken[:-1] & self._broken[1:]
        given_up = enclosed & (self._widths * TRIES_IN_A_STRETCH <= segment_widths)
        self._open = (self._widths > 1) & ~given_up

    def middles(self, low: int, high: int) -> list[int]:
        """The middle of each gap between those points that is still worth a try."""
        wanted = self._open & (self._tried[:-1] >= low) & (self._tried[1:] <= high)
        return [int(middle) for middle in (self._tried[:-1] + self._widths // 2)[wanted]]

    def chances(self, points: list[int]) -> Floats:
        """The chance that each untried point can be tested. It is 0 in a gap that has been given up."""
        places = np.array(points, dtype=int)
        gap = self._tried.searchsorted(places) - 1
        left, right = self._broken[gap], self._broken[gap + 1]
        distance = np.where(left, places - self._tried[gap], self._tried[gap + 1] - places)
        beside_a_stretch = np.where(left | right, distance / self._widths[gap], 1.0)
        return np.where(self._open[gap], np.where(left & right, CHANCE_INSIDE_A_STRETCH, beside_a_stretch), 0)
