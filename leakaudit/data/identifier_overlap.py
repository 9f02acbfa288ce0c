"""Detection of identical, variant or missing identifiers on both sides of a split."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import (
    Mask,
    convert_to_floats,
    factorize_column,
    remap_codes,
    sample_cells,
)
from leakaudit.data.identifiers import IdentifierColumn
from leakaudit.data.significance import has_within_group_similarity
from leakaudit.heuristics.column_names import has_number_suffix, is_generic_identifier
from leakaudit.records import GroupKey, Measurement
from leakaudit.records.masks import convert_mask_to_bitset
from leakaudit.records.measurements import MeasurementKind

_NUMBERED_IDENTIFIER = re.compile(r"\D*(\d{1,15})$")
# A separator between digits is significant: `1-11` differs from `11-1`.
_IGNORED_SEPARATORS = re.compile(r"[-_. \t\xa0](?:(?<!\d.)|(?![-_. \t\xa0]*\d))")
_SEPARATORS = str.maketrans("_. \t\xa0", "-----")
_LOW_CARDINALITY = 10
_MIN_RANGE_COVERAGE = 0.9


def check_shared_identifiers(
    context: CheckContext, column: IdentifierColumn, overlapping: Mask
) -> list[Measurement]:
    if not overlapping.any():
        return []
    caveat = None
    if not column.is_declared and (caveat := _get_overlap_caveat(context, column)):
        if has_within_group_similarity(context, column.codes):
            caveat = None
        elif column.origin != "name" or (column.unit is None and _is_row_number(context, column)):
            return []
    detail = (
        f"{context.splits.format_row_fraction(overlapping)} share their "
        f"{column.value_label} with a training row"
    )
    entity = "a person or a specimen" if column.unit is None else f"the {column.unit}"
    subject = "a row label" if column.origin == "labels" else column.display_name
    assumption = None if column.is_declared else f"{subject} identifies {entity}"
    return [
        replace(
            _build_overlap_measurement(
                column, "shared-identifier", detail, overlapping, assumption
            ),
            caveat=caveat,
        )
    ]


def _get_overlap_caveat(context: CheckContext, column: IdentifierColumn) -> str | None:
    """Return why equal values in `column` may be coincidental, or None.

    The caller discards this caveat if the rows that share a value are similar.
    """
    if (
        has_number_suffix(column.name)
        and column.level_count < _LOW_CARDINALITY < column.rows_per_value
    ):
        return "It has so few values that it may be a count or a category."
    if column.unit is not None and context.features is None:
        return None
    if (column.origin == "labels" and not column.is_text) or _is_row_number(context, column):
        return "Each table may number its own rows from the start."
    if column.unit is None and column.origin != "labels" and not is_generic_identifier(column.name):
        return "The name does not say whether it identifies a person or something else."
    return None


def _is_row_number(context: CheckContext, column: IdentifierColumn) -> bool:
    """Return whether `column` numbers the rows from 0 or 1, restarting in each table."""
    numbers = convert_to_floats(column.levels)
    if numbers is None:
        if not all(_NUMBERED_IDENTIFIER.match(str(level)) for level in sample_cells(column.levels)):
            return False
        matches = (_NUMBERED_IDENTIFIER.match(str(level)) for level in column.levels)
        numbers = np.array([float(match[1]) if match else np.nan for match in matches])
    row_numbers = np.append(numbers, np.nan)[column.codes]
    if column.unit is None and (np.diff(row_numbers) == 1).mean() > 0.7 and np.nanmin(numbers) <= 1:
        return True
    sides = [row_numbers[side & (column.codes >= 0)] for side in next(iter(context.splits))]
    return all(
        len(side) and len(set(side)) == len(side) >= _MIN_RANGE_COVERAGE * side.max()
        for side in sides
    )


def check_identifier_variants(
    context: CheckContext, column: IdentifierColumn, overlapping: Mask
) -> list[Measurement]:
    """Report identifiers that overlap only after normalizing case and separators.

    `overlapping` is the mask of rows whose identifier already matches exactly.
    """
    if not column.is_text or column.origin == "text":
        return []
    normalized_codes = factorize_column(normalize_identifiers(column.levels)).codes
    rows = (
        context.splits.find_overlapping_rows(remap_codes(column.codes, normalized_codes))
        & ~overlapping
    )
    if not rows.any():
        return []
    detail = (
        f"{context.splits.format_row_fraction(rows)} have a {column.value_label} that "
        "differs from a training row's "
        "only in capitals, spaces or punctuation"
    )
    assumption = "identifiers that differ only in that way are the same"
    return [_build_overlap_measurement(column, "respelled-identifier", detail, rows, assumption)]


def normalize_identifiers(levels: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct identifiers in `levels` with uniform case and separators."""
    # Joining the identifiers replaces one call per identifier with a few passes.
    text = "\n".join([str(level).replace("\n", " ") for level in levels])
    normalized = _IGNORED_SEPARATORS.sub("", text).translate(_SEPARATORS)
    return np.array(
        (normalized if _is_case_sensitive(levels) else normalized.upper()).split("\n"), object
    )


def _is_case_sensitive(levels: NDArray[Any]) -> bool:
    """Return whether `levels` are random keys, such as `aZ3k`, in which case is significant."""
    texts = [str(level) for level in sample_cells(levels)]
    shapes = {tuple(letter.isupper() for letter in text if letter.isalpha()) for text in texts}
    return len(shapes) > max(12, len(texts) // 100)


def check_missing_identifiers(context: CheckContext, column: IdentifierColumn) -> list[Measurement]:
    is_grouped_by = context.study.groups is not None and column.unit == "person"
    if not ((column.is_declared or is_grouped_by) and column.is_complete):
        return []
    rows = context.splits.find_overlapping_rows(np.where(column.codes < 0, 0, -1))
    clause = "and nor have some training rows"
    if not rows.any() and column.rows_per_value > 1:  # a splitter keeps them together, as one group
        rows, clause = (
            (column.codes < 0) & context.splits.held_out,
            "while others have several rows",
        )
    if not rows.any():
        return []
    detail = f"{context.splits.format_row_fraction(rows)} have no {column.value_label}, {clause}"
    assumption = "rows without an identifier may belong to someone on the other side"
    return [_build_overlap_measurement(column, "missing-identifier", detail, rows, assumption)]


def _build_overlap_measurement(
    column: IdentifierColumn, kind: MeasurementKind, detail: str, rows: Mask, assumption: str | None
) -> Measurement:
    bitset = convert_mask_to_bitset(rows)
    measurement = Measurement(
        kind, column.display_name, detail, bitset, column.unit, column.is_declared, assumption
    )
    if kind == "missing-identifier":
        return measurement
    key = GroupKey(column.name, is_normalized=kind == "respelled-identifier")
    return replace(measurement, group_key=key)
