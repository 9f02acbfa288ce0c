"""Significance tests for coincidences and similarity between rows."""

import numpy as np
from scipy import stats

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import Codes, FloatArray, count_levels
from leakaudit.data.feature_matrix import rank_columns
from leakaudit.data.row_hashes import sample_indices

SIGNIFICANCE_LEVEL = 1e-3
"""The maximum false-positive probability of a check."""
_MAX_PAIRS = 2000
_MAX_COLUMNS = 200
_MIN_FEATURE_CORRELATION = 0.5
_MIN_OUTCOME_AGREEMENT = 0.8


def count_significant_matches(expected: FloatArray, min_count: int = 1) -> int:
    """Return how many matches, starting from the least probable, are jointly significant.

    `expected` gives, for each match, the number of equally improbable matches expected by chance.
    Return 0 if fewer than `min_count` are significant.
    """
    counts = np.arange(1, len(expected) + 1)
    p_values = stats.poisson.sf(counts - 1, np.sort(expected))
    return int(counts[(p_values < SIGNIFICANCE_LEVEL) & (counts >= min_count)].max(initial=0))


def has_within_group_similarity(context: CheckContext, codes: Codes) -> bool:
    """Return whether rows with equal `codes` have similar features or the same outcome."""
    features = context.features
    if features is not None:
        columns = sample_indices(_MAX_COLUMNS, len(features.names))
        first, second = _sample_group_pairs(codes[features.rows])
        ranks = rank_columns(features.values[np.concatenate([first, second])][:, columns])
        first_ranks, second_ranks = ranks[: len(first)], ranks[len(first) :]
        # Use the median correlation, because one column may be the group code itself.
        varying = ranks.any(axis=0)
        correlations = (2 * (first_ranks * second_ranks).sum(axis=0) / (ranks**2).sum(axis=0))[
            varying
        ]
        if len(correlations) > 2 and _is_significant_correlation(
            np.median(correlations), _MIN_FEATURE_CORRELATION, 3 * len(first)
        ):
            return True
    return bool(context.outcomes) and has_concordant_outcomes(context, codes)


def has_concordant_outcomes(context: CheckContext, codes: Codes) -> bool:
    outcome = context.outcomes[0].codes
    first, second = _sample_group_pairs(np.where(outcome < 0, -1, codes))
    if not len(first):
        return False
    frequencies = np.bincount(outcome[np.concatenate([first, second])]) / (2 * len(first))
    expected_rate, match_count = (
        (frequencies**2).sum(),
        int((outcome[first] == outcome[second]).sum()),
    )
    is_significant = stats.binom.sf(match_count - 1, len(first), expected_rate) < SIGNIFICANCE_LEVEL
    return bool(
        is_significant
        and match_count / len(first) >= expected_rate + _MIN_OUTCOME_AGREEMENT * (1 - expected_rate)
    )


def _is_significant_correlation(correlation: float, threshold: float, count: int) -> bool:
    return bool(
        correlation >= threshold
        and stats.norm.sf(correlation * np.sqrt(count)) < SIGNIFICANCE_LEVEL
    )


def _sample_group_pairs(codes: Codes) -> tuple[Codes, Codes]:
    """Return the first and last row indices of up to `_MAX_PAIRS` repeated `codes`."""
    if not count_levels(codes):
        return codes[:0], codes[:0]
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    starts = np.flatnonzero(np.diff(codes[order], prepend=-1))
    first, last = order[starts], order[np.append(starts[1:], len(order)) - 1]
    retained = np.flatnonzero(first != last)
    retained = retained[sample_indices(_MAX_PAIRS, len(retained))]
    return first[retained], last[retained]
