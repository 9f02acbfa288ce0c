"""Detection of identical rows on both sides of a split that chance does not explain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import Codes, Mask, count_levels, find_first_occurrences
from leakaudit.data.feature_matrix import FeatureMatrix, center_columns
from leakaudit.data.row_hashes import sample_indices
from leakaudit.data.significance import count_significant_matches
from leakaudit.records import Measurement
from leakaudit.records.masks import convert_mask_to_bitset

_MAX_TESTED_RECORDS, _MIN_TESTED_RECORDS = 100, 20
_MAX_REFERENCE_ROWS, _MAX_REFERENCE_CELLS = 3000, 1_000_000
_MAX_INFORMATIVE_COLUMNS = 64
_MIN_MATCH_PROBABILITY = 1 / 30
"""The minimum probability that two cells are equal.

A rotation of coarse measurements has many digits, but no more information.
"""
_SAFETY_FACTOR = 10
_MIN_UNMATCHED_FRACTION = 0.15
"""The minimum weighted fraction of cells in which a record must differ from every other.

A process that produces exact matches by chance also produces near matches.
"""
_MIN_FREE_TEXT_WORDS, _FREE_TEXT_SURPRISAL = 12, 40.0
_MAX_CONFLICT_RATE = 0.1


def check_duplicate_rows(context: CheckContext, features: FeatureMatrix) -> list[Measurement]:
    overlapping = context.splits.find_overlapping_rows(features.record_codes)
    if not overlapping.any():
        return []
    overlapping &= np.isin(
        features.record_codes,
        _filter_significant_duplicates(features, np.unique(features.record_codes[overlapping])),
    )
    if not overlapping.any():
        return []
    detail = (
        f"{context.splits.format_row_fraction(overlapping)} equal a training row in every feature"
    )
    caveat = None
    if _has_conflicting_outcomes(context, features.record_codes, overlapping):
        caveat = (
            "Their outcomes often differ, so they may be different people whose features were "
            "computed from the same few values."
        )
    return [
        Measurement("duplicates", "", detail, convert_mask_to_bitset(overlapping), caveat=caveat)
    ]


def _filter_significant_duplicates(features: FeatureMatrix, repeated: Codes) -> Codes:
    """Return the record codes in `repeated` whose repetition chance does not explain."""
    records = features.record_codes[features.rows]
    distinct = find_first_occurrences(records)
    if len(distinct) < 2:
        return repeated[:0]
    sampled = distinct[np.isin(records[distinct], repeated)]
    tested = sampled[sample_indices(_MAX_TESTED_RECORDS, len(sampled))]
    untested = np.setdiff1d(repeated, records[tested])
    count = min(_MAX_REFERENCE_ROWS, max(200, _MAX_REFERENCE_CELLS // features.values.shape[1]))
    reference_rows = distinct[sample_indices(count, len(distinct))]
    # If few repeated records are sampled, other rows estimate the typical surprisal.
    substitutes = (
        reference_rows[sample_indices(_MIN_TESTED_RECORDS, len(reference_rows))]
        if len(untested) > 2
        else sampled[:0]
    )
    scored = np.concatenate(
        [tested, substitutes if len(tested) < _MIN_TESTED_RECORDS else sampled[:0]]
    )
    pair_count = np.count_nonzero(features.record_codes >= 0) ** 2 / 2
    expected = (
        _SAFETY_FACTOR
        * pair_count
        * np.exp(-_compute_row_surprisals(features, scored, reference_rows))
    )
    if len(untested) > 2:
        typical = np.quantile(expected, 0.9)
        if count_significant_matches(np.full(len(repeated), typical)):
            return np.concatenate([untested, records[tested[expected[: len(tested)] < pair_count]]])
    expected = expected[: len(tested)]
    return records[
        tested[np.argsort(expected, kind="stable")[: count_significant_matches(expected)]]
    ]


def _compute_row_surprisals(
    features: FeatureMatrix, rows: Codes, reference_rows: Codes
) -> NDArray[np.float64]:
    """Return, for each of `rows`, the negative log probability of an independent duplicate."""
    references = features.values[reference_rows]
    is_missing = np.isnan(references)
    fill_values = _compute_fill_values(
        features.values[sample_indices(len(reference_rows), len(features.rows))]
    )
    fill_values[:, list(features.text_columns)] = np.nan
    surprisals = np.zeros(len(rows))
    for index, row in enumerate(rows):
        record = features.values[row]
        if (
            np.isnan(record) | (np.abs(record - fill_values[:-1]) <= fill_values[-1]).any(axis=0)
        ).all():
            continue
        matches = (references == record) | (is_missing & np.isnan(record))
        surprisals[index] = _compute_match_surprisal(matches[reference_rows != row])
        for position in features.text_columns:
            if (
                len(str(features.exact_columns[position][features.rows[row]]).split())
                >= _MIN_FREE_TEXT_WORDS
            ):
                surprisals[index] += _FREE_TEXT_SURPRISAL / len(features.names)
    return surprisals


def _compute_fill_values(values: NDArray[np.float32]) -> NDArray[Any]:
    """Return the per-column values that an empty record has after imputation or scaling.

    The rows are zero, the minimum, the mean, the median and the comparison tolerance.
    """
    deviations = center_columns(values)
    mean = np.fmax.reduce(values - deviations, axis=0)
    median = np.median(np.where(np.isnan(values), mean, values), axis=0)
    lowest = np.fmin.reduce(values, axis=0)
    return np.array([np.zeros_like(mean), lowest, mean, median, deviations.std(axis=0) / 4])


def _compute_match_surprisal(matches: Mask) -> float:
    """Return the negative log probability that another record matches in every column.

    `matches[i, j]` is whether reference record `i` equals the tested record in column `j`.
    """
    probabilities = np.maximum(
        (matches.sum(axis=0) + 1) / (len(matches) + 1), _MIN_MATCH_PROBABILITY
    )
    weights = -np.log(probabilities).astype(np.float32)
    if (matches @ weights).max() >= (1 - _MIN_UNMATCHED_FRACTION) * weights.sum():
        return 0.0
    # A column that a rarer one determines adds no information, as with a code and its label.
    informative = np.argsort(probabilities, kind="stable")[:_MAX_INFORMATIVE_COLUMNS]
    selected = matches[:, informative].astype(np.float32)
    joint_counts = selected.T @ selected
    conditional = (joint_counts + probabilities[informative]) / (np.diag(joint_counts)[:, None] + 1)
    return float(
        -np.log(np.maximum(np.triu(conditional, 1).max(axis=0), probabilities[informative])).sum()
    )


def _has_conflicting_outcomes(context: CheckContext, records: Codes, overlapping: Mask) -> bool:
    if not context.outcomes:
        return False
    outcome = context.outcomes[0].codes
    rows = np.flatnonzero(np.isin(records, records[overlapping]) & (outcome >= 0))
    pairs = np.unique(records[rows] * (outcome.max() + 1) + outcome[rows])
    count = count_levels(records[rows])
    return len(pairs) - count > _MAX_CONFLICT_RATE * count
