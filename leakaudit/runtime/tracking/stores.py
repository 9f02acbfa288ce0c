"""Trace assignments into tables, lists and dicts."""

from typing import Any

import numpy as np

from leakaudit.domain import (
    AbstractValue,
    DataValue,
    Dependencies,
    Dependency,
    Lineage,
    PendingOperation,
    apply_filter_effect,
    compute_assigned_lineage,
    get_dependencies,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking import index_replay
from leakaudit.runtime.tracking.abstraction import (
    build_abstract_value,
    get_tag_lineage,
    resolve_tag,
)
from leakaudit.runtime.tracking.axes import IndexArray, TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.python_operations import POSITIONAL_INDEXERS, build_abstract_key
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag, WriteRecord
from leakaudit.runtime.tracking.table_types import get_table_kind, is_boolean_mask

_MAX_COMPARED_WRITES = 8
"""The number of recent writes to a table that a new write is compared with."""


def trace_item_assignment(
    state: ShadowInterpreter, owner: Any, key: Any, value: Any, indexer: str, span: SourceSpan
) -> None:
    """Trace `owner[key] = value`."""
    input_tags: list[ValueTag] = []
    if get_table_kind(owner) in (None, "list"):
        record_container_insertion(state, owner, value)
    else:
        assign_abstract_value(
            state,
            owner,
            key,
            build_abstract_value(state, value, input_tags),
            indexer,
            span,
            input_tags,
        )


def assign_abstract_value(
    state: ShadowInterpreter,
    owner: Any,
    key: Any,
    value: AbstractValue,
    indexer: str,
    span: SourceSpan,
    input_tags: list[ValueTag],
) -> None:
    tag = resolve_tag(state, owner)
    if tag is None or not isinstance(tag.value, DataValue):
        return
    before, new = tag.value.state, input_tags[0] if input_tags else None
    if new is not None and _is_full_overwrite(owner, key, new):
        propagate_mutation(
            tag, state.attach_tag(owner, get_tag_lineage(new), new.axes, new.selected_row)
        )
        return
    after = compute_assigned_lineage(
        state,
        before,
        build_abstract_key(state, key, tag, input_tags),
        value,
        span,
        rows_first=bool(indexer),
    )
    axes = _compute_assigned_axes(
        tag, key, new, is_buffer=bool(before.buffer_depth) or tag.is_buffer, owner=owner, span=span
    )
    if new is not None and not _is_full_length(new, tag):
        after = after.add_dependencies(_record_chunk_step(state, new, span))
    written = tag.write_records
    if (target := _resolve_write_target(owner, key, indexer)) is not None:
        added = (
            after.flatten_columns().dependencies - before.flatten_columns().dependencies
            | get_dependencies(state, value)
        )
        after, written = _drop_overwritten_dependencies(tag, after, WriteRecord(*target, added))
    changed = state.attach_tag(owner, after, axes, tag.selected_row)
    changed.write_records = written
    changed.is_buffer = bool(before.buffer_depth) or tag.is_buffer
    propagate_mutation(tag, changed)


def _resolve_write_target(owner: Any, key: Any, indexer: str) -> tuple[str, IndexArray] | None:
    """Return the columns and row positions that `key` selects by a mask, slice or list."""
    if get_table_kind(owner) != "numpy" and not indexer:
        return None
    rows, *columns = key if isinstance(key, tuple) and key else (key,)
    if indexer and indexer not in POSITIONAL_INDEXERS and not is_boolean_mask(rows):
        if get_table_kind(rows) is None or not owner.index.is_unique:
            return None
        rows = owner.index.get_indexer(rows)
    if any(get_table_kind(each) not in (None, "list") for each in columns):
        return None
    positions = index_replay.resolve_key_positions(rows, len(owner)) if owner.shape else None
    return (
        None if positions is None else (repr([c for c in columns if c != slice(None)]), positions)
    )


def _drop_overwritten_dependencies(
    tag: ValueTag, after: Lineage, new: WriteRecord
) -> tuple[Lineage, tuple[WriteRecord, ...]]:
    """Return `after` without the dependencies that `new` overwrites, and the remaining writes.

    A buffer that is refilled for each fold therefore does not depend on earlier folds.
    """
    if not tag.write_records:  # the initial values may be at any position
        initial = get_tag_lineage(tag).flatten_columns().dependencies
        tag.write_records = (WriteRecord("", np.arange(0), initial),)
    first, *earlier = tag.write_records
    trimmed = [
        each._replace(positions=each.positions[~np.isin(each.positions, new.positions)])
        if each.columns == new.columns
        else each
        for each in earlier[-_MAX_COMPARED_WRITES:]
    ]
    live = (
        first,
        *earlier[:-_MAX_COMPARED_WRITES],
        *(each for each in trimmed if len(each.positions)),
        new,
    )
    removed = frozenset[Dependency]().union(
        *(each.dependencies for each in trimmed if not len(each.positions))
    )
    if removed and (removed := removed.difference(*(each.dependencies for each in live))):
        columns = {
            n: c._replace(dependencies=c.dependencies - removed) for n, c in after.columns.items()
        }
        after = after._replace(dependencies=after.dependencies - removed, columns=columns)
    return after, live


def _is_full_overwrite(owner: Any, key: Any, new: ValueTag) -> bool:
    keys = key if isinstance(key, tuple) else (key,)
    is_all = all(each is ... or (isinstance(each, slice) and each == slice(None)) for each in keys)
    return (
        is_all
        and get_table_kind(owner) == "numpy"
        and owner.shape == tuple(a.size for a in new.axes)
    )


def _is_full_length(chunk: ValueTag, table: ValueTag) -> bool:
    return len(table.axes) != 1 or (bool(chunk.axes) and chunk.axes[0].size >= table.axes[0].size)


def _record_chunk_step(
    state: ShadowInterpreter, chunk: ValueTag, span: SourceSpan
) -> list[Dependency]:
    """Record `chunk` as a separate step and return the dependency on it.

    This keeps the outputs of a hand-written model for different folds distinct.
    """
    lineage = get_tag_lineage(chunk).flatten_columns()
    if (
        lineage.predictions
        or not lineage.rank
        or not any(dependency.effect for dependency in lineage.dependencies)
    ):
        return []
    dependencies = frozenset(
        dependency
        for dependency in lineage.dependencies
        if not state.recorder.pending_operations[dependency.step].is_chunk
    )
    pending = PendingOperation(
        "piece",
        span,
        state.apply_path_condition(lineage.rows),
        dependencies,
        lineage.fields,
        is_chunk=True,
    )
    return [Dependency(state.recorder.record_step(pending), "encode")]


def propagate_mutation(before: ValueTag, after: ValueTag) -> None:
    """Make `before` and `after` share one abstract value, and update the arrays that it views."""
    if isinstance(before.value, DataValue) and isinstance(after.value, DataValue):
        before.value.state, view = after.value.state, before.value
        after.value = view
        while view.parent is not None:
            dependencies = [
                dependency
                for dependency in view.state.dependencies
                if dependency.effect != "filter"
            ]
            view = view.parent[0]
            view.state = view.state.add_dependencies(dependencies)


def _compute_assigned_axes(
    tag: ValueTag, key: Any, new: ValueTag | None, *, is_buffer: bool, owner: Any, span: SourceSpan
) -> list[TrackedAxis]:
    """Return the axes of `tag` after `new` is assigned at `key`.

    A buffer adopts the rows of `new`, and a data frame gains a layer from a new column.
    """
    axes = list(tag.axes)
    if new is None or not axes or not (new.axes or new.selected_row):
        return axes
    first = key[0] if isinstance(key, tuple) and key else key
    if get_table_kind(owner) != "numpy" or (isinstance(first, slice) and first == slice(None)):
        if new.axes and new.axes[0].size == axes[0].size and not get_tag_lineage(new).is_summary:
            if is_buffer:
                axes[0] = new.axes[0]
            elif get_tag_lineage(new).dependencies:
                axes[0] = axes[0].join_axis(new.axes[0])
        return axes
    if is_buffer:
        axes[0] = _compute_buffer_axis(axes[0], first, new, span)
    return axes


def _compute_buffer_axis(
    rows: TrackedAxis, key: Any, new: ValueTag, span: SourceSpan
) -> TrackedAxis:
    single = isinstance(key, (int, np.integer))
    indexes = (
        np.array([key % rows.size])
        if single
        else index_replay.resolve_key_positions(key, rows.size)
    )
    assigned = new.selected_row if single else new.axes[0] if new.axes else None
    if (
        indexes is None
        or assigned is None
        or assigned.size != len(indexes)
        or (single and assigned.sources == rows.sources)
    ):
        return rows
    source_axis = TrackedAxis(assigned.sources)
    if source_axis.size == rows.size and np.array_equal(assigned.ids, indexes):
        return (
            rows if rows.sources == source_axis.sources else source_axis
        )  # each row keeps its position
    order = np.arange(rows.size)
    order[indexes] = rows.size + np.arange(len(indexes))
    return (
        rows.build_unknown_subset(rows.size, span)
        if single
        else concatenate_axes([rows, assigned]).take_rows(order)
    )


def record_container_insertion(state: ShadowInterpreter, container: Any, value: Any) -> None:
    """Record the predictions and dependencies of `value` in the metadata of `container`.

    Predictions are stored on the list because booleans cannot be tagged.
    """
    if isinstance(container, list) and (tag := state.side_table.get_tag(value)) and not tag.axes:
        predictions, chunk_dependencies = (
            get_tag_lineage(tag).predictions,
            _record_chunk_step(state, tag, state.span),
        )
        if predictions or chunk_dependencies:
            metadata = state.side_table.ensure_metadata(container)
            metadata.predictions.update(predictions)
            metadata.dependencies.update(chunk_dependencies)
    elif isinstance(container, dict) and isinstance(value, float):
        lineage = get_tag_lineage(state.side_table.get_tag(value))
        if lineage.is_summary:  # a statistic for each name, by which names can be ranked
            state.side_table.ensure_metadata(container).dependencies.update(lineage.dependencies)


def add_control_dependencies(
    state: ShadowInterpreter, target: Any, dependencies: Dependencies, span: SourceSpan
) -> None:
    """Add the `dependencies` of a condition to the list, mask or frame columns `target`."""
    if isinstance(target, (list, set, dict)):
        state.side_table.ensure_metadata(target).dependencies.update(dependencies)
    elif (
        get_table_kind(target)
        and (tag := resolve_tag(state, target))
        and isinstance(tag.value, DataValue)
    ):
        lineage = tag.value.state
        if len(lineage.axes) == 1:
            tag.value.state = lineage.add_dependencies(dependencies)
        elif get_table_kind(target) == "pandas":
            tag.value.state = lineage.add_dependencies(
                apply_filter_effect(dependencies, span, lineage.axes[1])
            )
