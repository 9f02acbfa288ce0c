"""Assignment into tables, with propagation from a view to its parent."""

from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.column_schema import add_schema_columns, initialize_schema
from leakaudit.domain.concatenation import union_rows
from leakaudit.domain.groupings import record_repeated_identifier
from leakaudit.domain.index_keys import compute_key_selector, split_key_by_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.known_literals import record_column_names
from leakaudit.domain.lineage import (
    EMPTY_LINEAGE,
    ColumnLineage,
    Dependencies,
    Lineage,
    apply_effect,
    apply_filter_effect,
    get_field_names,
)
from leakaudit.domain.numeric_columns import record_column_dtype
from leakaudit.domain.pooling import as_filled
from leakaudit.domain.recorder import WindowExtent
from leakaudit.domain.series_marks import make_shifted_fields, record_window_marker
from leakaudit.domain.table_conversion import get_column_names, get_lineage, make_column_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    LibraryReference,
    SliceValue,
    UnionValue,
    get_elements,
    is_none,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows


def replace_contents(
    state: InterpreterState, target: DataValue, contents: Lineage, span: SourceSpan
) -> None:
    """Mutate `target` and its parents, as `df["age"].fillna(0, inplace=True)` mutates `df`."""
    state.heap.set_state(target, contents)
    if target.parent is not None:
        parent, key = target.parent
        if key is None:
            shared = parent.state._replace(columns={**parent.state.columns, **contents.columns})
            replace_contents(
                state,
                parent,
                shared.add_dependencies(
                    [
                        dependency
                        for dependency in contents.dependencies
                        if dependency.effect != "filter" or parent.state.kind != "array"
                    ]
                ),
                span,
            )
        else:
            store_item(state, parent, key, DataValue(contents), span, rows_first=False)


def store_item(
    state: InterpreterState,
    target: DataValue,
    key: AbstractValue,
    value: AbstractValue,
    span: SourceSpan,
    *,
    rows_first: bool,
) -> None:
    """Interpret the assignment `target[key] = value`."""
    if get_column_names(key):
        initialize_schema(state, target)
    contents = compute_assigned_lineage(
        state, target.state, key, value, span, rows_first=rows_first
    )
    if target.parent and isinstance(value, DataValue) and value.parent == (target.parent[0], None):
        names = get_column_names(key) or ()  # as in `adata.layers["counts"] = adata.X`
        columns = {n: c._replace(is_alias=True) for n, c in contents.columns.items() if n in names}
        contents = contents._replace(columns={**contents.columns, **columns})
    is_flag = (
        isinstance(value, ConstantValue) and len(contents.axes) == 1
    )  # as in `keep[gene] = True`
    if is_flag or (target.state.buffer_depth and get_lineage(state, value).element_rows):
        contents = contents.add_dependencies(state.get_control_dependencies(target))
    if is_flag and isinstance(value, ConstantValue) and isinstance(value.value, bool):
        # The positions at which a mask is set determine what it selects.
        positions = get_lineage(state, key)
        contents = contents.add_dependencies(positions.dependencies if positions.is_summary else ())
    if (
        state.visits
        and len(contents.axes) > 1
        and _is_counter_indexed_row(state, target.state, key)
    ):
        contents = as_filled(state, contents, target.serial, span)
    replace_contents(state, target, contents, span)


def _is_counter_indexed_row(state: InterpreterState, buffer: Lineage, key: AbstractValue) -> bool:
    """Return whether `key` indexes a row of `buffer` by a counter, as in `X[count, :] = …`."""
    row, *rest = get_elements(key) or [key]
    is_counter = (
        isinstance(row, DataValue)
        and row.state.is_data_independent
        and bool(row.state.buffer_depth)
    )
    return buffer.kind == "array" and is_counter and all(map(_is_full_slice, rest))


