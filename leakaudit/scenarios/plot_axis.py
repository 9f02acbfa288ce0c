"""Compute the horizontal axis on which the HTML page plots the results of one panel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from leakaudit.scenarios.quantities import PROPORTION_LIMITS
from leakaudit.scenarios.simulation import SimulationResult

_MAX_TICK_INTERVALS = 5


class PlotAxis(NamedTuple):
    ticks: tuple[float, ...]

    @classmethod
    def build_from_results(cls, results: Sequence[SimulationResult]) -> PlotAxis:
        """Return an axis with round ticks that covers every value and interval in `results`.

        A panel of proportions gets the full range from 0 to 1.
        """
        if results[0].panel.limits == PROPORTION_LIMITS:
            return cls.build_from_range(*PROPORTION_LIMITS)
        points = [state for r in results for state in (r.expected, r.observed, *(r.interval or ()))]
        values = [point for point in points if point is not None]
        return cls.build_from_range(min(values), max(values))

    @classmethod
    def build_from_range(cls, low: float, high: float) -> PlotAxis:
        if math.isclose(low, high):
            low, high = low - 0.5, high + 0.5
        min_step = (high - low) / _MAX_TICK_INTERVALS
        unit = 10.0 ** math.floor(math.log10(min_step))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= min_step)
        return cls(
            tuple(n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1))
        )

    def format_position(self, value: float) -> str:
        """Return the position of `value` as a percentage of the axis length.

        Percentages let the plot resize without scaling its text.
        """
        return f"{(value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]):.2%}"
