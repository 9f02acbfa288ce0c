"""Convert concrete runtime values to abstract values."""

import io
import os
from itertools import islice
from types import BuiltinMethodType
from typing import Any

import numpy as np

from leakaudit.domain import (
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    FileHandle,
    LibraryMethod,
    LibraryReference,
    Lineage,
    SequenceState,
    SequenceValue,
    SliceValue,
    merge_lineages,
)
from leakaudit.runtime.tracking.axes import TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.index_labels import align_axis_by_labels
from leakaudit.runtime.tracking.shadow_interpreter import CALLBACK, ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ContainerMetadata, ValueTag
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_kind, get_table_shape

_MAX_ITEMS = 200
"""The maximum number of list or dict items that are inspected."""
_MAX_ROW_CELLS = 24
_MAX_DEPTH = 3
_NAMED_AGGREGATIONS = ("NamedAgg", "NamedFunc")
_CONSTANT_TYPES = (bool, int, float, str, type(None), type(...))


def get_tag_lineage(tag: ValueTag | None) -> Lineage:
    return tag.value.state if tag and isinstance(tag.value, DataValue) else Lineage()


def resolve_tag(state: ShadowInterpreter, value: Any) -> ValueTag | None:
    """Return the current tag of `value`, registering an untracked table as a new source."""
    tag, kind = state.side_table.get_tag(value), get_table_kind(value)
    if kind is None:
        return tag
    if kind == "list":
        return _resolve_list_tag(state, value, tag)
    if tag is None:
        return state.register_opaque_table(value)
    labels = get_axis_labels(value)
    is_same = tuple(axis.size for axis in tag.axes) == value.shape
    if is_same and all(new is old for new, old in zip(labels, tag.labels, strict=True)):
        return tag
    return _retag_mutated_table(state, value, tag)


def _retag_mutated_table(state: ShadowInterpreter, table: Any, tag: ValueTag) -> ValueTag:
    """Retag `table` after an untraced change of labels or shape, such as `df.columns = …`."""
    axes, labels = [], get_axis_labels(table)
    for axis_index, size in enumerate(table.shape):
        old = tag.axes[axis_index] if axis_index < len(tag.axes) else state.create_source_axis(size)
        if old.size != size:
            matched = (
                align_axis_by_labels(old, tag.labels[axis_index], labels[axis_index])
                if labels
                else None
            )
            old = matched or old.build_unknown_subset(size, state.span)
        axes.append(old)
    return state.attach_tag(table, get_tag_lineage(tag), axes, tag.selected_row)


def _resolve_list_tag(
    state: ShadowInterpreter, items: list[Any], tag: ValueTag | None
) -> ValueTag | None:
    """Return a table tag if `items` holds rows, strings or numbers, and None for other lists."""
    metadata = state.side_table.get_metadata(items) or ContainerMetadata()
    if tag is not None and tag.axes[0].size == len(items):
        if not (metadata.dependencies or metadata.predictions):
            return tag
        return state.build_tag(
            items, _merge_container_metadata(get_tag_lineage(tag), metadata), tag.axes, None
        )
    has_tags = any(_get_item_tag(state, item) for item in (*items[:3], *items[-3:]))
    tags = [each for item in items[: _MAX_ITEMS * has_tags] if (each := _get_item_tag(state, item))]
    source_axis = (
        metadata.source_axis
        if metadata.source_axis and metadata.source_axis.size == len(items)
        else None
    )
    if source_axis and tags and tags[0].selected_row:  # a callee may be traced longer than its loop
        tags = [each for each in tags if each.selected_row]
    is_rows = bool(tags) and all(each.selected_row or not each.axes for each in tags)
    if not (is_rows or (source_axis and not tags) or metadata.predictions or tag):
        return None
    lineage = merge_lineages(
        [get_tag_lineage(each).flatten_columns() for each in (*tags, tag) if each]
    )
    rows = _build_item_axis(state, items, tags, source_axis)
    lineage = lineage._replace(
        key=state.create_unique_key(),
        axes=(*filter(None, [lineage.element_rows]), *lineage.axes),
        selector=None,
    )
    return state.build_tag(
        items,
        _merge_container_metadata(lineage, metadata),
        (rows, *(tags[0].axes if is_rows else ())),
        None,
    )


def _get_item_tag(state: ShadowInterpreter, item: Any) -> ValueTag | None:
    """Return the data tag of `item`, treating a tuple or dict of one row's cells as that row."""
    if (tag := state.side_table.get_tag(item)) is not None or not isinstance(
        item, (tuple, list, dict)
    ):
        return tag if tag and isinstance(tag.value, DataValue) else None
    cells = islice(item.values() if isinstance(item, dict) else item, _MAX_ROW_CELLS)
    tags = [each for cell in cells if (each := state.side_table.get_tag(cell))]
    if not tags or any(each.axes or not isinstance(each.value, DataValue) for each in tags):
        return None
    return ValueTag(
        DataValue(merge_lineages([get_tag_lineage(each) for each in tags])),
        selected_row=tags[0].selected_row,
    )