def compute_assigned_lineage(
    state: InterpreterState,
    table: Lineage,
    key: AbstractValue,
    value: AbstractValue,
    span: SourceSpan,
    *,
    rows_first: bool,
) -> Lineage:
    keys = dict(split_key_by_axis(state, table, key, rows_first=rows_first))
    if table.kind != "array" and not rows_first and get_column_names(key):
        keys = {1: key}
    assigned, is_partial = get_lineage(state, value), _is_row_subset(keys)
    if (
        is_partial
        and len(keys) == 1 < len(table.axes)
        and _is_nan_row_assignment(state, keys[0], value)
    ):
        return table._replace(
            unmasked_selector=row_selectors.negate_selector(
                compute_key_selector(state, keys[0], table.rows)
            )
        )
    if (
        value == ConstantValue(0)
        and not is_partial
        and len(table.axes) > 1
        and table.kind == "array"
    ):
        # zeroing columns is equivalent to dropping them
        selected = get_lineage(state, keys.get(1)).dependencies
        table = table.add_dependencies(apply_filter_effect(selected, span, table.axes[1]))
    table = _merge_assigned_rows(state, table, keys, value)
    assigned = assigned._replace(
        dependencies=_compute_stored_dependencies(state, table, keys, assigned, span)
    )
    if (
        1 in keys
        and table.kind == "frame"
        and get_lineage(state, keys.get(0)).key not in state.offsets
    ):
        assigned = _mark_lagged_value(state, table, assigned, value, span)
    names = get_column_names(keys.get(1))
    if names is None:
        assigned = assigned.flatten_columns()
        filled = table._replace(
            predictions=table.predictions | assigned.predictions, buffer_depth=0
        )
        # A new schema object invalidates earlier positional reads.
        if table.schema and isinstance(keys.get(1), ConstantValue):
            filled = filled._replace(schema=replace(table.schema))
        return filled.add_dependencies(assigned.dependencies)
    assigned = assigned._replace(
        dependencies=frozenset(
            dependency for dependency in assigned.dependencies if dependency.effect != "resample"
        )
    )
    is_same_columns = (
        len(assigned.axes) > 1 and len(names) > 1 and assigned.columns.keys() <= {*names}
    )
    new_columns = {}
    for name in names:
        column_value = (
            assigned.retain_columns([name])
            if is_same_columns or name in assigned.columns
            else assigned
        )
        column = _build_assigned_column(state, table, name, column_value, span)
        if len(names) > 1:
            column = column._replace(fields=frozenset(), is_new=False)
        new_columns[name] = column = _merge_overwritten_column(
            state, table.columns.get(name), column, name, keys, value
        )
        if column.is_new and column.fields:
            state.recorder.derived_columns.add(name)
    record_column_names(state.recorder, table, new_columns)
    schema = add_schema_columns(table.schema, new_columns)
    return table._replace(columns={**table.columns, **new_columns}, buffer_depth=0, schema=schema)


def _is_row_subset(keys: dict[int, AbstractValue]) -> bool:
    return 0 in keys and not _is_full_slice(keys[0])


def _merge_assigned_rows(
    state: InterpreterState, table: Lineage, keys: dict[int, AbstractValue], value: AbstractValue
) -> Lineage:
    assigned = get_lineage(state, value)
    if table.buffer_depth or not table.axes:
        return _infer_buffer_axes(state, table, keys, value)
    if (
        not _is_row_subset(keys)
        and assigned.axes
        and not (assigned.is_summary or assigned.buffer_depth or assigned.is_random)
    ):
        return row_selectors.replace_axis(
            table, 0, row_selectors.align_rows(table.rows, assigned.rows)
        )
    has_same_source = (
        table.kind == "array" and assigned.axes and table.rows.shares_source(assigned.rows)
    )
    if has_same_source and not table.rows.is_superset(assigned.rows):
        # the buffer gains rows
        return row_selectors.replace_axis(table, 0, union_rows([table.rows, assigned.rows]))
    return table


def _compute_stored_dependencies(
    state: InterpreterState,
    table: Lineage,
    keys: dict[int, AbstractValue],
    assigned: Lineage,
    span: SourceSpan,
) -> Dependencies:
    # `for c in selected: df[c] = f(df[c])` reads the selected columns, but drops no others.
    key_steps = {
        dependency.step
        for item in keys.values()
        for dependency in get_lineage(state, item).dependencies
    }
    dependencies = frozenset(
        dependency
        for dependency in assigned.dependencies
        if dependency.effect != "filter" or dependency.step not in key_steps
    )
    is_partial = _is_row_subset(keys)
    if is_partial and not get_lineage(state, keys[0]).is_summary and not table.buffer_depth:
        dependencies |= {
            dependency
            for dependency in get_lineage(state, keys[0]).dependencies
            if dependency.effect == "encode"
        }  # as in clipping
    if table.is_summary or table.buffer_depth:
        return dependencies
    return apply_effect(dependencies, "impute" if is_partial else "encode", span, table.rows)


def _build_assigned_column(
    state: InterpreterState, table: Lineage, name: str, assigned: Lineage, span: SourceSpan
) -> ColumnLineage:
    record_repeated_identifier(state, name, assigned, table.rows, span)
    record_column_dtype(state, name, assigned)
    column = make_column_lineage(assigned, name, table)._replace(span=span)
    if table.is_summary or not assigned.is_summary:
        return column
    is_per_row = len(assigned.axes) == 1 and assigned.rows == table.rows
    source_fields = state.recorder.expand_fields(assigned.fields) if is_per_row else frozenset()
    return column._replace(fields=get_field_names(source_fields))


