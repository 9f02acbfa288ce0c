"""Transfer functions that select, drop or reorder rows and columns."""

from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.column_schema import initialize_schema
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.groupings import record_deduplication
from leakaudit.domain.indexing import drop_from_axis, index_axis, read_column
from leakaudit.domain.lineage import Lineage, apply_filter_effect
from leakaudit.domain.model_selection import get_ranked_searches, get_score_steps
from leakaudit.domain.numeric_columns import get_dtype_filter
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    SliceValue,
    is_true,
    make_inexact_list,
    make_tuple,
)
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.time_series import record_shuffle


@register_transfer("row-wise", "take")
def _transfer_take(call: LibraryCall) -> AbstractValue:
    state, table = call.state, call.get_lineage()
    key = call.get_argument("indices") or ConstantValue(5)
    if table.group_fields is not None and state.get_value_key(key) == 1:
        record_deduplication(state, table)
    if call.has_trait("head"):
        key = SliceValue(upper=key)
    elif call.has_trait("tail"):
        key = SliceValue(
            lower=state.make_number(
                -k if isinstance(k := state.get_value_key(key), int) else state.intern_key("-", k)
            )
        )
    axis = call.get_axis(table)
    return DataValue(
        index_axis(state, ensure_axis_count(state, table, axis + 1), axis, key, call.span)
    )


def _get_axis_keys(call: LibraryCall, table: Lineage) -> list[tuple[int, AbstractValue]]:
    """Return `(axis, key)` pairs from the `labels` and `axis`, or `index` and
    `columns`, arguments.
    """
    axis_keys = {0: call.get_argument("index"), 1: call.get_argument("columns")}
    axis_keys[call.get_axis(table)] = call.get_argument("labels") or axis_keys.get(
        call.get_axis(table)
    )
    return [(axis, key) for axis, key in axis_keys.items() if key is not None]


@register_transfer("row-wise", "select")
def _transfer_select(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    for axis, key in _get_axis_keys(call, table):
        table = index_axis(
            call.state, ensure_axis_count(call.state, table, axis + 1), axis, key, call.span
        )
    return DataValue(table)


@register_transfer("row-wise", "by-type")
def _transfer_select_dtypes(call: LibraryCall) -> AbstractValue:
    if isinstance(argument := call.get_argument("data"), DataValue):
        initialize_schema(call.state, argument)
    table, dtype_filter = (
        call.get_lineage(),
        get_dtype_filter(call.get_argument("include"), call.get_argument("exclude")),
    )
    if dtype_filter and table.schema and table.schema.dtype_filter in (None, dtype_filter):
        return call.make_result(
            table._replace(schema=replace(table.schema, dtype_filter=dtype_filter))
        )
    return call.make_result(table._replace(schema=None))


@register_transfer("row-wise", "drop")
def _transfer_drop(call: LibraryCall) -> AbstractValue:
    state, table, target = call.state, call.get_lineage(), call.get_argument("data")
    # Inside a conditional, the retained columns depend on the condition.
    control = (
        state.get_control_dependencies(target) if isinstance(target, DataValue) else frozenset()
    )
    for axis, key in _get_axis_keys(call, table):
        table = drop_from_axis(state, table, axis, key, call.span)
        table = table.add_dependencies(apply_filter_effect(control, call.span, table.axes[axis]))
    return call.make_result(table)


@register_transfer("row-wise", "difference")
def _transfer_difference(call: LibraryCall) -> AbstractValue:
    table, other = (
        ensure_axis_count(call.state, call.get_lineage(), 1),
        call.get_argument("other") or NONE,
    )
    return DataValue(
        (index_axis if call.has_trait("intersection") else drop_from_axis)(
            call.state, table, 0, other, call.span
        )
    )


@register_transfer("row-wise", "positions-of")
def transfer_nonzero(call: LibraryCall) -> AbstractValue:
    """Return the positions where the mask argument is true."""
    mask = ensure_axis_count(call.state, call.get_lineage(), 1).flatten_columns()
    selected = row_selectors.restrict_axis(mask, 0, row_selectors.get_mask_selector(mask))
    index = DataValue(
        selected._replace(
            axes=selected.axes[:1], selector=None, index_kind="positions", kind="array"
        )
    )
    return make_inexact_list(index) if call.has_trait("tuple") else index


@register_transfer("row-wise", "distinct")
def _transfer_unique(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    values = DataValue(
        table._replace(axes=table.axes[:1], selector=None, index_kind=table.index_kind or "labels")
    )
    extras = [
        name
        for name, value in call.keywords.items()
        if name.startswith("return_") and is_true(value)
    ]
    return (
        make_tuple(values, *(DataValue(table.clear_value_tags()) for _ in extras))
        if extras
        else values
    )


@register_transfer("row-wise", "sort")
def _transfer_sort(call: LibraryCall) -> AbstractValue:
    """Evaluate a sort, whose row order depends on the steps upstream of the sort keys."""
    state, table = call.state, call.get_lineage()
    if not table.axes and not get_score_steps(state, table):
        return call.make_result(table)
    table = ensure_axis_count(state, table, 1)
    if call.has_trait("positions"):
        return DataValue(table.flatten_columns()._replace(index_kind="positions", selector=None))
    by = [
        read_column(state, table, name) for name in get_column_names(call.get_argument("by")) or ()
    ]
    axis = min(call.get_axis(table), len(table.axes) - 1)
    rows = table.axes[axis]._replace(is_stacked=False)
    # This supersedes an earlier sort by score, unless the rows were sliced after it.
    if by:
        superseded = {
            k
            for k in table.dependencies
            if k.step in state.recorder.evaluations_by_score and k.rows == rows
        }
        table = table._replace(dependencies=table.dependencies - superseded)
        by = [sort_key._replace(dependencies=sort_key.dependencies - superseded) for sort_key in by]
    dependencies = merge_lineages(by).dependencies if by else table.flatten_columns().dependencies
    dependencies |= get_ranked_searches(state, dependencies)
    table = row_selectors.replace_axis(table, axis, rows).add_dependencies(
        apply_filter_effect(dependencies, call.span, rows)
    )
    table = mark_sorted(table)
    if call.has_trait("head"):
        table = index_axis(
            state,
            table,
            0,
            SliceValue(upper=call.get_argument("count") or ConstantValue(5)),
            call.span,
        )
    return call.make_result(table)


def mark_sorted(table: Lineage) -> Lineage:
    is_column = len(table.axes) == 1 and not (table.is_summary or table.index_kind or table.tag)
    return table._replace(tag="sorted") if is_column else table


@register_transfer("row-wise", "shuffle")
def _transfer_shuffle(call: LibraryCall) -> AbstractValue:
    def shuffle_value(value: AbstractValue) -> Lineage:
        table = ensure_axis_count(call.state, get_lineage(call.state, value), 1)
        return record_shuffle(call, table)

    first = call.get_argument("data") or NONE
    if isinstance(first, DatasetValue):
        return first
    if len(call.args) > 1 and not call.has_trait("in-place"):
        return make_tuple(*(DataValue(shuffle_value(value)) for value in call.args))
    return call.make_result(shuffle_value(first))
