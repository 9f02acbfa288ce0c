"""Detection of outcome associations that vanish or reverse in the held-out rows.

An association is the regression slope of a feature's rank on the outcome. For two classes it equals
the AUC minus 0.5, which is independent of prevalence.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import FloatArray, format_name_list
from leakaudit.data.feature_matrix import FeatureMatrix, rank_columns, select_correlated_columns
from leakaudit.data.row_hashes import sample_indices
from leakaudit.data.significance import SIGNIFICANCE_LEVEL
from leakaudit.records import Association, Measurement
from leakaudit.records.target import matches_pattern

_MAX_FOLDS, _MAX_CELLS = 10, 30_000_000
_MAX_ROWS = 10_000
_MAX_COLUMNS = 100
_MAX_PLOTTED_FEATURES = 6
_MIN_ROWS, _MIN_CLASS_SIZE = 20, 8
_MIN_TRAINING_Z_SCORE = 3.0
"""The minimum slope in the training rows, in standard errors."""
_SELECTION_BIAS = 4.0
"""The training slope of the best of many thousand null features, in standard errors."""
_MAX_SLOPE_RATIO = 1 / 3
_MIN_SLOPE = 0.1


class _RankRegression(NamedTuple):
    ranks: FloatArray
    outcome: FloatArray
    """The mean-centred outcome."""

    def compute_slopes(self, ranks: FloatArray) -> FloatArray:
        return np.asarray(self.outcome @ ranks / (self.outcome @ self.outcome))

    def compute_standard_errors(
        self, ranks: FloatArray, deviation: Any, rows_per_group: float
    ) -> FloatArray:
        """Return the standard error of the slope of each column of `ranks`.

        The errors are inflated for dependent rows: by `rows_per_group`, or by serial
        autocorrelation.
        """
        residuals = ranks - ranks.mean(axis=0) - np.outer(self.outcome, self.compute_slopes(ranks))
        terms = residuals * self.outcome[:, None]
        autocorrelation = np.nan_to_num(
            (terms[1:] * terms[:-1]).sum(axis=0) / (terms**2).sum(axis=0)
        )
        inflation = np.maximum(rows_per_group, (1 + autocorrelation) / (1 - autocorrelation))
        return np.asarray(deviation * np.sqrt(inflation / (self.outcome @ self.outcome)))


class _AssociationShift(NamedTuple):
    z_score: float
    name: str
    training_slope: float
    held_out_slope: float
    is_reversed: bool
    is_categorical: bool


def check_distribution_shift(
    context: CheckContext, features: FeatureMatrix, rows_per_group: float
) -> list[Measurement]:
    if not context.outcomes:
        return []
    blocks = _resolve_block_columns(context, features)
    unassigned = np.setdiff1d(
        np.arange(len(features.names)), [i for b in blocks.values() for i in b]
    )
    folds = list(_sample_fold_rows(context, features))
    test_count = len(folds) * (len(blocks) + len(unassigned))
    measurements = []
    for block, columns in [*blocks.items(), (None, unassigned)]:
        shifts = [
            shift
            for fold in folds
            for shift in _find_association_shifts(
                context, features, fold, columns, block, test_count, rows_per_group
            )
        ]
        if shifts:
            shifts.sort(reverse=True)
            measurements.append(
                _build_shift_measurement(
                    list(dict.fromkeys(shift.name for shift in shifts)), shifts[0]
                )
            )
    return measurements


def compute_associations(context: CheckContext, features: FeatureMatrix) -> Iterator[Association]:
    """Yield the training and held-out association of each declared block in the first fold.

    A block is represented by its features with the highest training correlation. Without blocks,
    yield one association for each of the most correlated features.
    """
    fold = next(_sample_fold_rows(context, features), None) if context.outcomes else None
    if fold is None:
        return
    outcome, blocks = context.outcomes[0], _resolve_block_columns(context, features)
    sides = np.split(
        outcome.build_contrasts(features.rows[np.concatenate(fold)])[:, :1], [len(fold[0])]
    )

    def select_top_columns(columns: NDArray[np.intp]) -> NDArray[np.intp]:
        values = np.take(features.values[fold[0]], columns, axis=1)
        return np.asarray(
            columns[select_correlated_columns(values, sides[0], _MAX_PLOTTED_FEATURES)]
        )

    single_features = (
        (features.names[i], np.array([i]))
        for i in select_top_columns(np.arange(len(features.names)))
    )
    targets = [side[:, 0] if outcome.is_categorical else rank_columns(side[:, 0]) for side in sides]
    for name, columns in (
        ((name, select_top_columns(c)) for name, c in blocks.items()) if blocks else single_features
    ):
        training, held_out = (
            _RankRegression(
                rank_columns(features.values[np.ix_(rows, columns)]), target - target.mean()
            )
            for rows, target in zip(fold, targets, strict=True)
        )
        signs = np.sign(training.compute_slopes(training.ranks))
        measure, null_value = _get_association_metric(outcome.is_categorical)
        pair = [
            null_value + float(side.compute_slopes(rank_columns(side.ranks @ signs)))
            for side in (training, held_out)
        ]
        if np.isfinite(pair).all():
            yield Association(name, measure, round(pair[0], 3), round(pair[1], 3))


def _get_association_metric(
    is_categorical: bool,
) -> tuple[Literal["AUC", "rank correlation"], float]:
    """Return the name of the association metric and its value under no association."""
    return ("AUC", 0.5) if is_categorical else ("rank correlation", 0.0)


def _resolve_block_columns(
    context: CheckContext, features: FeatureMatrix
) -> dict[str, NDArray[np.intp]]:
    blocks = {}
    for block, pattern in context.target.blocks.items():
        columns = np.flatnonzero([matches_pattern(name, pattern) for name in features.names])
        if len(columns):
            blocks[block] = columns
        else:
            context.record_limitation(
                1, f"No feature belongs to the declared block `{block}`", is_gap=True
            )
    return blocks


def _sample_fold_rows(
    context: CheckContext, features: FeatureMatrix
) -> Iterator[list[NDArray[np.intp]]]:
    """Yield the training and held-out rows of the first folds, as indices of `features.values`."""
    is_labelled = context.outcomes[0].codes[features.rows] >= 0
    count = min(_MAX_FOLDS, max(1, _MAX_CELLS // features.values.size))
    for fold in islice(context.splits, count):
        sides = [np.flatnonzero(side[features.rows] & is_labelled) for side in fold]
        if min(map(len, sides)) < _MIN_ROWS:
            continue
        if count < len(context.splits):
            context.record_limitation(
                1, f"Shift was looked for in {count} of {len(context.splits):,} folds"
            )
        if max(map(len, sides)) > _MAX_ROWS:
            context.record_limitation(
                1, f"Shift was looked for in up to {_MAX_ROWS:,} rows of each side"
            )
        yield [side[sample_indices(_MAX_ROWS, len(side))] for side in sides]


def _find_association_shifts(
    context: CheckContext,
    features: FeatureMatrix,
    fold: list[NDArray[np.intp]],
    columns: NDArray[np.intp],
    block: str | None,
    test_count: int,
    rows_per_group: float,
) -> Iterator[_AssociationShift]:
    """Yield the significant shifts of `block`, or of each of `columns` if `block` is None."""
    outcome = context.outcomes[0]
    contrasts = np.split(
        outcome.build_contrasts(features.rows[np.concatenate(fold)]), [len(fold[0])]
    )
    values = np.take(features.values[fold[0]], columns, axis=1)
    columns = columns[select_correlated_columns(values, contrasts[0], _MAX_COLUMNS)]
    ranks = [rank_columns(features.values[np.ix_(side, columns)]) for side in fold]
    critical = stats.norm.isf(SIGNIFICANCE_LEVEL / (test_count * contrasts[0].shape[1]))
    for training, held_out in _build_regression_pairs(
        ranks, contrasts, is_categorical=outcome.is_categorical
    ):
        slopes = training.compute_slopes(training.ranks)
        errors = training.compute_standard_errors(
            training.ranks, training.ranks.std(axis=0), rows_per_group
        )
        strong = np.flatnonzero(
            np.abs(slopes) > np.maximum(_MIN_TRAINING_Z_SCORE * errors, _MIN_SLOPE)
        )
        for members in [strong] if block and len(strong) else strong[:, None]:
            signs = np.sign(slopes[members]) / len(members)
            training_slope = float(slopes[members] @ signs)
            lower_bound = np.maximum(np.abs(slopes) - _SELECTION_BIAS * errors, 0)[members].mean()
            score = (held_out.ranks[:, members] @ signs)[:, None]
            deviation = max(score.std(), (training.ranks[:, members] @ signs).std())
            held_out_slope, error = (
                held_out.compute_slopes(score)[0],
                held_out.compute_standard_errors(score, deviation, rows_per_group)[0],
            )
            if (
                held_out_slope < _MAX_SLOPE_RATIO * training_slope
                and (z_score := (lower_bound - held_out_slope) / error) > critical
            ):
                name = block or features.names[columns[members[0]]]
                yield _AssociationShift(
                    z_score,
                    name,
                    training_slope,
                    held_out_slope,
                    bool(held_out_slope < -2 * error),
                    outcome.is_categorical,
                )


def _build_regression_pairs(
    ranks: list[FloatArray], contrasts: list[FloatArray], *, is_categorical: bool
) -> Iterator[list[_RankRegression]]:
    """Yield a training and a held-out regression per contrast with enough rows in both."""
    for pair in zip(contrasts[0].T, contrasts[1].T, strict=True):
        if not is_categorical:
            pair = rank_columns(pair[0]), rank_columns(pair[1])
        elif min(min(side.sum(), (1 - side).sum()) for side in pair) < _MIN_CLASS_SIZE:
            continue
        yield [_RankRegression(r, side - side.mean()) for r, side in zip(ranks, pair, strict=True)]


def _build_shift_measurement(names: list[str], shift: _AssociationShift) -> Measurement:
    measure, null_value = _get_association_metric(shift.is_categorical)
    detail = (
        f"the association of {format_name_list(names[:1])} with the outcome "
        f"{'is reversed' if shift.is_reversed else 'vanishes'} in the held-out rows "
        f"({measure} {null_value + shift.training_slope:.2f} in training, "
        f"{null_value + shift.held_out_slope:.2f} held out)"
    )
    if len(names) > 1:
        detail += f", and it also changes for {format_name_list(names[1:], 2)}"
    caveat = "The two sets may come from different populations or procedures, which is not leakage."
    return Measurement("shift", format_name_list(names), detail, caveat=caveat)