def _merge_overwritten_column(
    state: InterpreterState,
    existing: ColumnLineage | None,
    assigned: ColumnLineage,
    name: str,
    keys: dict[int, AbstractValue],
    value: AbstractValue,
) -> ColumnLineage:
    """Return the lineage of the column `existing` after a possibly partial overwrite by
    `assigned`.
    """
    is_partial = _is_row_subset(keys)
    # A flag that is set for a subset of rows derives from the fields of the row mask.
    flagged = (
        get_lineage(state, keys[0])
        if is_partial and isinstance(value, ConstantValue)
        else EMPTY_LINEAGE
    )
    if _is_second_flag_value(state, name, flagged, value):
        dependencies = (
            assigned.dependencies | existing.dependencies if existing else assigned.dependencies
        )
        return assigned._replace(
            fields=flagged.fields, dependencies=dependencies, selector=None, is_new=True
        )
    if existing and (is_partial or isinstance(keys[1], UnionValue)):
        is_flag = existing.is_new and flagged.selector
        return existing._replace(
            fields=existing.fields or (flagged.fields if is_flag else frozenset()),
            span=existing.span if existing.fields else assigned.span,
            dependencies=existing.dependencies | assigned.dependencies,
            predictions=existing.predictions | assigned.predictions,
            selector=None,
        )
    return (
        assigned._replace(fields=frozenset(), selector=None, is_new=False)
        if is_partial
        else assigned
    )


def _is_second_flag_value(
    state: InterpreterState, name: str, flagged: Lineage, value: AbstractValue
) -> bool:
    """Return whether `name` was already assigned a different constant under a mask on the same
    fields.

    Such assignments derive a new column, rather than correct an existing one.
    """
    if not flagged.selector or name in flagged.fields:
        return False
    return state.flag_constants.setdefault((name, flagged.fields), value) != value


def _mark_lagged_value(
    state: InterpreterState,
    table: Lineage,
    assigned: Lineage,
    value: AbstractValue,
    span: SourceSpan,
) -> Lineage:
    """Return `assigned`, marked as a shift if `value` is read as `column[i - 1]` from `table`."""
    for cell in (item.state for item in get_elements(value) if isinstance(item, DataValue)):
        if (
            cell.tag in ("earlier", "later")
            and cell.element_rows
            and cell.element_rows.shares_source(table.rows)
        ):
            extent = WindowExtent(int(cell.tag == "later"))
            assigned = assigned._replace(
                fields=make_shifted_fields(state, assigned.fields, cell.tag)
            )
            return assigned.add_dependencies(
                record_window_marker(state, "indexing", table.rows, extent, span)
            )
    return assigned


def _is_nan_row_assignment(
    state: InterpreterState, key: AbstractValue, value: AbstractValue
) -> bool:
    is_nan = isinstance(value, LibraryReference) and value.path.lower().endswith(".nan")
    return is_nan and len(get_lineage(state, key).axes) < 2


def _is_full_slice(key: AbstractValue) -> bool:
    return isinstance(key, SliceValue) and is_none(key.lower) and is_none(key.upper)


def _infer_buffer_axes(
    state: InterpreterState, buffer: Lineage, keys: dict[int, AbstractValue], value: AbstractValue
) -> Lineage:
    """Return the empty `buffer` with its axes inferred from the assigned `value`."""
    assigned = get_lineage(state, value)
    if isinstance(value, ConstantValue) and 0 in keys and value.value in (0, 1) and buffer.axes:
        selected = compute_key_selector(state, keys[0], buffer.rows)
        return buffer._replace(
            selector=selected if value.value else row_selectors.negate_selector(selected)
        )
    is_buffer_cell = assigned.element_rows and assigned.element_rows.shares_source(
        Rows.from_source((buffer.key, 1))
    )  # as after `+= 1`
    if (
        assigned.is_data_independent
        or assigned.buffer_depth
        or (is_buffer_cell and not (assigned.axes or assigned.dependencies))
    ):
        return buffer
    value_axes = list(assigned.axes)
    axes: list[Rows] = []
    for axis in range(max(keys, default=0) + 1):
        key = keys.get(axis, SliceValue())
        is_single = not isinstance(key, SliceValue) and not get_lineage(state, key).axes
        if value_axes and not is_single:
            axes.append(value_axes.pop(0))
        elif element_rows := assigned.element_rows or get_lineage(state, key).element_rows:
            axes.append(element_rows)
        elif axis == 0 and len(buffer.axes) == 1 and value_axes:
            axes.append(value_axes.pop(0))
        else:
            axes.append(buffer.axes[axis] if axis < len(buffer.axes) else state.create_axis())
    outer = state.loops[: max(buffer.buffer_depth - 1, 0)]  # the loops that reallocate the buffer
    min_serial = outer[-1].serial if outer else -1
    shape = tuple(
        row_selectors.widen_over_iterations(state, rows, assigned, min_serial)
        for rows in (*axes, *value_axes)[:3]
    )
    return buffer._replace(
        axes=shape, fields=assigned.fields or buffer.fields, is_summary=assigned.is_summary
    )
