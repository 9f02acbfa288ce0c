"""The input of the data checks: row values and the folds in which they were evaluated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.snapshot import TableSnapshot


class Fold(NamedTuple):
    """Two disjoint row masks of a study. A row may be in neither."""

    training: NDArray[np.bool_]
    held_out: NDArray[np.bool_]


@dataclass(frozen=True)
class Study:
    """A dataset and its folds. Each array has one entry per row; None or NaN means missing."""

    size: int
    folds: Iterable[Fold]
    """An iterable that supports repeated iteration and may create its masks lazily."""
    features: TableSnapshot | None = None
    outcome: NDArray[Any] | None = None
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Additional columns for the same rows, such as identifiers, batches and times."""
    labels: NDArray[Any] | None = None
    """The row labels, such as a pandas index."""
    groups: NDArray[Any] | None = None
    """The `groups` argument that was passed to the splitter, `wrap` or `trace`."""
