"""Detection of identifier columns that are used as model features."""

import numpy as np

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import (
    factorize_column,
    find_first_occurrences,
    format_name_list,
    is_integer_valued,
    sample_cells,
)
from leakaudit.data.feature_matrix import FeatureMatrix
from leakaudit.data.identifiers import has_identifier_name, is_text_identifier
from leakaudit.data.outcome_association import compute_outcome_agreement
from leakaudit.data.significance import SIGNIFICANCE_LEVEL
from leakaudit.heuristics.column_names import infer_unit
from leakaudit.records import Measurement

_MIN_DISTINCT_VALUES = 10
_MAX_ROWS_PER_VALUE = 25
_PREFILTER_ROWS = 20
_MIN_DISTINCT_FRACTION = 0.98
_MIN_EXPECTED_TIES = 10
"""The minimum number of ties expected of a measured variable with the same range."""
_MAX_UNNAMED_COLUMNS = 3
"""If more columns than this contain distinct integers, they are treated as ranks."""
_MIN_AGREEMENT_IF_NAMED, _MIN_AGREEMENT = 0.25, 0.5


def check_identifier_features(
    context: CheckContext, features: FeatureMatrix
) -> dict[int, Measurement]:
    """Return a measurement for each identifier-like feature, keyed by column index."""
    named = [
        i
        for i, name in enumerate(features.names)
        if _is_named_identifier(context, features, i, name)
    ]
    head = np.sort(features.values[:_PREFILTER_ROWS], axis=0)
    is_candidate = (head == np.round(head)).all(axis=0) & np.diff(head, axis=0).all(axis=0)
    unnamed = [
        position
        for position in np.flatnonzero(is_candidate).tolist()
        if position not in named
        and features.names[position] != context.target.time
        and _has_unique_values(features, position)
    ]
    positions = named + (unnamed if len(unnamed) <= _MAX_UNNAMED_COLUMNS else [])
    return {
        i: _build_identifier_measurement(context, features, i, is_named=i in named)
        for i in positions
    }


def _is_named_identifier(
    context: CheckContext, features: FeatureMatrix, position: int, name: str
) -> bool:
    is_declared = name == context.target.group and context.target.unit != "cohort"
    if not is_declared and (not has_identifier_name(name) or infer_unit(name) == "cohort"):
        return False
    cells = features.values[:, position]
    count = len(factorize_column(cells).levels)
    has_many_levels = infer_unit(name) == "person" or len(cells) <= _MAX_ROWS_PER_VALUE * count
    return is_declared or (
        count >= _MIN_DISTINCT_VALUES and has_many_levels and is_integer_valued(cells)
    )


def _has_unique_values(features: FeatureMatrix, position: int) -> bool:
    cells = (
        features.get_column(position)[features.rows] if position in features.exact_columns else None
    )
    if position in features.text_columns and not is_text_identifier(
        sample_cells(features.exact_columns[position])
    ):
        return False
    numbers = features.values[:, position]
    if not is_integer_valued(numbers):
        return False
    expected_ties = len(numbers) ** 2 / 2 / (np.nanmax(numbers) - np.nanmin(numbers) + 1)
    if expected_ties < _MIN_EXPECTED_TIES:
        return False
    return len(
        factorize_column(numbers if cells is None else cells).levels
    ) >= _MIN_DISTINCT_FRACTION * len(numbers)


def _build_identifier_measurement(
    context: CheckContext, features: FeatureMatrix, position: int, *, is_named: bool
) -> Measurement:
    name = features.names[position]
    subject, is_declared = format_name_list([name]), name == context.target.group
    detail = f"{subject} " + ("is named as an identifier" if is_named else "differs in every row")
    assumption = caveat = None
    if _predicts_outcome(
        context, features, position, _MIN_AGREEMENT_IF_NAMED if is_named else _MIN_AGREEMENT
    ):
        detail += ", and rows with neighbouring values have the same outcome"
        assumption = f"{subject} is an identifier, and not a measurement"
    else:
        caveat = (
            "It shows no link with the outcome here, but a model can use it to tell rows apart."
        )
    field_values = infer_unit(name), is_declared, assumption, caveat
    return Measurement("identifier-feature", subject, detail, 0, *field_values)


def _predicts_outcome(
    context: CheckContext, features: FeatureMatrix, position: int, min_agreement: float
) -> bool:
    """Return whether rows with adjacent values in column `position` share their outcome.

    A continuous outcome is tested only for a column with an identifier name, because a day counter
    correlates with any trend.
    """
    column = features.get_column(position)[features.rows]
    for outcome in context.outcomes:
        if not outcome.is_categorical and min_agreement == _MIN_AGREEMENT:
            continue
        # Use one row per value, because one person's rows agree regardless of the identifier.
        unique_rows = find_first_occurrences(
            np.where(outcome.codes[features.rows] < 0, -1, factorize_column(column).codes)
        )
        if len(unique_rows) < _MIN_DISTINCT_VALUES:
            continue
        cells = features.values[unique_rows, position]
        if position in features.exact_columns and position not in features.text_columns:
            cells = column[unique_rows].astype(np.float64)
        strength, p_value = compute_outcome_agreement(
            cells[:, None], outcome, features.rows[unique_rows]
        )
        if strength[0] >= min_agreement and p_value[0] < SIGNIFICANCE_LEVEL / 10:
            return True
    return False
