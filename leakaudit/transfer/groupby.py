"""Transfer functions that iterate over, or apply a function to, groups, rows or columns."""

from collections.abc import Hashable, Sequence

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import make_group_axis
from leakaudit.domain.column_schema import record_column_reads
from leakaudit.domain.groupings import record_identifier_grouping
from leakaudit.domain.indexing import index_axis, index_table, read_column
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Fields, Lineage, apply_effect, get_field_names
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    LazySequence,
    get_elements,
    is_table,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import PartitionKind
from leakaudit.transfer.library_call import LibraryCall, register_transfer


def get_axis_element(
    state: InterpreterState, table: Lineage, axis: int, iteration_key: Hashable, span: SourceSpan
) -> Lineage:
    """Return the row or column of `table` for the loop iteration `iteration_key`."""
    vector = index_axis(state, table, axis, state.make_number(iteration_key), span)
    return vector._replace(key=state.intern_key("item", table.key, axis, iteration_key))


def apply_along_axis(
    state: InterpreterState,
    table: Lineage,
    function: AbstractValue,
    axis: int | None,
    span: SourceSpan,
    args: Sequence[AbstractValue] = (),
    keywords: KeywordArguments | None = None,
) -> Lineage:
    """Call `function` on each vector along `axis` of `table`, or on each cell if `axis` is None."""
    if not table.axes:
        return get_lineage(
            state, state.call_value(function, [DataValue(table), *args], keywords or {}, span)
        )
    is_cellwise = axis is None or len(table.axes) == 1
    iterated_axis = 0 if is_cellwise or axis else 1
    is_by_row = iterated_axis == 0 and not is_cellwise
    with state.enter_loop() as iteration_key:
        vector = get_axis_element(state, table, iterated_axis, iteration_key, span)._replace(
            fields=table.fields
        )
        if is_cellwise:
            vector = vector._replace(axes=(), kind="scalar")
        outer, state.tested_fields = state.tested_fields, frozenset()
        result = get_lineage(
            state, state.call_value(function, [DataValue(vector), *args], keywords or {}, span)
        )
        tested, state.tested_fields = state.tested_fields, outer
    if is_by_row:
        # A conditional that returns constants depends on the columns that it tests.
        if not result.axes:
            result = result._replace(fields=result.fields | tested)
        record_column_reads(state, table, get_field_names(result.fields))
    preserves_shape = bool(result.axes) and not is_cellwise
    base = table if preserves_shape or is_cellwise else table.retain_columns(())
    if is_by_row:  # the function may return any columns
        base = base._replace(schema=None)
    computed = base._replace(
        axes=table.axes if preserves_shape or is_cellwise else (table.axes[iterated_axis],),
        fields=result.fields or table.fields,
        dependencies=result.flatten_columns().dependencies | table.dependencies,
        predictions=result.predictions | table.predictions,
        is_summary=table.is_summary
        or (result.is_summary and not preserves_shape and not is_cellwise),
    ).clear_value_tags()
    return computed._replace(selector=result.selector) if len(table.axes) == 1 else computed


@register_transfer("row-wise", "apply")
def _transfer_apply(call: LibraryCall) -> AbstractValue:
    state, table, function = call.state, call.get_lineage(), call.get_argument("function") or NONE
    if table.group_fields is not None:
        return DataValue(_apply_by_group(call, table, function))
    if name := get_concrete_string(function):
        return state.call_method(DataValue(table), name, [], call.keywords, call.span)
    if call.has_trait("whole"):
        return state.call_value(
            function, [DataValue(table), *call.args[2:]], call.keywords, call.span
        )
    args = get_elements(call.get_argument("args"))
    keywords = {k: v for k, v in call.keywords.items() if k not in ("axis", "args", "func", "arr")}
    axis = None if call.has_trait("cells") else call.get_axis(table)
    return call.make_result(
        apply_along_axis(state, table, function, axis, call.span, args, keywords)
    )


