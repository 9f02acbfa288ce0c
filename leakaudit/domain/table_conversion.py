"""Conversion of any abstract value to the lineage of a table."""

from collections.abc import Sequence
from operator import is_

from leakaudit.domain.concatenation import (
    concatenate_columns,
    make_composite_field,
    merge_lineages,
    union_rows,
)
from leakaudit.domain.groupings import record_repeated_identifier
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    EMPTY_LINEAGE,
    ColumnLineage,
    ColumnSchema,
    Dependencies,
    Lineage,
)
from leakaudit.domain.pooling import as_listed
from leakaudit.domain.recorder import WindowExtent
from leakaudit.domain.row_selectors import widen_over_iterations
from leakaudit.domain.series_marks import record_window_marker
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    LazySequence,
    RowIndexer,
    SequenceValue,
    UnionValue,
    get_alternatives,
    get_string,
)
from leakaudit.records import PartitionKind, Rows

_MAX_DEPTH = 4
"""The nesting limit for container lineage, which is needed because containers may be cyclic."""


def get_lineage(state: InterpreterState, value: AbstractValue | None, depth: int = 0) -> Lineage:
    if isinstance(value, DataValue):
        return value.state
    if isinstance(value, ConstantValue) or depth > _MAX_DEPTH:
        return EMPTY_LINEAGE
    if isinstance(value, (SequenceValue, DictValue)):
        return _get_container_lineage(state, value, depth)
    if isinstance(value, UnionValue):
        return merge_lineages([get_lineage(state, option, depth + 1) for option in value.options])
    if isinstance(value, LazySequence):
        with state.enter_loop() as iteration_key:
            element = get_lineage(state, value.element(iteration_key), depth + 1)
        return _stack_elements(state, [element], value)
    if isinstance(value, DatasetValue):
        return get_lineage(state, get_dataset_tables(value)[0], depth + 1)
    return value.table.state if isinstance(value, RowIndexer) else EMPTY_LINEAGE


def get_dataset_tables(dataset: DatasetValue) -> list[AbstractValue]:
    tables = dataset.tables
    if isinstance(tables, DictValue) and tables.state.pairs:
        return [value for _, value in tables.state.pairs.values()]
    return list(tables.state.values or [tables]) if isinstance(tables, SequenceValue) else [tables]


def get_dependencies(state: InterpreterState, value: AbstractValue | None) -> Dependencies:
    return get_lineage(state, value).flatten_columns().dependencies


def get_column_names(value: AbstractValue | None) -> list[str] | None:
    """Return the column names in the elements and alternatives of `value`; None if any
    is unknown.
    """
    if value is None:
        return None
    items = value.state.values if isinstance(value, SequenceValue) else (value,)
    names = [get_concrete_string(option) for item in items for option in get_alternatives(item)]
    return None if None in names or not names else [str(name) for name in names]


def drop_columns_by_key(table: Lineage, key: AbstractValue | None) -> Lineage:
    names = get_column_names(key)
    return table.drop_columns(names) if names else table._replace(schema=None)


def _get_container_lineage(
    state: InterpreterState, container: SequenceValue | DictValue, depth: int
) -> Lineage:
    """Return the lineage of `container`, cached because result lists are read often and rarely
    change.
    """
    if isinstance(container, SequenceValue):
        items = [
            get_lineage(state, element, depth + 1)
            for element in container.state.values
            if type(element) is not ConstantValue
        ]
    else:
        items = [
            get_lineage(state, element, depth + 1)
            for pair in container.state.pairs.values()
            for element in pair
        ]
    inputs = (
        container.state,
        state.loops[-1] if state.loops else None,
        state.pooled_lists.get(container),
        *items,
    )
    cached_inputs, table = state.container_cache.get((container, depth > 0), ((), EMPTY_LINEAGE))
    if len(cached_inputs) != len(inputs) or not all(map(is_, cached_inputs, inputs, strict=True)):
        table = (
            _compute_sequence_lineage(state, container, items, depth)
            if isinstance(container, SequenceValue)
            else _compute_dict_lineage(state, container, items)
        )
        state.container_cache[container, depth > 0] = inputs, table
    return table


def _compute_sequence_lineage(
    state: InterpreterState, sequence: SequenceValue, items: Sequence[Lineage], depth: int
) -> Lineage:
    element_rows = {item.element_rows for item in items if item.element_rows}
    if sequence.state.is_exact and len(items) + depth > 1 and len(element_rows) == 1:
        # Several values of one row, such as `(gene, p)`, are that row and not a list of rows.
        row = merge_lineages([item.flatten_columns() for item in items])
        return (
            row._replace(fields=make_composite_field(state, row.fields))
            .clear_value_tags()
            .add_dependencies(sequence.state.dependencies)
        )
    return as_listed(
        state,
        sequence,
        _stack_elements(state, items, sequence).add_dependencies(sequence.state.dependencies),
    )


