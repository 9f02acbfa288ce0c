"""Define the quantities that scenarios measure, and summarize them across replicates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from leakaudit.scenarios.datasets import Array

PROPORTION_LIMITS = (0.0, 1.0)


class ResultPanel(NamedTuple):
    """A group of related quantities that are displayed in one table."""

    title: str
    caption: str
    is_plotted: bool = True
    """Whether the quantities have a common scale and are plotted on one axis."""
    limits: tuple[float, float] = (-math.inf, math.inf)
    """The bounds to which confidence intervals are clipped."""


class MeasuredQuantity(NamedTuple):
    """A value observed in one replicate, with its analytical expectation if one exists."""

    panel: ResultPanel
    label: str
    expected: float | None
    observed: float


CHECKS_PANEL = ResultPanel(
    "Design checks", "Whether the generated data is what was asked for.", is_plotted=False
)


def compute_mean_and_interval(values: Sequence[float] | Array) -> tuple[float, float, float]:
    """Return the mean of `values` and the lower and upper bound of its 95% t interval."""
    mean, size = float(np.mean(values)), len(values)
    margin = float(stats.t.ppf(0.975, size - 1) * np.std(values, ddof=1) / math.sqrt(size))
    return mean, mean - margin, mean + margin
