"""Locate and select rows on the axes of concrete tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows
from leakaudit.records.masks import convert_bitset_to_mask
from leakaudit.runtime.tracking import python_operations
from leakaudit.runtime.tracking.axes import IndexArray, RowSource, TrackedAxis
from leakaudit.runtime.tracking.bitsets import RowBitsets
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind
from leakaudit.runtime.tracking.thread_state import override_thread_state

BooleanMask = NDArray[np.bool_]


def get_axis_bitsets(axis: TrackedAxis) -> RowBitsets:
    return Rows(axis.row_blocks).get_bitsets_by_source() or {}


def compute_membership_mask(axis: TrackedAxis, bits: RowBitsets) -> BooleanMask:
    """Return a mask of the positions of `axis` whose row, or a row joined to it, is in `bits`."""
    mask = np.zeros(axis.size, dtype=bool)
    for layer in (axis, *axis.layers):
        masks = [
            convert_bitset_to_mask(bits.get(source.key, 0), source.size) for source in layer.sources
        ]
        mask |= np.concatenate([*masks, [False]])[layer.ids]
    return mask


def get_source_keys(axis: TrackedAxis) -> set[Any]:
    return {source.key for layer in (axis, *axis.layers) for source in layer.sources}


def build_axis(bits: RowBitsets) -> TrackedAxis:
    """Return an axis of the rows in `bits`, in source order."""
    sources = tuple(RowSource(key, each.bit_length()) for key, each in bits.items())
    masks = [convert_bitset_to_mask(bits[source.key], source.size) for source in sources]
    return TrackedAxis(sources, np.flatnonzero(np.concatenate(masks)))


def look_up_row_values(
    axis: TrackedAxis, chunks: Sequence[tuple[TrackedAxis, Any]]
) -> NDArray[np.object_]:
    """Return, for each row of `axis`, its value in the last of `chunks` that has it, or None."""
    values_by_source: dict[Any, dict[int, Any]] = {}
    for rows, values in chunks:
        listed = np.asarray(values, dtype=object)
        for key, indexes, positions in _iter_source_positions(rows):
            values_by_source.setdefault(key, {}).update(
                zip(positions.tolist(), listed[indexes], strict=True)
            )
    result = np.full(axis.size, None, dtype=object)
    for key, indexes, positions in _iter_source_positions(axis):
        source_values = values_by_source.get(key, {})
        for index, position in zip(indexes, positions.tolist(), strict=True):
            result[index] = source_values.get(position) if result[index] is None else result[index]
    return result


def _iter_source_positions(axis: TrackedAxis) -> Iterable[tuple[Any, IndexArray, IndexArray]]:
    """Yield each source key of `axis` with its rows' indexes in `axis` and in the source."""
    for layer in (axis, *axis.layers):
        start, ids = 0, layer.ids
        for source in layer.sources:
            indexes = np.flatnonzero((ids >= start) & (ids < start + source.size))
            yield source.key, indexes, ids[indexes] - start
            start += source.size


def select_rows(table: Any, positions: IndexArray, axis_index: int = 0) -> Any:
    """Return the entries of `table` at `positions` along `axis_index`."""
    kind = get_table_kind(table)
    if kind == "list":
        return [table[position] for position in positions]
    if kind == "sparse":
        table = table.tocsr()
    key = _build_index_key(positions, axis_index)
    return table.iloc[key] if kind == "pandas" else table[key]


def _build_index_key(positions: IndexArray, axis_index: int) -> Any:
    return (*[slice(None)] * axis_index, positions) if axis_index else positions


def select_and_tag_rows(
    state: ShadowInterpreter, table: Any, positions: IndexArray, axis_index: int, span: SourceSpan
) -> Any:
    with override_thread_state(suppression_depth=1):
        subset = select_rows(table, positions, axis_index)
        python_operations.trace_subscript(
            state, table, _build_index_key(positions, axis_index), subset, "iloc", span
        )
    return subset
