"""Runs the identifier checks and retains one measurement per cause."""

from dataclasses import dataclass, field

from leakaudit.data.check_context import CheckContext
from leakaudit.data.column_parsing import Codes, Mask
from leakaudit.data.identifier_overlap import (
    check_identifier_variants,
    check_missing_identifiers,
    check_shared_identifiers,
)
from leakaudit.data.identifier_prefixes import check_shared_prefix, find_prefix_groupings
from leakaudit.data.identifiers import IdentifierColumn, find_identifier_columns
from leakaudit.records import DisjointIdentifier, Measurement


@dataclass
class IdentifierCheckResult:
    measurements: list[Measurement] = field(default_factory=list)
    disjoint_identifiers: list[DisjointIdentifier] = field(default_factory=list)
    person_grouping: tuple[str, Codes] | None = None
    """The display name and codes of the identifier that most likely identifies persons."""


def run_identifier_checks(context: CheckContext) -> IdentifierCheckResult:
    results = IdentifierCheckResult()
    for column in find_identifier_columns(context):
        if not column.level_count:
            context.record_limitation(
                2, f"The declared group {column.display_name} has no values", is_gap=True
            )
            continue
        overlapping = context.splits.find_overlapping_rows(column.codes)
        measurements = _check_identifier_column(context, column, overlapping, results)
        if not column.is_complete:
            context.record_limitation(
                2, f"{column.display_name} was checked in a sample of the rows"
            )
        elif not measurements and not overlapping.any() and column.origin in ("declared", "name"):
            results.disjoint_identifiers.append(
                DisjointIdentifier(column.name, column.unit, column.is_declared)
            )
        for each in measurements:
            if not any(_subsumes_measurement(earlier, each) for earlier in results.measurements):
                results.measurements.append(each)
    return results


def _check_identifier_column(
    context: CheckContext,
    column: IdentifierColumn,
    overlapping: Mask,
    results: IdentifierCheckResult,
) -> list[Measurement]:
    exact_overlaps = check_shared_identifiers(context, column, overlapping)
    prefixes = find_prefix_groupings(context, column)
    if any(each.unit == "person" for each in results.disjoint_identifiers):
        # A person identifier is disjoint, so a shared prefix does not identify a person.
        prefixes = [prefix for prefix in prefixes if prefix.is_barcode]
    measurements = [
        each
        for prefix in prefixes
        for each in check_shared_prefix(context, column, prefix, overlapping)
    ]
    is_finer = context.target.unit in ("aliquot", "specimen")
    if results.person_grouping is None or (
        is_finer and column.unit == "person" and not column.is_declared
    ):
        is_trusted = any(each.caveat is None for each in exact_overlaps) or not overlapping.any()
        if column.is_declared or column.unit == "person":
            results.person_grouping = column.value_label, column.codes
        elif prefixes:
            results.person_grouping = f"first part of the {column.value_label}", prefixes[0].codes
        elif column.unit is None and column.rows_per_value > 1 and is_trusted:
            results.person_grouping = column.value_label, column.codes
    return [
        *exact_overlaps,
        *check_identifier_variants(context, column, overlapping),
        *measurements,
        *check_missing_identifiers(context, column),
    ]


def _subsumes_measurement(earlier: Measurement, later: Measurement) -> bool:
    if later.kind == "missing-identifier" or earlier.kind == "missing-identifier" or earlier.caveat:
        return False
    return (
        later.unit in (earlier.unit, None) and not later.affected_bitset & ~earlier.affected_bitset
    )
