"""Detection of distinct identifiers whose shared prefix identifies one person or specimen."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import (
    Codes,
    Mask,
    count_levels,
    factorize_column,
    remap_codes,
    sample_cells,
)
from leakaudit.data.identifiers import IdentifierColumn
from leakaudit.data.significance import has_within_group_similarity
from leakaudit.heuristics.sample_names import UNIT_PREFIXES, is_person_suffix
from leakaudit.records import GroupKey, Measurement, Unit
from leakaudit.records.masks import convert_mask_to_bitset

_TCGA_PARTICIPANT = r"\s*X?(TCGA)[-._](\w\w)[-._]([A-Z0-9]{4})"
_BARCODE_PATTERNS: dict[Unit, re.Pattern[str]] = {
    "person": re.compile(_TCGA_PARTICIPANT, re.IGNORECASE),
    "specimen": re.compile(_TCGA_PARTICIPANT + r"[-._](\d\d)", re.IGNORECASE),
}
_PREFIX_PATTERNS = [
    re.compile(rf"((?:\D*\d+(?!\d)){{{count}}})(.*)", re.DOTALL) for count in (1, 2, 3)
]
"""Patterns for a prefix that ends with the first, second or third number."""
_PLATE_WELL = re.compile(r"[\W_]*[A-P]\d\d?$")
_EXTENSION = re.compile(r"(\.[a-z][a-z0-9]{1,4})+$", re.IGNORECASE)
_MIN_PREFIXES, _MIN_UNNAMED_PREFIXES = 3, 8
_MAX_SUFFIXES = 24
_MAX_WELLS = 12


class PrefixGrouping(NamedTuple):
    codes: Codes
    unit: Unit | None
    pattern: re.Pattern[str]
    is_barcode: bool = False


def find_prefix_groupings(context: CheckContext, column: IdentifierColumn) -> list[PrefixGrouping]:
    """Return the groupings of `column` by identifier prefix, from coarsest to finest."""
    if not column.is_text or column.unit == "cohort":
        return []
    sample = [str(level) for level in sample_cells(column.levels)]
    if any(map(_BARCODE_PATTERNS["person"].match, sample)):
        return [
            PrefixGrouping(_encode_barcode_prefixes(column, each), unit, each, True)
            for unit, each in _BARCODE_PATTERNS.items()
        ]
    for pattern in _PREFIX_PATTERNS:
        groups = [match.groups() for match in map(pattern.match, sample) if match]
        if len({suffix for _, suffix in groups}) > 1 and (
            prefix := _build_prefix_grouping(context, column, pattern)
        ):
            return [prefix]
    return []


def check_shared_prefix(
    context: CheckContext, column: IdentifierColumn, prefix: PrefixGrouping, overlapping: Mask
) -> list[Measurement]:
    """Report held-out rows that share their `prefix` with a training row.

    `overlapping` is the mask of rows that already share their entire identifier.
    """
    rows = context.splits.find_overlapping_rows(prefix.codes)
    if not (rows & ~overlapping).any() and (not rows.any() or prefix.unit in (column.unit, None)):
        return []
    description, assumption = "first part", None
    if prefix.is_barcode:
        description = "TCGA participant" if prefix.unit == "person" else "TCGA sample"
    else:
        entity = f"the {prefix.unit}" if prefix.unit else "a person or a specimen"
        assumption = f"the first part of the {column.value_label} identifies {entity}"
    detail = (
        f"{context.splits.format_row_fraction(rows)} share the {description} of "
        f"their {column.value_label} with a training row"
    )
    field_values = convert_mask_to_bitset(rows), prefix.unit, column.is_declared, assumption
    key = GroupKey(column.name, prefix.pattern)
    return [Measurement("shared-stem", column.display_name, detail, *field_values, group_key=key)]


def extract_prefixes(identifiers: NDArray[Any], pattern: re.Pattern[str]) -> NDArray[Any]:
    """Return the prefix of each identifier, or None where `pattern` does not match."""
    matches = (pattern.match(str(identifier)) for identifier in identifiers)
    if pattern in _BARCODE_PATTERNS.values():
        return np.array([match and "".join(match.groups()).upper() for match in matches], object)
    return np.array([match and match[1] for match in matches], object)


def _encode_barcode_prefixes(column: IdentifierColumn, pattern: re.Pattern[str]) -> Codes:
    return remap_codes(
        column.codes, factorize_column(extract_prefixes(column.levels, pattern)).codes
    )


def _build_prefix_grouping(
    context: CheckContext, column: IdentifierColumn, pattern: re.Pattern[str]
) -> PrefixGrouping | None:
    prefix_codes, prefixes = factorize_column(extract_prefixes(column.levels, pattern))
    is_shared = np.append(np.bincount(prefix_codes + 1)[1:] > 1, False)
    if is_shared.sum() < _MIN_PREFIXES and not (is_shared.any() and len(prefixes) >= _MIN_PREFIXES):
        return None
    unit = _infer_prefix_unit(prefixes)
    if unit == "cohort":
        return None
    prefix = PrefixGrouping(remap_codes(column.codes, prefix_codes), unit, pattern)
    suffixes = _extract_suffixes(column.levels[prefix_codes >= 0], pattern)
    if _has_subsample_suffixes(suffixes, unit, len(prefixes)):
        return prefix
    # The prefix may denote a site, whose rows are less similar than one person's samples.
    if count_levels(prefix_codes) < _MIN_UNNAMED_PREFIXES or is_shared.sum() < _MIN_PREFIXES:
        return None
    _, first = np.unique(column.codes, return_index=True)
    deduplicated = np.full(len(column.codes), -1, np.intp)
    deduplicated[first] = prefix.codes[first]
    return prefix if has_within_group_similarity(context, deduplicated) else None


def _infer_prefix_unit(prefixes: NDArray[Any]) -> Unit | None:
    sample = sample_cells(prefixes)
    for unit, pattern in UNIT_PREFIXES.items():
        if sum(bool(pattern.search(prefix)) for prefix in sample) > len(sample) / 2:
            return unit
    return None


def _extract_suffixes(levels: NDArray[Any], pattern: re.Pattern[str]) -> list[str]:
    matches = (pattern.match(str(level)) for level in sample_cells(levels))
    return [_EXTENSION.sub("", match[2]).strip() for match in matches if match]


def _has_subsample_suffixes(suffixes: list[str], unit: Unit | None, prefix_count: int) -> bool:
    """Return whether `suffixes` are a few recurring labels, such as `_a`, `-T` or `_rep2`."""
    distinct = set(suffixes) - {""}
    if any(map(is_person_suffix, distinct)):
        return False
    wells = [suffix for suffix in distinct if _PLATE_WELL.match(suffix)]
    if len(wells) > _MAX_WELLS or any(well[-2] == "0" for well in wells):
        return unit == "person" and len(wells) <= _MAX_WELLS
    if unit is not None:
        return bool(distinct)
    has_letters = all(any(map(str.isalpha, suffix)) for suffix in distinct)
    is_recurring = len(distinct) <= min(_MAX_SUFFIXES, len(suffixes) / 2)
    return bool(distinct) and has_letters and is_recurring and prefix_count >= _MIN_PREFIXES
