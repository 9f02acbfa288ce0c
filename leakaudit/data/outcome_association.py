"""Measures how well one column predicts the outcome, by threshold, code or missingness.

The rows are sorted by the column. If it determines the outcome, adjacent rows have the same
outcome.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from leakaudit.data.column_parsing import FloatArray
from leakaudit.data.outcomes import OutcomeColumn


class OutcomeAgreement(NamedTuple):
    """The agreement between the outcomes of adjacent rows, with one entry per column."""

    strength: FloatArray
    """Cohen's kappa for classes or R² for a continuous outcome: 0 by chance, at most 1."""
    p_value: FloatArray


def compute_outcome_agreement(
    values: NDArray[Any], outcome: OutcomeColumn, rows: NDArray[np.intp]
) -> OutcomeAgreement:
    """Return the agreement with `outcome` of each column of `values`.

    `values` contains the study rows `rows`, all of which must have a known outcome.
    """
    # Shuffle, so that ties do not retain the table's order, which may follow the outcome.
    shuffled = np.random.default_rng(0).permutation(len(rows))
    order = shuffled[np.argsort(values[shuffled].T, axis=1, kind="stable")]
    if not outcome.is_categorical:
        ranks = outcome.build_contrasts(rows)[:, 0]
        strength = 1 - (np.diff(ranks[order]) ** 2).mean(axis=1) / (2 * ranks.var())
        return OutcomeAgreement(strength, stats.norm.sf(strength * np.sqrt(len(rows))))
    codes = outcome.codes[rows]
    counts = np.bincount(codes)
    changes = np.count_nonzero(np.diff(codes[order]), axis=1)
    expected_rate, min_changes = 1 - ((counts / len(rows)) ** 2).sum(), np.count_nonzero(counts) - 1
    strength = 1 - (changes - min_changes) / (expected_rate * len(rows) - min_changes)
    return OutcomeAgreement(strength, stats.binom.cdf(changes, len(rows) - 1, expected_rate))
