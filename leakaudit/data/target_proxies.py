"""Detection of features that copy the outcome or predict it almost perfectly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import count_levels, factorize_column, format_name_list
from leakaudit.data.feature_matrix import FeatureMatrix, select_correlated_columns
from leakaudit.data.outcome_association import compute_outcome_agreement
from leakaudit.data.outcomes import OutcomeColumn
from leakaudit.data.significance import SIGNIFICANCE_LEVEL
from leakaudit.records import Measurement

_MAX_SORTED_CELLS, _MIN_CANDIDATES = 2_500_000, 50
_MIN_ROWS = 8
_MIN_BINARY_AGREEMENT, _MIN_AGREEMENT = 0.85, 0.95
_MIN_AFFINE_CORRELATION = 1 - 1e-9


def check_target_proxies(
    context: CheckContext, features: FeatureMatrix, skipped: set[int]
) -> list[Measurement]:
    """Report the features that copy the outcome or nearly determine it.

    `skipped` contains the indices of the columns that another measurement already explains.
    """
    copies: dict[int, bool] = {}
    proxies: dict[int, str] = {}
    for outcome in context.outcomes:
        is_present = outcome.codes[features.rows] >= 0
        rows = features.rows[is_present]
        if len(rows) < _MIN_ROWS or count_levels(outcome.codes[rows]) < 2:
            continue
        values = features.values if is_present.all() else features.values[is_present]
        columns = _select_candidate_columns(values, outcome, rows)
        strength, p_values = compute_outcome_agreement(values[:, columns], outcome, rows)
        threshold = _MIN_BINARY_AGREEMENT if len(outcome.levels) == 2 else _MIN_AGREEMENT
        is_proxy = (strength >= threshold) & (p_values * features.column_count < SIGNIFICANCE_LEVEL)
        for index in np.argsort(-strength, kind="stable"):
            position, cells = int(columns[index]), values[:, columns[index]]
            if strength[index] > 0.5 and _is_outcome_copy(
                cells, outcome, rows, features.column_count
            ):
                copies[position] = _equals_outcome(features, position, outcome, rows)
            elif (
                is_proxy[index]
                and position not in skipped
                and not _is_autocorrelated_outcome(outcome, rows)
            ):
                proxies[position] = _build_detail_template(cells, outcome, rows, strength[index])
    proxies = {
        position: template for position, template in proxies.items() if position not in copies
    }
    return [
        *_build_copy_measurements(features, copies),
        *_build_proxy_measurements(features, proxies),
    ]


def _select_candidate_columns(
    values: NDArray[Any], outcome: OutcomeColumn, rows: NDArray[np.intp]
) -> NDArray[np.intp]:
    count = max(_MIN_CANDIDATES, min(500, _MAX_SORTED_CELLS // len(rows)))
    contrasts = outcome.build_contrasts(rows)
    is_missing = np.isnan(values)
    incomplete = np.flatnonzero(is_missing.any(axis=0))
    by_missingness = incomplete[
        select_correlated_columns(is_missing[:, incomplete].astype(np.float32), contrasts, count)
    ]
    return np.union1d(select_correlated_columns(values, contrasts, count), by_missingness)


def _is_outcome_copy(
    cells: NDArray[Any], outcome: OutcomeColumn, rows: NDArray[np.intp], width: int
) -> bool:
    is_present = ~np.isnan(cells)
    if is_present.sum() < max(_MIN_ROWS, len(cells) / 2):
        return False
    cells, rows = cells[is_present], rows[is_present]
    feature_codes, outcome_codes = (
        factorize_column(cells).codes,
        factorize_column(outcome.codes[rows]).codes,
    )
    counts = np.bincount(outcome_codes)
    # Both are numbered by first appearance, so a one-to-one recoding gives the same codes.
    if np.array_equal(feature_codes, outcome_codes):
        log_permutations = special.gammaln(len(rows) + 1) - special.gammaln(counts + 1).sum()
        if special.gammaln(len(counts) + 1) - log_permutations + np.log(width) < np.log(
            SIGNIFICANCE_LEVEL
        ):
            return (
                outcome.is_categorical
                or len(counts) < len(rows) / 2
                or _is_affine_transform(cells, outcome, rows)
            )
    return (
        not outcome.is_categorical
        and len(counts) >= _MIN_ROWS
        and _is_affine_transform(cells, outcome, rows)
    )


def _is_affine_transform(
    cells: NDArray[Any], outcome: OutcomeColumn, rows: NDArray[np.intp]
) -> bool:
    if outcome.numbers is None:
        return False
    return bool(abs(np.corrcoef(cells, outcome.numbers[rows])[0, 1]) > _MIN_AFFINE_CORRELATION)


def _equals_outcome(
    features: FeatureMatrix, position: int, outcome: OutcomeColumn, rows: Any
) -> bool:
    cells = features.get_column(position)[rows]
    is_present = factorize_column(cells).codes >= 0
    outcome_values = outcome.levels[outcome.codes[rows[is_present]]]
    if position in features.text_columns or outcome.numbers is None:
        return bool((cells[is_present].astype(str) == outcome_values.astype(str)).all())
    return np.array_equal(cells[is_present].astype(np.float32), outcome_values.astype(np.float32))


def _is_autocorrelated_outcome(outcome: OutcomeColumn, rows: NDArray[np.intp]) -> bool:
    """Return whether a continuous `outcome` is nearly determined by its preceding `rows`."""
    if outcome.is_categorical:
        return False
    steps = np.diff(outcome.codes[rows])
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    return (
        not is_sorted
        and compute_outcome_agreement(rows[:, None], outcome, rows).strength[0]
        >= _MIN_BINARY_AGREEMENT
    )


def _build_detail_template(
    cells: NDArray[Any], outcome: OutcomeColumn, rows: NDArray[np.intp], strength: float
) -> str:
    is_missing = np.isnan(cells)
    by_missingness = (
        is_missing.any()
        and compute_outcome_agreement(is_missing[:, None], outcome, rows).strength[0]
    )
    subject = "whether {} is missing" if by_missingness >= _MIN_BINARY_AGREEMENT else "{} alone"
    return (
        f"{subject} nearly decides the outcome in {len(rows):,} rows "
        f"(agreement {min(strength, 1):.2f}, where chance gives 0 and a copy 1)"
    )


def _build_copy_measurements(features: FeatureMatrix, copies: dict[int, bool]) -> list[Measurement]:
    measurements = []
    for position, is_identical in sorted(copies.items()):
        subject = format_name_list([features.names[position]])
        if is_identical:
            measurements.append(
                Measurement("outcome-copy", subject, f"{subject} equals the outcome")
            )
            continue
        detail = f"{subject} is the outcome with other labels or on another scale"
        assumption = f"{subject} was derived from the outcome, and is not a perfect marker"
        measurements.append(Measurement("outcome-copy", subject, detail, assumption=assumption))
    return measurements


def _build_proxy_measurements(
    features: FeatureMatrix, proxies: dict[int, str]
) -> list[Measurement]:
    if not proxies:
        return []
    names = [features.names[position] for position in proxies]
    detail = next(iter(proxies.values())).format(format_name_list(names[:1]))
    if len(names) > 1:
        detail += f", and the same holds for {format_name_list(names[1:], 2)}"
    caveat = "A very strong marker looks the same: it matters whether it is known when predicting."
    return [Measurement("decisive-feature", format_name_list(names), detail, caveat=caveat)]
