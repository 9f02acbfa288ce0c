"""Discovery of the columns that identify the person or specimen of each row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import (
    Codes,
    Mask,
    convert_to_floats,
    count_levels,
    factorize_column,
    is_date_column,
    is_integer_valued,
    remap_codes,
    sample_cells,
)
from leakaudit.heuristics.column_names import (
    has_identifier_substring,
    infer_unit,
    is_identifier_name,
)
from leakaudit.records import Unit

IdentifierOrigin = Literal["declared", "name", "labels", "text"]
"""Why a column is treated as an identifier; `text` means inferred from its values."""

MISSING_VALUE_TOKENS = frozenset(
    spelling
    for word in (
        "",
        "-",
        ".",
        "?",
        "na",
        "n/a",
        "<na>",
        "nan",
        "none",
        "null",
        "unknown",
        "missing",
    )
    for spelling in (word, word.upper(), word.title(), "NaN", " ")
)
_ALPHANUMERIC_CODE = re.compile(r"[^\s\d]*\d\S*")
_NUMBER_OR_DATE = re.compile(r"[<>=$€£+-]*[\d.,:/]+%?|\d\d?-(\d\d?|[A-Za-z]{3})-(\d\d){1,2}")
"""Matches numbers and dates that are stored as text."""
_MIN_PERSON_COUNT = 3
_MIN_GROUP_COUNT = 8
_MAX_ROWS_PER_VALUE = 25
_MAX_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class IdentifierColumn:
    name: str
    origin: IdentifierOrigin
    unit: Unit | None
    codes: Codes
    levels: NDArray[Any]
    is_complete: bool = True
    """False if the values are known for only a sample of the rows."""

    @property
    def display_name(self) -> str:
        return "the row labels" if self.origin == "labels" else f"`{self.name}`"

    @property
    def value_label(self) -> str:
        if self.origin == "labels":
            return "row label"
        return "group label" if self.is_unnamed_groups else f"`{self.name}`"

    @property
    def is_unnamed_groups(self) -> bool:
        """Whether this is the `groups` argument of a splitter, with no known column name."""
        return self.is_declared and self.name == "groups"

    @property
    def is_declared(self) -> bool:
        return self.origin == "declared"

    @cached_property
    def is_text(self) -> bool:
        return any(isinstance(level, str) for level in sample_cells(self.levels))

    @cached_property
    def level_count(self) -> int:
        return count_levels(self.codes)

    @property
    def rows_per_value(self) -> float:
        return int(np.count_nonzero(self.codes >= 0)) / max(self.level_count, 1)


def has_identifier_name(name: str) -> bool:
    """Return whether the column `name` denotes an identifier.

    A substring test runs first, for speed on tables with many thousand gene columns.
    """
    return has_identifier_substring(name) and is_identifier_name(name)


def find_identifier_columns(context: CheckContext) -> list[IdentifierColumn]:
    """Return the identifier columns: declared ones first, then from coarsest to finest."""
    declared = list(_find_declared_identifiers(context))
    reserved = {context.target.group, context.target.batch, context.target.time}
    inferred = [
        ids
        for ids in _find_undeclared_identifiers(context, reserved)
        if _is_plausible_identifier(ids)
    ]
    person_ids = [ids for ids in declared + inferred if ids.unit == "person"]
    inferred = [
        ids
        for ids in inferred
        if not any(_is_within_person_counter(ids, each) for each in person_ids)
    ]
    order = {"person": 0, "specimen": 1, "aliquot": 2}
    inferred.sort(key=lambda ids: (order.get(ids.unit or "", 3), ids.level_count))
    return _deduplicate_columns(declared + inferred[:_MAX_COLUMNS])


def _build_identifier_column(
    name: str, origin: IdentifierOrigin, cells: NDArray[Any], is_complete: bool = True
) -> IdentifierColumn:
    codes, levels = factorize_column(cells)
    if levels.dtype == object and not MISSING_VALUE_TOKENS.isdisjoint(levels):
        is_present: Mask = np.array([level not in MISSING_VALUE_TOKENS for level in levels])
        codes = remap_codes(codes, np.where(is_present, np.cumsum(is_present) - 1, -1))
        levels = levels[is_present]
    return IdentifierColumn(name, origin, infer_unit(name), codes, levels, is_complete)


def _find_declared_identifiers(context: CheckContext) -> Iterator[IdentifierColumn]:
    target, groups = context.target, context.study.groups
    is_cohort = target.unit == "cohort"
    name = target.group or (target.batch if is_cohort else None)
    if name and (
        column := context.get_declared_column(name, "group" if target.group else "batch", 2)
    ):
        ids = _build_identifier_column(name, "declared", *column)
        yield replace(ids, unit="cohort") if is_cohort else ids
    if is_cohort and not name:
        text = "The unit is a cohort, and no group or batch column says which one a row is from"
        context.record_limitation(2, text, is_gap=True)
    if groups is not None:
        yield _build_identifier_column("groups", "declared", np.asarray(groups))


def _find_undeclared_identifiers(
    context: CheckContext, reserved: set[str | None]
) -> Iterator[IdentifierColumn]:
    study = context.study
    names = [*study.columns, *(context.features.names if context.features else ())]
    for name in dict.fromkeys(names):
        if name in reserved:
            continue
        if has_identifier_name(name) and (column := context.get_column(name)):
            yield _build_identifier_column(name, "name", *column)
        elif name in study.columns and is_text_identifier(np.asarray(study.columns[name])):
            yield _build_identifier_column(name, "text", np.asarray(study.columns[name]))
    if study.labels is not None and np.ndim(study.labels) == 1:
        yield _build_identifier_column("", "labels", np.asarray(study.labels))


def is_text_identifier(cells: NDArray[Any]) -> bool:
    """Return whether `cells` are mostly distinct codes, rather than prose, numbers or dates."""
    if cells.dtype.kind not in "OU":
        return False
    texts = [cell.strip() for cell in sample_cells(cells) if isinstance(cell, str)]
    levels = np.array(sorted(set(texts)), object)
    code_count = sum(
        bool(_ALPHANUMERIC_CODE.fullmatch(text)) and not _NUMBER_OR_DATE.fullmatch(text)
        for text in levels
    )
    return code_count >= max(_MIN_PERSON_COUNT, len(texts) / 2) and not is_date_column(levels)


def _is_plausible_identifier(ids: IdentifierColumn) -> bool:
    """Return whether `ids` is not a low-cardinality code, a measured variable or a date."""
    numbers = convert_to_floats(ids.levels)
    if ids.unit == "cohort" or (numbers is not None and not is_integer_valued(numbers)):
        return False
    if numbers is None and (is_date_column(ids.levels) or not ids.is_text):
        return False
    if ids.unit == "person":
        return ids.level_count >= _MIN_PERSON_COUNT
    if ids.rows_per_value <= 3:
        return ids.level_count >= _MIN_PERSON_COUNT
    # Named specimens, such as slides cut into tiles, may each have any number of rows.
    is_named = ids.unit is not None and ids.is_text
    return ids.level_count >= _MIN_GROUP_COUNT and (
        is_named or ids.rows_per_value <= _MAX_ROWS_PER_VALUE
    )


def _is_within_person_counter(ids: IdentifierColumn, person_ids: IdentifierColumn) -> bool:
    """Return whether different persons share the values of `ids`, as with a visit number."""
    if ids.unit == "person" or ids.rows_per_value == 1:
        return False
    return _count_distinct_pairs(ids, person_ids) > 1.5 * ids.level_count


def _count_distinct_pairs(ids: IdentifierColumn, other: IdentifierColumn) -> int:
    is_present = (ids.codes >= 0) & (other.codes >= 0)
    return len(
        factorize_column(ids.codes[is_present] * len(other.levels) + other.codes[is_present]).levels
    )


def _deduplicate_columns(columns: list[IdentifierColumn]) -> list[IdentifierColumn]:
    """Return `columns` without those that duplicate a declared identifier.

    A splitter's unnamed `groups` takes the name of the column that it equals.
    """
    retained: list[IdentifierColumn] = []
    for ids in columns:
        groups = next((each for each in retained if each.is_unnamed_groups), None)
        if groups and ids.origin == "name" and np.array_equal(groups.codes, ids.codes):
            retained[retained.index(groups)] = replace(ids, origin="declared")
        elif not (ids.is_declared and retained and np.array_equal(retained[0].codes, ids.codes)):
            retained.append(ids)
    return retained
