"""Tag the result of an operation with its lineage and the concrete rows on each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leakaudit.domain import (
    AbstractValue,
    ColumnSchema,
    DatasetValue,
    DataValue,
    Estimator,
    LazySequence,
    Lineage,
    Prediction,
    SequenceValue,
    get_lineage,
    record_row_copies,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.axes import TrackedAxis, build_symbolic_rows, get_upstream_axes
from leakaudit.runtime.tracking.index_labels import align_axis_by_labels
from leakaudit.runtime.tracking.index_replay import AxisMap
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints, find_row_positions
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import (
    get_axis_labels,
    get_table_kind,
    get_table_shape,
    is_column_expression,
)


@dataclass
class ResultProvenance:
    """The operation and inputs that produced a result."""

    name: str
    span: SourceSpan
    inputs: list[ValueTag]
    source_table: Any = None
    """The concrete input table, for matching the rows of the result by value."""
    exact_axes: AxisMap = field(default_factory=dict)
    selected_row: TrackedAxis | None = None
    reordered_axis: int | None = None
    """The index of the axis whose order may have changed."""
    is_relabelled: bool = False
    may_copy_rows: bool = False
    """Whether repeated rows in the result are copies of samples and not lookup entries."""


def is_taggable(value: Any) -> bool:
    """Return whether `value` has a unique identity, unlike interned integers and characters."""
    if isinstance(value, str):
        return len(value) > 1
    return value is not None and not isinstance(value, (int, np.bool_, type, bytes, slice))


def tag_result(
    state: ShadowInterpreter, result: Any, value: AbstractValue, provenance: ResultProvenance
) -> ValueTag | None:
    """Tag `result` or each of its elements, and return the tag even if it cannot be stored."""
    is_list = isinstance(result, list) and isinstance(value, (SequenceValue, LazySequence))
    if isinstance(result, tuple) or (
        is_list and any(get_table_shape(element) for element in result[:1])
    ):
        _tag_result_elements(state, result, value, provenance)
        return None
    if isinstance(value, (Estimator, DatasetValue)) or is_column_expression(result):
        tag = ValueTag(value, tuple(axis for each in provenance.inputs for axis in each.axes))
    elif isinstance(result, (dict, set)) or (
        isinstance(result, list) and isinstance(value, SequenceValue)
    ):
        if dependencies := get_lineage(state, value).flatten_columns().dependencies:
            state.side_table.ensure_metadata(result).dependencies.update(dependencies)
        return None
    elif (shape := get_table_shape(result)) is not None:
        tag = _build_table_tag(state, result, shape, get_lineage(state, value), provenance)
    elif (
        tag := _build_non_table_tag(state, result, get_lineage(state, value), provenance)  # type: ignore[assignment]
    ) is None:
        return None
    if is_taggable(result):
        state.side_table.set_tag(result, tag)
    return tag


def _tag_result_elements(
    state: ShadowInterpreter,
    result: Sequence[Any],
    value: AbstractValue,
    provenance: ResultProvenance,
) -> None:
    for number, element in enumerate(result[:20]):
        if state.side_table.get_tag(element) is None and not isinstance(element, str):
            if isinstance(value, LazySequence):
                tag_result(state, element, value.element(number), provenance)
            elif isinstance(value, SequenceValue) and value.state.values:
                tag_result(
                    state,
                    element,
                    value.state.values[min(number, len(value.state.values) - 1)],
                    provenance,
                )
            else:
                tag_result(state, element, value, provenance)


def _build_non_table_tag(
    state: ShadowInterpreter, result: Any, value_lineage: Lineage, provenance: ResultProvenance
) -> ValueTag | None:
    """Return the tag of a number, a string or an object such as a grouped table."""
    if not np.isscalar(result):
        axes = tuple(axis for each in provenance.inputs for axis in each.axes)
        return (
            ValueTag(DataValue(value_lineage), axes)
            if value_lineage.axes and get_table_kind(result) is None
            else None
        )
    selected_row = provenance.selected_row or _get_single_row_axis(value_lineage)
    if isinstance(result, str) and (value_lineage.index_kind or selected_row is None):
        return None  # a column name is tracked as a constant
    if selected_row is None and not (value_lineage.dependencies or value_lineage.predictions):
        return None
    return state.build_tag(
        result,
        _restrict_predictions(value_lineage, [selected_row] if selected_row else []),
        (),
        selected_row,
    )


def _get_single_row_axis(value_lineage: Lineage) -> TrackedAxis | None:
    axes = get_upstream_axes(value_lineage.element_rows) if value_lineage.element_rows else []
    return next((axis for axis in axes if axis.size == 1), None)


def _build_table_tag(
    state: ShadowInterpreter,
    result: Any,
    shape: tuple[int, ...],
    value_lineage: Lineage,
    provenance: ResultProvenance,
) -> ValueTag:
    abstract_axes, axes = list(value_lineage.axes), []
    for number, size in enumerate(shape):
        axis = provenance.exact_axes.get(number)
        rows = _pop_matching_axis(
            abstract_axes, size, is_aligned=len(abstract_axes) == len(shape) - number
        )
        if axis is None or axis.size != size:
            axis = _infer_result_axis(state, result, number, rows, provenance)
        axes.append(axis)
    selected_row = provenance.selected_row or _get_single_row_axis(value_lineage)
    if (
        axes
        and selected_row is not None
        and axes[0].size == 1
        and selected_row.sources == axes[0].sources
    ):
        axes[0], selected_row = selected_row, None
    if (
        value_lineage.schema is None
        and len(shape) == 2
        and not (provenance.is_relabelled or value_lineage.is_summary)
    ):
        value_lineage = value_lineage._replace(schema=_inherit_column_schema(result, provenance))
    before = frozenset().union(
        *(get_tag_lineage(each).flatten_columns().dependencies for each in provenance.inputs)
    )
    if provenance.may_copy_rows:
        value_lineage = value_lineage._replace(
            dependencies=frozenset(
                dependency
                for dependency in value_lineage.dependencies
                if dependency.effect != "resample" or dependency in before
            )
        )
        value_lineage = _record_copied_rows(state, value_lineage, axes, provenance)
    if not {*axes[:1], *filter(None, [selected_row])} <= {
        axis for each in provenance.inputs for axis in each.axes
    }:
        value_lineage = _restrict_predictions(
            value_lineage, [*axes[:1], *filter(None, [selected_row])]
        )
    return state.build_tag(result, value_lineage, axes, selected_row)


def _inherit_column_schema(result: Any, provenance: ResultProvenance) -> ColumnSchema | None:
    """Return the column schema that `result` inherits by indexing a single data frame."""
    frames = [get_tag_lineage(each).schema for each in provenance.inputs if len(each.labels) == 2]
    if get_table_kind(result) != "pandas" or len(frames) != 1 or frames[0] is None:
        return None
    return (
        ColumnSchema(assigned_columns=frames[0].assigned_columns)
        if provenance.name == "indexing"
        else None
    )


def _restrict_predictions(value_lineage: Lineage, axes: list[TrackedAxis]) -> Lineage:
    """Return the lineage with its predictions restricted to the rows in `axes`."""
    if value_lineage.is_summary or not value_lineage.flatten_columns().predictions:
        return value_lineage
    remaining_rows = Rows(
        tuple(block for axis in axes if not axis.untracked_at for block in axis.row_blocks)
    )
    bits = remaining_rows.get_bitsets_by_source() or {}

    def restrict_prediction_rows(predictions: frozenset[Prediction]) -> frozenset[Prediction]:
        restricted = set()
        for each in predictions:
            blocks = [
                block._replace(positions=block.positions & bits.get(block.source, -1))
                if block.positions
                else block
                for block in each.rows.blocks
            ]
            if blocks := [block for block in blocks if block.positions != 0]:
                restricted.add(each._replace(rows=Rows(tuple(blocks))))
        return frozenset(restricted)

    columns = {
        n: c._replace(predictions=restrict_prediction_rows(c.predictions))
        for n, c in value_lineage.columns.items()
    }
    return value_lineage._replace(
        predictions=restrict_prediction_rows(value_lineage.predictions), columns=columns
    )


def _pop_matching_axis(abstract_axes: list[Rows], size: int, *, is_aligned: bool) -> Rows | None:
    """Remove and return the entry of `abstract_axes` that corresponds to an axis of `size`."""
    matching = [
        rows for rows in abstract_axes if any(axis.size == size for axis in get_upstream_axes(rows))
    ]
    if is_aligned:
        return abstract_axes.pop(0)
    if matching:
        abstract_axes.remove(matching[0])
        return matching[0]
    return abstract_axes.pop(0) if abstract_axes and size > 1 else None


def _infer_result_axis(
    state: ShadowInterpreter,
    result: Any,
    number: int,
    rows: Rows | None,
    provenance: ResultProvenance,
) -> TrackedAxis:
    size = (get_table_shape(result) or ())[number]
    labels = dict(enumerate(get_axis_labels(result))).get(number)
    parents = get_upstream_axes(rows) if rows else []
    if not parents:
        return state.create_source_axis(size, rows)
    axis = _match_axis_by_labels(parents[0], labels, provenance)
    if axis is None and provenance.reordered_axis != number:
        axis = next((parent for parent in parents if parent.size == size), None)
    if axis is None and number == 0:
        axis = _match_axis_by_values(parents[0], result, provenance)
    if axis is None:
        # Broadcasting gives an axis of length one the rows of the other operand.
        others = (other for each in provenance.inputs for other in each.axes if other.size == size)
        axis = next(others, None) if parents[0].size == 1 else None
    axis = axis or parents[0].build_unknown_subset(size, provenance.span)
    for other in parents[1:]:
        if (matched := _match_axis_by_labels(other, labels, provenance) or other).size == size:
            axis = axis.join_axis(matched)
    return axis


def _match_axis_by_labels(
    parent: TrackedAxis, labels: Any, provenance: ResultProvenance
) -> TrackedAxis | None:
    if labels is None or provenance.is_relabelled:
        return None
    for tag in provenance.inputs:
        for axis, before in zip(tag.axes, tag.labels, strict=False):
            if axis is parent:
                is_ambiguous = provenance.reordered_axis is not None and not before.is_unique
                return None if is_ambiguous else align_axis_by_labels(parent, before, labels)
    return None


def _match_axis_by_values(
    parent: TrackedAxis, result: Any, provenance: ResultProvenance
) -> TrackedAxis | None:
    table = provenance.source_table
    tag = next((each for each in provenance.inputs if each.axes[:1] == (parent,)), None)
    if tag is None or get_table_kind(table) != get_table_kind(result):
        return None
    if table is result:
        positions = find_row_positions(compute_row_fingerprints(result), tag.previous_fingerprints)
    else:
        shared = (
            [c for c in result.columns if c in table.columns]
            if hasattr(result, "columns") and hasattr(table, "columns")
            else None
        )
        fingerprints = (
            compute_row_fingerprints(each, shared, labels=not provenance.is_relabelled)
            for each in (result, table)
        )
        positions = find_row_positions(*fingerprints)
    return None if positions is None else parent.take_rows(positions)


def _record_copied_rows(
    state: ShadowInterpreter,
    value_lineage: Lineage,
    axes: list[TrackedAxis],
    provenance: ResultProvenance,
) -> Lineage:
    if not axes or value_lineage.is_summary or (repeated := axes[0].find_repeated_rows()) is None:
        return value_lineage
    earlier = [
        state.recorder.pending_operations[k.step]
        for k in value_lineage.dependencies
        if k.effect == "resample"
    ]
    explained = Rows(tuple(block for pending in earlier for block in pending.rows.blocks))
    if not all(pending.preserves_row_ids for pending in earlier) or explained.is_superset(
        Rows(repeated.row_blocks)
    ):
        return value_lineage
    # A row that was sampled once is also a copy when it is concatenated with its original.
    draws = (each.axes[0].sampling_call for each in provenance.inputs if each.axes)
    name, span = next(filter(None, draws), (provenance.name, provenance.span))
    return record_row_copies(
        state, value_lineage, build_symbolic_rows(repeated), name, span, preserves_row_ids=True
    )
