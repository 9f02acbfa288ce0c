"""Restrict the operands of a call to the training rows of one fold."""

from collections import deque
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from leakaudit.measure import row_indexing
from leakaudit.measure.messages import FoldRows, NotMeasuredError, format_location
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.measure.source_names import StableKeySession
from leakaudit.records import Rows
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis
from leakaudit.runtime.tracking.bitsets import merge_bitsets
from leakaudit.runtime.tracking.index_labels import align_axis_by_labels
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_kind, get_table_shape
from leakaudit.runtime.tracking.thread_state import thread_state

_MAX_RECENT_SELECTIONS = 8


class OperandSlice(NamedTuple):
    """The training positions on one sample axis of one operand."""

    operand_index: int
    axis_index: int
    axis: TrackedAxis
    training_positions: IndexArray
    has_held_out: bool


def is_pandas_groupby(value: Any) -> bool:
    return type(value).__module__.startswith("pandas") and type(value).__name__.endswith("GroupBy")


class OperandRestrictor:
    def __init__(self, session: StableKeySession, fold: FoldRows) -> None:
        self._state, self._fold = session.stable_interpreter, fold
        self._excluded_rows = merge_bitsets([fold.held_out, fold.related_rows])
        self._feature_sources = {*fold.training, *fold.held_out}
        self._groupby_calls: WeakKeyDictionary[Any, ReplayableOperation] = WeakKeyDictionary()
        """Maps each `GroupBy` object to the operation that created it."""
        self._selections: deque[tuple[Any, Any]] = deque(maxlen=_MAX_RECENT_SELECTIONS)
        """The most recent subscript results, each with the table that was indexed."""
        self._ranks: dict[Any, Any] = {}

    def record_operation(self, operation: ReplayableOperation, result: Any) -> None:
        if is_pandas_groupby(result):
            self._groupby_calls[result] = operation
        elif operation.kind == "item" and get_table_kind(result):
            self._selections.append((result, operation.receiver))

    def is_sample_axis(self, axis: TrackedAxis) -> bool:
        return not row_indexing.get_source_keys(axis).isdisjoint(
            {*self._feature_sources, *self._fold.outcome_rows}
        )

    def has_sample_rows(self, symbolic_rows: Rows) -> bool:
        return any(
            b.source in self._feature_sources or b.source in self._fold.outcome_rows
            for b in symbolic_rows.blocks
        )

    def compute_training_mask(self, axis: TrackedAxis) -> row_indexing.BooleanMask:
        if self._feature_sources.isdisjoint(row_indexing.get_source_keys(axis)):
            return row_indexing.compute_membership_mask(axis, self._fold.outcome_rows)
        return row_indexing.compute_membership_mask(
            axis, self._fold.training
        ) & ~row_indexing.compute_membership_mask(axis, self._excluded_rows)

    def compute_slices(self, operation: ReplayableOperation) -> list[OperandSlice]:
        """Return the slices for the operands of `operation`, with those of the features first.

        An untracked operand of the same length uses the positions of the first slice.
        """
        slices, unknown = [], []
        for operand, value in enumerate(operation.operands):
            operand_slices = [
                self._build_slice(operand, axis_index, axis)
                for axis_index, axis in enumerate(self._get_operand_axes(operation, value))
                if self.is_sample_axis(axis)
            ]
            if any(axis_slice.axis.untracked_at for axis_slice in operand_slices):
                raise self._build_unknown_rows_error(operation)
            slices += operand_slices
            unknown += [operand] * (not operand_slices and bool(get_table_shape(value)))
        slices.sort(
            key=lambda axis_slice: self._feature_sources.isdisjoint(
                row_indexing.get_source_keys(axis_slice.axis)
            )
        )
        if not slices:
            if any(self._is_untracked_table(operation.operands[each]) for each in unknown):
                raise self._build_unknown_rows_error(operation)
            return []
        first = slices[0]
        aligned = [
            OperandSlice(each, 0, *first[2:])
            for each in unknown
            if (get_table_shape(operation.operands[each]) or ())[0] == first.axis.size
        ]
        return [*(self._align_outcome_slice(first, axis_slice) for axis_slice in slices), *aligned]

    def _align_outcome_slice(self, first: OperandSlice, axis_slice: OperandSlice) -> OperandSlice:
        """Return `axis_slice` with the positions of `first` if it holds outcomes from another
        table.
        """
        has_other_source = row_indexing.get_source_keys(first.axis).isdisjoint(
            row_indexing.get_source_keys(axis_slice.axis)
        )
        is_outcome = self._feature_sources.isdisjoint(row_indexing.get_source_keys(axis_slice.axis))
        if has_other_source and is_outcome and axis_slice.axis.size == first.axis.size:
            return axis_slice._replace(
                training_positions=first.training_positions, has_held_out=first.has_held_out
            )
        return axis_slice

    def _build_unknown_rows_error(self, operation: ReplayableOperation) -> NotMeasuredError:
        name, location = operation.callee_name, format_location(operation.location)
        return NotMeasuredError(f"it is not known which rows `{name}` is given at {location}")

    def _is_untracked_table(self, value: Any) -> bool:
        tag = self._state.side_table.get_tag(value)
        is_table = get_table_kind(value) != "list" or len(value) > _MAX_RECENT_SELECTIONS
        return is_table and (tag is None or all(map(self._state.has_opaque_source, tag.axes)))

    def _get_operand_axes(
        self, operation: ReplayableOperation, value: Any
    ) -> tuple[TrackedAxis, ...]:
        if is_pandas_groupby(value) and value in self._groupby_calls:
            return self._get_operand_axes(operation, self._groupby_calls[value].receiver)[:1]
        if not get_table_shape(value):
            return ()
        tag = resolve_tag(self._state, value)
        if tag is None and isinstance(value[0], str) and hasattr(operation.receiver, "fit"):
            tag = self._state.register_opaque_table(value)
        if tag and not any(map(self.is_sample_axis, tag.axes)) and self._is_untracked_table(value):
            chunk = self._resolve_callback_chunk(value)
            tag = (
                self._state.attach_tag(value, get_tag_lineage(tag), (chunk, *tag.axes[1:]))
                if chunk
                else tag
            )
        return tag.axes if tag else ()

    def _resolve_callback_chunk(self, chunk: Any) -> TrackedAxis | None:
        """Return the rows of `chunk`, which `apply` passed to a callback, within the iterated
        table.
        """
        for _, _, _, *operands in reversed(thread_state.open_operations[:-1]):
            for table in operands:
                while is_pandas_groupby(table) and table in self._groupby_calls:
                    table = self._groupby_calls[table].receiver
                tag = self._state.side_table.get_tag(table) if get_table_kind(table) else None
                for axis_index, axis in enumerate(tag.axes if tag else ()):
                    if self.is_sample_axis(axis) and (
                        result := _match_chunk_axis(chunk, table, axis_index, axis)
                    ):
                        return result
        return None

    def _build_slice(self, operand: int, axis_index: int, axis: TrackedAxis) -> OperandSlice:
        mask = self.compute_training_mask(axis)
        is_outcome = self._feature_sources.isdisjoint(row_indexing.get_source_keys(axis))
        has_held_out = (
            not mask.all()
            if is_outcome
            else row_indexing.compute_membership_mask(axis, self._excluded_rows).any()
        )
        return OperandSlice(
            operand,
            axis_index,
            axis,
            self._order_training_positions(axis, mask),
            bool(has_held_out),
        )

    def _order_training_positions(
        self, axis: TrackedAxis, mask: row_indexing.BooleanMask
    ) -> IndexArray:
        """Return the positions in `mask` in the model's training order.

        The bootstrap samples of a random forest depend on the row order.
        """
        positions, order = np.flatnonzero(mask), self._fold.training_order
        if order is None or order.sources != axis.sources:
            return positions
        if order.sources not in self._ranks:
            ranks = np.zeros(sum(source.size for source in order.sources) + 1, dtype=np.intp)
            ranks[order.ids] = np.arange(order.size)
            self._ranks[order.sources] = ranks
        ranked = np.argsort(self._ranks[order.sources][axis.ids[positions]], kind="stable")
        return np.asarray(positions[ranked])

    def restrict_operands(
        self, operation: ReplayableOperation, slices: list[OperandSlice]
    ) -> ReplayableOperation:
        operands = list(operation.operands)
        for axis_slice in slices:
            value = operands[axis_slice.operand_index]
            if is_pandas_groupby(value):
                groupby_call = self._groupby_calls[value]
                operands[axis_slice.operand_index] = self.restrict_operands(
                    groupby_call, self.compute_slices(groupby_call)
                ).execute_with_tracing()
            else:
                operands[axis_slice.operand_index] = row_indexing.select_and_tag_rows(
                    self._state,
                    value,
                    axis_slice.training_positions,
                    axis_slice.axis_index,
                    operation.source_span,
                )
        return operation.replace_operands(operands)

    def restore_parent_tables(
        self, operation: ReplayableOperation, slices: list[OperandSlice]
    ) -> ReplayableOperation:
        """Return `operation` with each sliced operand replaced by the table it was indexed from.

        Return it unchanged if any such table is unknown.
        """
        operands = list(operation.operands)
        for axis_slice in slices:
            subset = operands[axis_slice.operand_index]
            parent = next((table for each, table in self._selections if each is subset), None)
            shapes = [get_table_shape(each) or () for each in (subset, parent)]
            other_dimensions = {
                (*shape[: axis_slice.axis_index], *shape[axis_slice.axis_index + 1 :], len(shape))
                for shape in shapes
            }
            if len(other_dimensions) > 1:
                return operation
            operands[axis_slice.operand_index] = parent
        return operation.replace_operands(operands)


def _match_chunk_axis(
    chunk: Any, table: Any, axis_index: int, axis: TrackedAxis
) -> TrackedAxis | None:
    if get_axis_labels(chunk) and get_axis_labels(table):
        chunk_labels, table_labels = get_axis_labels(chunk)[0], get_axis_labels(table)[axis_index]
        is_other_axis = any(
            chunk_labels.equals(each) for each in get_axis_labels(table) if each is not table_labels
        )
        is_inside = not is_other_axis and chunk_labels.isin(table_labels).all()
        return align_axis_by_labels(axis, table_labels, chunk_labels) if is_inside else None
    is_vector = get_table_kind(chunk) == "numpy" and chunk.shape == (axis.size,)
    return axis if is_vector and table.shape.count(axis.size) == 1 else None
