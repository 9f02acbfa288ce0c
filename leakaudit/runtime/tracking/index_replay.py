"""Compute exact row identities by replaying an operation on row positions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_kind, is_boolean_mask

AxisMap = dict[int, TrackedAxis]
"""Maps axis indexes of a result to the axes that are known exactly."""


def resolve_key_positions(key: Any, size: int) -> IndexArray | None:
    """Return the positions that a slice, mask or index list `key` selects from `size` rows."""
    if isinstance(key, slice):
        return np.arange(*key.indices(size))
    if isinstance(key, str) or (
        get_table_kind(key) is None and not isinstance(key, (range, tuple))
    ):
        return None
    array = np.asarray(key)
    if array.dtype == bool:
        return np.flatnonzero(array) if array.shape == (size,) else None
    if (array.size and array.dtype.kind not in "iu") or array.size != max(array.shape, default=0):
        return None
    return array.astype(np.intp).ravel() % max(size, 1)


def _is_integer_index(key: Any) -> bool:
    return isinstance(key, (int, np.integer)) and not isinstance(key, bool)


def replay_positional_indexing(
    axes: Sequence[TrackedAxis], key: Any
) -> tuple[AxisMap, TrackedAxis | None]:
    """Return the axes of `table[key]` under numpy indexing, and the row that an integer selects."""
    keys = list(key) if isinstance(key, tuple) else [key]
    full_slices = [slice(None)] * (len(axes) - sum(k is not None and k is not ... for k in keys))
    ellipsis_index = next((n for n, each in enumerate(keys) if each is ...), len(keys))
    keys[ellipsis_index : ellipsis_index + 1] = full_slices
    result_axes: AxisMap = {}
    queue, selected_row, number = list(axes), None, 0
    for each in keys:
        if each is None or not queue:
            number += 1
            continue
        axis = queue.pop(0)
        if _is_integer_index(each):
            selected_row = selected_row or axis.take_rows(np.array([each % axis.size]))
            continue
        if isinstance(each, slice) and each == slice(None):
            result_axes[number] = axis
        elif (taken := resolve_key_positions(each, axis.size)) is not None:
            result_axes[number] = axis.take_rows(taken)
        number += 1
    return result_axes, selected_row


def replay_label_indexing(
    tag: ValueTag, key: Any, *, rows_first: bool
) -> tuple[AxisMap, TrackedAxis | None]:
    """Return the axes and single row that `key` selects from the pandas table of `tag`.

    Lists of labels are not handled here, because the labels of the result identify those rows.
    """
    first = key[0] if isinstance(key, tuple) and rows_first and key else key
    rows, labels = tag.axes[0], tag.labels[0]
    if isinstance(first, slice) and not rows_first:
        is_positional = all(
            end is None or _is_integer_index(end) for end in (first.start, first.stop)
        )
        return replay_positional_indexing([rows], first) if is_positional else ({}, None)
    if is_boolean_mask(first) and first.ndim == 1:
        is_aligned = get_table_kind(first) != "pandas" or first.index.equals(labels)
        return replay_positional_indexing([rows], first) if is_aligned else ({}, None)
    if np.isscalar(first) and (rows_first or len(tag.axes) == 1) and first in labels:
        index = labels.get_loc(first)
        return {}, rows.take_rows(np.array([index])) if _is_integer_index(index) else None
    return {}, None


def compute_stacked_axes(chunks: Sequence[ValueTag], shape: tuple[int, ...]) -> AxisMap:
    """Return the concatenated axis of a result of `shape` that was stacked from `chunks`."""
    if (
        all(chunk.selected_row and len(chunk.axes) < len(shape) for chunk in chunks)
        and len(chunks) == shape[0]
    ):
        return {0: concatenate_axes([chunk.selected_row for chunk in chunks if chunk.selected_row])}
    for number, size in enumerate(shape):
        axes = [chunk.axes[number] for chunk in chunks if number < len(chunk.axes)]
        if len(axes) == len(chunks) > 1 and sum(axis.size for axis in axes) == size:
            return {number: concatenate_axes(axes)}
    return {}


def replay_numpy_function(
    function: Any, tag: ValueTag, args: Sequence[Any], keywords: Mapping[str, Any], axis: int
) -> list[TrackedAxis]:
    """Return the axis after `np.delete`, `take` or `repeat`, or of each chunk after `split`."""
    remaining = {name: value for name, value in keywords.items() if name not in ("axis", "out")}
    moved = function(np.arange(tag.axes[axis].size), *args[:1], **remaining)
    chunks = moved if isinstance(moved, list) else [moved]
    return [tag.axes[axis].take_rows(np.ravel(chunk)) for chunk in chunks]
