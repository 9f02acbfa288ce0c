"""Conversion of a snapshot to one dense feature matrix with integer-coded text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from leakaudit.data.column_parsing import (
    Codes,
    FloatArray,
    convert_to_floats,
    factorize_column,
    remap_codes,
    sort_levels,
)
from leakaudit.data.row_hashes import extend_row_hashes
from leakaudit.data.snapshot import TableSnapshot, convert_exact_column

_MAX_DENSE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    rows: NDArray[np.intp]
    """The indices of the study rows that `values` contains."""
    values: NDArray[np.float32]
    """The feature values. Text is coded in sorted order; NaN marks missing or infinite values."""
    names: list[str]
    exact_columns: dict[int, NDArray[Any]]
    """The original values, for every study row, of the columns that `values` codes or rounds."""
    text_columns: frozenset[int]
    record_codes: Codes
    """One code for each study row; identical rows have equal codes."""
    column_count: int
    """The number of columns in the user's table, of which `values` may contain a subset."""

    def get_column(self, position: int) -> NDArray[Any]:
        """Return column `position` for every study row, with NaN for unsampled rows."""
        if position in self.exact_columns:
            return self.exact_columns[position]
        cells = np.full(len(self.record_codes), np.nan)
        cells[self.rows] = self.values[:, position]
        return cells


def build_feature_matrix(snapshot: TableSnapshot) -> FeatureMatrix:
    values, retained = _build_dense_matrix(snapshot)
    hashes = snapshot.get_row_hashes()
    exact, text = {}, set()
    for position in np.flatnonzero(np.isin(retained, list(snapshot.exact_columns))).tolist():
        cells = exact[position] = convert_exact_column(snapshot.exact_columns[retained[position]])
        hashes = extend_row_hashes(hashes, factorize_column(cells).codes)
        numbers = convert_to_floats(cells[snapshot.rows])
        if numbers is None:
            codes = sort_levels(factorize_column(cells[snapshot.rows])).codes
            numbers = np.where(codes < 0, np.nan, codes)
            text.add(position)
        values[:, position] = numbers
    values[np.isinf(values)] = np.nan
    records, levels = factorize_column(hashes)
    records = remap_codes(records, np.where(levels == 0, -1, np.arange(len(levels))))
    names = [snapshot.names[i] if snapshot.names else f"column {i}" for i in retained.tolist()]
    return FeatureMatrix(
        snapshot.rows, values, names, exact, frozenset(text), records, snapshot.column_count
    )


def _build_dense_matrix(snapshot: TableSnapshot) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Return a dense copy of `snapshot.values` and the indices of its columns.

    For a large sparse table, only the columns with the most nonzero values are retained.
    """
    retained = np.delete(np.arange(snapshot.column_count), sorted(snapshot.omitted_columns))
    if isinstance(snapshot.values, np.ndarray):
        return np.take(snapshot.values, retained, axis=1), retained
    nonzero_counts = np.bincount(snapshot.values.indices, minlength=snapshot.column_count)[retained]
    max_columns = max(20, _MAX_DENSE_CELLS // max(1, len(snapshot.rows)))
    retained = np.sort(retained[np.argsort(-nonzero_counts, kind="stable")[:max_columns]])
    return snapshot.values[:, retained].toarray(), retained


def rank_columns(values: NDArray[Any]) -> FloatArray:
    """Return each column's ranks scaled to [-0.5, 0.5], with 0 for missing values.

    Ranks limit the influence of heavy tails.
    """
    is_missing = np.isnan(values)
    ranks = stats.rankdata(np.where(is_missing, np.inf, values), axis=0)
    present_counts = np.maximum(len(values) - is_missing.sum(axis=0), 1)
    return np.asarray(np.where(is_missing, 0.0, (ranks - 0.5) / present_counts - 0.5))


def center_columns(values: NDArray[Any]) -> NDArray[Any]:
    """Subtract the mean from each column of `values`, and set missing values to 0."""
    is_missing = np.isnan(values)
    filled = np.where(is_missing, 0, values)
    filled -= filled.sum(axis=0) / np.maximum(len(values) - is_missing.sum(axis=0), 1)
    filled[is_missing] = 0
    return filled


def select_correlated_columns(
    values: NDArray[Any], outcomes: FloatArray, count: int
) -> NDArray[np.intp]:
    """Return the indices of the `count` columns most correlated with any of `outcomes`.

    This is a fast prefilter for more expensive tests.
    """
    if values.shape[1] <= count:
        return np.arange(values.shape[1])
    features, targets = center_columns(values), center_columns(outcomes).astype(values.dtype)
    scales = np.outer(np.linalg.norm(targets, axis=0), np.linalg.norm(features, axis=0))
    correlations = np.nan_to_num(np.abs(targets.T @ features) / scales).max(axis=0)
    return np.sort(np.argsort(-correlations, kind="stable")[:count])