def _merge_container_metadata(lineage: Lineage, metadata: ContainerMetadata) -> Lineage:
    return lineage.add_dependencies(metadata.dependencies)._replace(
        predictions=lineage.predictions | metadata.predictions
    )


def _build_item_axis(
    state: ShadowInterpreter,
    items: list[Any],
    tags: list[ValueTag],
    source_axis: TrackedAxis | None,
) -> TrackedAxis:
    item_rows = (
        [
            tag.selected_row
            for item in items
            if (tag := _get_item_tag(state, item)) and tag.selected_row
        ]
        if tags
        else []
    )
    if item_rows and len(item_rows) == len(items):
        return concatenate_axes(item_rows)
    if source_axis is not None and (
        not item_rows or item_rows[0].digest == source_axis.take_rows(np.arange(1)).digest
    ):
        return source_axis
    if item_rows:  # the loop that filled it had backed off
        return concatenate_axes(item_rows).build_unknown_subset(len(items), state.span)
    return state.create_source_axis(len(items))


def build_abstract_value(
    state: ShadowInterpreter, value: Any, input_tags: list[ValueTag], depth: int = 0
) -> AbstractValue:
    """Return the abstract value of `value` and append its tags to `input_tags`.

    `input_tags` keeps the weakly referenced axes alive during the abstract operation.
    """
    if (tag := resolve_tag(state, value)) is not None:
        input_tags.append(tag)
        return tag.value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _CONSTANT_TYPES):
        return LibraryReference("numpy.nan") if value != value else ConstantValue(value)
    if isinstance(value, slice):
        ends = (value.start, value.stop, value.step)
        return SliceValue(
            *(
                ConstantValue(int(end) if isinstance(end, np.integer) else _get_constant_or_id(end))
                for end in ends
            )
        )
    if isinstance(value, os.PathLike):
        return ConstantValue(os.fspath(value))
    if isinstance(value, io.IOBase):
        return FileHandle(ConstantValue(getattr(value, "name", None)))
    if type(value).__name__ in _NAMED_AGGREGATIONS and hasattr(
        value, "aggfunc"
    ):  # a tuple until pandas 3
        value = value.column, value.aggfunc
    if depth < _MAX_DEPTH and isinstance(value, (list, tuple, set, dict)):
        return _build_abstract_container(state, value, input_tags, depth)
    if isinstance(value, BuiltinMethodType) and isinstance(owner := value.__self__, (dict, list)):
        return LibraryMethod(
            build_abstract_value(state, owner, input_tags, depth + 1), value.__name__
        )  # as in `key=scores.get`
    return CALLBACK if callable(value) and not isinstance(value, type) else state.make_scalar()


def _get_constant_or_id(value: object) -> object:
    return value if isinstance(value, _CONSTANT_TYPES) else id(value)


def _build_abstract_container(
    state: ShadowInterpreter, value: Any, input_tags: list[ValueTag], depth: int
) -> AbstractValue:
    dependencies = frozenset(
        (state.side_table.get_metadata(value) or ContainerMetadata()).dependencies
    )
    if isinstance(value, dict):
        pairs = [
            (
                ConstantValue(_get_constant_or_id(key)),
                build_abstract_value(state, each, input_tags, depth + 1),
            )
            for key, each in islice(value.items(), _MAX_ITEMS)
        ]
        return DictValue(
            DictState({state.get_value_key(key): (key, each) for key, each in pairs}, dependencies)
        )
    first = next(iter(value), None)
    is_unlimited = isinstance(first, str) or (
        get_table_shape(first) is not None and not isinstance(first, list)
    )
    items = [
        ConstantValue(item)
        if isinstance(item, str)
        else build_abstract_value(state, item, input_tags, depth + 1)
        for item in islice(value, None if is_unlimited else _MAX_ITEMS)
    ]
    return SequenceValue(
        SequenceState(tuple(items), len(items) == len(value), dependencies),
        isinstance(value, tuple),
    )


def infer_column_names(state: ShadowInterpreter, lineage: Lineage, width: int) -> list[Any]:
    """Return the column names that an array of `width` columns inherits from its source frame.

    The list is empty if a step rearranged the columns.
    """
    schema = lineage.schema
    if not schema or isinstance(schema.names, set) or not schema.is_complete:
        return []
    names = [name for name in schema.names if name not in schema.dropped]
    are_rearranged = any(
        dependency.effect in ("reduce", "filter")
        and not state.recorder.is_same_axis_filter(dependency)
        for dependency in lineage.dependencies
    )
    return names if len(names) == width and not are_rearranged else []