def _apply_by_group(call: LibraryCall, table: Lineage, function: AbstractValue) -> Lineage:
    """Apply `function` per group of `table`, recording its statistics as learned within
    each group.
    """
    state = call.state
    if name := get_concrete_string(function):
        result = get_lineage(state, state.call_method(DataValue(table), name, [], {}, call.span))
    else:
        first = state.recorder.next_step
        group = DataValue(table._replace(group_fields=None))
        state.groupby_depth += 1
        result = get_lineage(
            state, state.call_value(function, [group, *call.args[2:]], {}, call.span)
        )
        state.groupby_depth -= 1
        state.recorder.group_steps_since(first, table.group_fields or frozenset())
    if call.has_trait("broadcasts") or _preserves_group_rows(result, table):
        if call.has_trait("broadcasts") and _is_single_column(state, table.group_fields):
            record_identifier_grouping(state, table.group_fields, table.rows, "within", call.span)
        dependencies = apply_effect(result.dependencies, "encode", call.span, table.rows)
        shaped = result if result.axes and not result.is_summary else table
        fields = (
            frozenset([("by group", state.create_unique_key())])
            if result.is_summary
            else shaped.fields
        )
        return shaped._replace(
            dependencies=dependencies | table.dependencies, fields=fields, group_fields=None
        ).clear_value_tags()
    axes = (make_group_axis(table.rows, table.group_fields or frozenset()), *table.axes[1:])
    return result._replace(
        axes=axes, element_rows=None, kind="frame", is_summary=True, group_fields=None
    )


def _is_single_column(state: InterpreterState, fields: Fields | None) -> bool:
    """Return whether `fields` denotes one column. A copied column has both its names as fields."""
    return (
        len((fields or frozenset()) - state.recorder.derived_columns) == 1 or len(fields or ()) == 1
    )


def _preserves_group_rows(result: Lineage, group: Lineage) -> bool:
    """Return whether `result` has the rows of `group`, rather than one record per group.

    Statistics combined with `group["y"].iloc[0]` form one record.
    """
    added = result.rows.get_partitions() - group.rows.get_partitions()
    is_one_row = len(result.axes) == 1 and any(
        partition.kind is PartitionKind.POSITION for partition in added
    )
    return not (result.is_summary or is_one_row) and any(map(group.rows.shares_source, result.axes))


def resolve_key_fields(
    state: InterpreterState, table: Lineage, key: AbstractValue | None, span: SourceSpan
) -> Fields:
    """Return the fields of the columns that `key` names, or of `key` itself if it is a vector."""
    if key is None:
        return frozenset()
    if names := get_column_names(key):
        return frozenset().union(*(read_column(state, table, name).fields for name in names))
    key_lineage = get_lineage(state, key)
    if is_table(key) and key_lineage.kind != "unknown" and not key_lineage.index_kind:
        return key_lineage.fields
    items = get_elements(key)
    frame = ensure_axis_count(state, table, 2)._replace(kind="frame")
    return frozenset().union(
        *(index_table(state, frame, item, span, rows_first=False).fields for item in items)
    )


@register_transfer("row-wise", "group")
def _transfer_groupby(call: LibraryCall) -> AbstractValue:
    table = ensure_axis_count(call.state, call.get_lineage(), 1)
    if call.get_axis(table) != 0:
        return DataValue(table)
    by = resolve_key_fields(call.state, table, call.get_argument("by"), call.span)
    if len(by) == 1:
        record_identifier_grouping(call.state, by, table.rows, "summarised", call.span)
    return call.make_result(table._replace(group_fields=by))


def get_group_item(
    state: InterpreterState, table: Lineage, iteration_key: Hashable
) -> AbstractValue:
    """Return the `(key, rows)` pair of one group of the grouped `table`."""
    selector = row_selectors.make_condition_selector(
        "equals", table.group_fields or frozenset(), side=iteration_key
    )
    rows = row_selectors.restrict_axis(table._replace(group_fields=None), 0, selector)
    return make_tuple(
        state.make_number(iteration_key),
        DataValue(rows._replace(key=state.intern_key("group", table.key, iteration_key))),
    )


@register_transfer("row-wise", "one-group")
def _transfer_get_group(call: LibraryCall) -> AbstractValue:
    return call.state.get_item(
        get_group_item(
            call.state,
            ensure_axis_count(call.state, call.get_lineage(), 1),
            call.state.get_value_key(call.get_argument("name")),
        ),
        ConstantValue(1),
        call.span,
    )


@register_transfer("row-wise", "rows")
def _transfer_row_iterator(call: LibraryCall) -> AbstractValue:
    state, table = call.state, ensure_axis_count(call.state, call.get_lineage(), 1)
    axis = 0 if call.entry.axis == 0 else min(len(table.axes), 2) - 1

    def get_element(iteration_key: Hashable) -> AbstractValue:
        vector = get_axis_element(state, table, axis, iteration_key, call.span)
        name = Lineage(
            key=iteration_key,
            element_rows=vector.element_rows,
            index_kind="labels",
            dependencies=frozenset(k for k in table.dependencies if k.effect == "filter"),
        )
        return (
            make_tuple(DataValue(name), DataValue(vector))
            if call.has_trait("labelled")
            else DataValue(vector)
        )

    return LazySequence(get_element)