def _stack_elements(
    state: InterpreterState, items: Sequence[Lineage], container: AbstractValue
) -> Lineage:
    item, key = merge_lineages(items), state.intern_key("list", container)
    state.recorder.synthetic_sources.add((key, 0))
    first, element_rows, inner_axes = Rows.from_source((key, 0)), item.element_rows, item.axes[:2]
    min_serial = (
        container.serial
        if isinstance(container, SequenceValue) and not container.state.is_exact
        else None
    )
    if element_rows and (
        min_serial is None
        or not state.recorder.get_iteration_partitions(element_rows)
        or _varies_in_later_loop(state, element_rows, min_serial)
    ):
        first, element_rows = widen_over_iterations(state, element_rows, item, min_serial), None
    elif (
        item.cell_rows
        and not inner_axes
        and _varies_in_later_loop(state, item.cell_rows, min_serial)
    ):  # the cells of one row or column
        first = widen_over_iterations(state, item.cell_rows, item, min_serial)
    elif inner_axes and _varies_in_later_loop(
        state, inner_axes[0], min_serial
    ):  # a moving window of rows, or a group
        variant = state.recorder.get_iteration_partitions(inner_axes[0])
        sides = {
            partition.side for partition in variant if partition.kind is PartitionKind.POSITION
        }
        is_one_row = any(state.intern_key("+", side, 1) in sides for side in sides)
        first, inner_axes = (
            _get_window_end_rows(state, inner_axes[0], item, min_serial),
            (state.create_axis(), *inner_axes[1:]),
        )
        if sides and not (item.is_summary or item.predictions or is_one_row):
            item = item.add_dependencies(_get_window_marker(state, first, key))
    if item.predictions and min_serial is not None:
        widened = (
            p._replace(rows=widen_over_iterations(state, p.rows, item, min_serial))
            for p in item.predictions
        )
        item = item._replace(predictions=frozenset(widened))
    # Otherwise the list is rebuilt per row, like a row's tokens, and is an element of that row.
    is_empty = isinstance(container, SequenceValue) and not container.state.values
    fields = make_composite_field(state, item.fields) if len(items) > 1 else item.fields
    return item._replace(
        axes=(first, *inner_axes),
        kind="array",
        key=key,
        element_rows=element_rows,
        cell_rows=None,
        fields=fields or frozenset([("all", key)]),
        selector=None,
        counted_rows=None,
        schema=item.schema if item.index_kind == "labels" else None,
        buffer_depth=len(state.loops) + 1 if is_empty else 0,
        tag="" if items or is_empty else "constants",
    )


def _get_window_marker(state: InterpreterState, rows: Rows, key: str) -> Dependencies:
    if key not in state.window_markers:
        state.window_markers[key] = record_window_marker(
            state, "windows", rows, WindowExtent(0), state.span
        )
    return state.window_markers[key]


def _get_window_end_rows(
    state: InterpreterState, rows: Rows, item: Lineage, min_serial: int | None
) -> Rows:
    """Return the last row of each window, so the result starts at an offset from the start of
    `rows`.
    """
    rows = widen_over_iterations(state, rows, item, min_serial)
    starts = {
        partition
        for partition in rows.get_partitions()
        if partition.kind is PartitionKind.POSITION
        and partition.negated
        and isinstance(partition.side, int)
    }
    return rows.remove_partitions(starts).add_partitions(
        *(p._replace(side=state.intern_key("past", p.side)) for p in starts)
    )


def _varies_in_later_loop(state: InterpreterState, rows: Rows, serial: int | None) -> bool:
    return serial is not None and any(
        state.loop_variant_keys[partition.side] > serial
        for partition in state.recorder.get_iteration_partitions(rows)
    )


def _compute_dict_lineage(
    state: InterpreterState, mapping: DictValue, items: Sequence[Lineage]
) -> Lineage:
    """Return the lineage of `mapping`. `items` alternates the lineages of its keys and values."""
    pairs, keys, values = mapping.state.pairs.values(), items[::2], items[1::2]
    get_key_name = (
        get_string if any(get_concrete_string(key) for key, _ in pairs) else get_concrete_string
    )
    named = [(get_key_name(key), value) for (key, _), value in zip(pairs, values, strict=True)]
    table = concatenate_columns(state, values)
    if element_rows := [
        key.element_rows for key in keys if key.element_rows
    ]:  # one entry for each gene, or each sample
        entries = widen_over_iterations(state, union_rows(element_rows), table)
        table = table._replace(axes=(*table.axes[:1], entries), element_rows=None)
    elif all(name for name, _ in named):
        columns = {
            str(name): make_column_lineage(column_value, str(name), None)
            for name, column_value in named
        }
        schema = ColumnSchema(list(columns), assigned_columns=columns)
        table = table._replace(
            dependencies=frozenset(), predictions=frozenset(), columns=columns, schema=schema
        )
        for name, column_value in named:
            record_repeated_identifier(state, str(name), column_value, table.rows, state.span)
    kind = "frame" if table.axes else table.kind
    dependencies = mapping.state.dependencies.union(*(key.dependencies for key in keys))
    return table._replace(kind=kind, key=state.intern_key("dict", mapping)).add_dependencies(
        dependencies
    )


def make_column_lineage(value: Lineage, name: str, table: Lineage | None) -> ColumnLineage:
    value = value.flatten_columns()
    existing = table.columns.get(name) if table else None
    return ColumnLineage(
        value.dependencies - table.dependencies if table else value.dependencies,
        value.fields,
        value.predictions,
        value.selector,
        is_new=existing.is_new if existing else name not in value.fields,
    )


def ensure_axis_count(state: InterpreterState, table: Lineage, axis_count: int) -> Lineage:
    """Return `table` with new axes appended until it has at least `axis_count` axes."""
    if len(table.axes) >= axis_count:
        return table
    anchor = (
        table.axes[-1].blocks[0].source
        if table.axes and table.axes[-1].blocks
        else state.create_unique_key()
    )
    missing = (
        Rows.from_source((state.intern_key("axis", n, anchor), 1))
        for n in range(len(table.axes), axis_count)
    )
    return table._replace(axes=(*table.axes, *missing))
