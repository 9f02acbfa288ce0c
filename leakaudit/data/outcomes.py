"""Parsing of an outcome array of any shape into categorical or continuous columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.column_parsing import (
    Codes,
    FloatArray,
    convert_to_floats,
    factorize_column,
    is_integer_valued,
    sort_levels,
)
from leakaudit.data.feature_matrix import rank_columns

_MAX_COLUMNS = 8
"""With more outcome columns, the model is assumed to reconstruct a table (an autoencoder)."""
_MAX_INTEGER_CLASSES = 12
_MAX_CONTRASTS = 20


@dataclass(frozen=True, eq=False)
class OutcomeColumn:
    codes: Codes
    levels: NDArray[Any]
    """The distinct values in ascending order."""
    numbers: FloatArray | None
    """The numeric value of each row, or None for a non-numeric outcome."""
    is_categorical: bool

    def build_contrasts(self, rows: NDArray[np.intp]) -> FloatArray:
        """Return the outcome's ranks in `rows`, or an indicator column per frequent class.

        Every row in `rows` must have a known outcome.
        """
        codes = self.codes[rows]
        if not self.is_categorical:
            return rank_columns(codes[:, None].astype(np.float64))
        counts = np.bincount(codes, minlength=len(self.levels))
        classes = [1] if len(counts) == 2 else np.argsort(-counts, kind="stable")[:_MAX_CONTRASTS]
        return np.asarray(codes[:, None] == classes, np.float64)


def parse_outcomes(outcome: NDArray[Any] | None) -> list[OutcomeColumn]:
    """Return the non-constant columns of `outcome`, categorical ones first.

    The event indicator therefore represents a survival outcome.
    """
    columns = [] if outcome is None else _split_outcome_columns(np.asarray(outcome))
    outcomes = [parsed for parsed in map(_parse_outcome_column, columns) if len(parsed.levels) > 1]
    return sorted(outcomes, key=lambda parsed: not parsed.is_categorical)


def _split_outcome_columns(outcome: NDArray[Any]) -> list[NDArray[Any]]:
    if outcome.dtype.names:
        return [
            column
            for name in outcome.dtype.names
            for column in _split_outcome_columns(outcome[name])
        ]
    if outcome.ndim == 1:
        return [outcome]
    table = outcome.reshape(len(outcome), -1)
    if table.dtype.kind in "biuf" and table.shape[1] > 1:
        is_one = table == 1
        if (is_one.sum(axis=1) == 1).all() and (is_one | (table == 0)).all():
            return [is_one.argmax(axis=1)]
    return list(table.T) if table.shape[1] <= _MAX_COLUMNS else []


def _parse_outcome_column(cells: NDArray[Any]) -> OutcomeColumn:
    numbers = convert_to_floats(cells)
    if numbers is None:
        return OutcomeColumn(
            *sort_levels(factorize_column(cells)), None, is_categorical=cells.dtype.kind not in "mM"
        )
    is_finite = np.isfinite(numbers)
    codes = np.full(len(cells), -1, np.intp)
    levels, codes[is_finite] = np.unique(numbers[is_finite], return_inverse=True)
    is_discrete = len(levels) <= min(_MAX_INTEGER_CLASSES, len(cells) / 2) and is_integer_valued(
        levels
    )
    return OutcomeColumn(codes, levels, numbers, is_categorical=is_discrete or len(levels) == 2)
