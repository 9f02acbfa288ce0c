"""Identify rows by hashes of their values when no positions or labels are available."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.runtime.tracking.axes import IndexArray
from leakaudit.runtime.tracking.table_types import get_table_kind, take_strided_sample

_MAX_HASHED_COLUMNS = 32
"""The maximum number of columns that contribute to a fingerprint."""


def compute_row_fingerprints(
    value: Any, columns: Any = None, *, labels: bool = False
) -> NDArray[Any] | None:
    """Return one hash per row of `value`, or None if `value` cannot be hashed."""
    kind = get_table_kind(value)
    try:
        if kind in ("pandas", "polars") and len(value.shape) == 2:
            value = value[
                take_strided_sample(
                    list(value.columns if columns is None else columns), _MAX_HASHED_COLUMNS
                )
            ]
        if kind == "pandas":
            hashed = sys.modules["pandas"].util.hash_pandas_object(value, index=labels)
            return np.asarray(hashed)
        if kind == "polars":
            return np.asarray(value.hash_rows() if len(value.shape) == 2 else value.hash())
        if kind == "sparse":
            return _hash_numeric_rows(
                np.asarray(value @ np.sqrt(np.arange(2.0, value.shape[1] + 2)))
            )
        if kind == "numpy" and value.dtype.kind in "biuf":
            return _hash_numeric_rows(np.asarray(value))
        return np.array([hash(tuple(v) if isinstance(v, (np.ndarray, list)) else v) for v in value])
    except TypeError, ValueError, KeyError:
        return None


def _hash_numeric_rows(array: NDArray[Any]) -> NDArray[np.uint64]:
    """Return, for each row of `array`, the sum of its bit-mixed cells times odd multipliers.

    Without bit mixing, rows of ±1 would collide.
    """
    cells = array.reshape(len(array), -1)
    total = np.zeros(len(cells), dtype=np.uint64)
    for number, column in enumerate(take_strided_sample(cells.T, _MAX_HASHED_COLUMNS)):
        bits = column.astype(np.float64).view(np.uint64)
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
        total += (bits ^ (bits >> np.uint64(29))) * np.uint64(2 * number + 1)
    return total


def find_row_positions(
    requested: NDArray[Any] | None, candidates: NDArray[Any] | None
) -> IndexArray | None:
    """Return the position in `candidates` of each fingerprint in `requested`.

    Return None if a row is missing or duplicates make the match ambiguous.
    """
    if (
        requested is None
        or candidates is None
        or not len(candidates)
        or requested.dtype != candidates.dtype
    ):
        return None
    order = np.argsort(candidates, kind="stable")
    ranked = candidates[order]
    first, end = (np.searchsorted(ranked, requested, side=side) for side in ("left", "right"))
    counts = end - first
    if not counts.all():
        return None
    if (counts == 1).all():
        return np.asarray(order[first])
    # Duplicate rows are interchangeable only if all of them were selected.
    by_value = np.argsort(requested, kind="stable")
    sorted_requested = requested[by_value]
    start = np.searchsorted(sorted_requested, sorted_requested)
    if (
        np.searchsorted(sorted_requested, sorted_requested, side="right") - start < counts[by_value]
    ).any():
        return None
    occurrence = np.empty(len(requested), dtype=np.intp)
    occurrence[by_value] = np.arange(len(requested)) - start
    return np.asarray(order[first + occurrence % counts])
