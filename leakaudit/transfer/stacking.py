"""Transfer functions that concatenate or stack tables."""

from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import concatenate_columns, concatenate_rows, merge_lineages
from leakaudit.domain.lineage import Lineage, apply_filter_effect
from leakaudit.domain.pooling import as_stacked, marked
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    InstanceValue,
    SequenceState,
    SequenceValue,
    get_elements,
    make_tuple,
)
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.splits import convert_to_dataset, map_tables, select_value_rows


def _get_concat_operands(call: LibraryCall) -> list[AbstractValue]:
    """Return the tables to concatenate, passed either as one list or as separate arguments."""
    argument = call.get_argument("data") or NONE
    if call.has_trait("variadic"):
        other = call.get_argument("other") or NONE
        return [*_unpack_container(argument), *_unpack_container(other)]
    if isinstance(argument, (SequenceValue, DictValue)):
        return _unpack_container(argument)
    inner = get_lineage(call.state, argument)  # an array of arrays
    return [DataValue(inner._replace(axes=inner.axes[-2:]))]


def _unpack_container(value: AbstractValue) -> list[AbstractValue]:
    if isinstance(value, DictValue):
        return [operand for _, operand in value.state.pairs.values()]
    if isinstance(value, SequenceValue) and any(
        not isinstance(v, ConstantValue) for v in value.state.values
    ):
        return list(value.state.values)
    return [value]


@register_transfer("row-wise", "concat")
def _transfer_concat(call: LibraryCall) -> AbstractValue:
    state, operands, argument = call.state, _get_concat_operands(call), call.get_argument("data")
    if operands and all(isinstance(operand, DatasetValue) for operand in operands):
        return _concatenate_datasets(call, operands)
    tables = [get_lineage(state, operand) for operand in operands]
    if (
        isinstance(argument, SequenceValue)
        and argument.is_summary
        and call.get_axis(Lineage()) == 0
    ):
        tables = [merge_lineages(tables)] if tables else tables
    keys = (
        [key for key, _ in argument.state.pairs.values()]
        if isinstance(argument, DictValue)
        else get_elements(call.get_argument("keys"))
    )
    if len(keys) == len(tables) and call.get_axis(Lineage()) == 0:
        labels = (
            row_selectors.make_condition_selector(
                "labelled", frozenset(), side=state.get_value_key(key)
            )
            for key in keys
        )
        tables = [
            row_selectors.restrict_axis(ensure_axis_count(state, p, 1), 0, selector)
            for p, selector in zip(tables, labels, strict=True)
        ]
    widest = max(tables, key=lambda candidate: len(candidate.axes), default=Lineage())
    control_dependencies = (
        argument.state.dependencies if isinstance(argument, SequenceValue) else frozenset()
    )
    is_flat = len(widest.axes) < 2 and not (call.has_trait("frame") or call.has_trait("rows"))
    if is_flat and widest.element_rows and widest.axes:  # segments of one sample's vector
        return call.make_result(merge_lineages(tables).clear_value_tags())
    if not is_flat and (
        call.get_axis(widest) != 0 or get_concrete_string(call.get_argument("how")) == "horizontal"
    ):
        table = ensure_axis_count(state, concatenate_columns(state, tables, call.span), 2)
        return call.make_result(
            table.add_dependencies(
                apply_filter_effect(control_dependencies, call.span, table.axes[1])
            )
        )
    result = concatenate_rows(state, tables, call.entry.name, call.span).add_dependencies(
        control_dependencies
    )
    result = _mark_pooled_rows(call, result, widest, operands)
    if result.kind == "unknown" and call.entry.library == "numpy":
        result = result._replace(kind="array")
    if (
        call.is_method and isinstance(argument, DataValue) and argument.state.index_kind
    ):  # a list of names
        names = (
            result._replace(index_kind="", columns={})
            if any(p.is_data_independent or p.tag for p in tables)
            else result
        )
        state.heap.set_state(
            argument, names.add_dependencies(state.get_control_dependencies(argument))
        )
    return call.make_result(result)


def _mark_pooled_rows(
    call: LibraryCall, result: Lineage, widest: Lineage, operands: list[AbstractValue]
) -> Lineage:
    """Return `result`, marked as pooled if a loop over persons added multiple rows per person."""
    state, argument = call.state, call.get_argument("data")
    if pool := state.pooled_lists.get(argument) if argument else None:
        # The input of `vstack`, or an untraced table, may be one vector per person.
        is_read = any(block.source[0] in state.recorder.read_spans for block in widest.rows.blocks)
        is_full_table = not (widest.is_summary or call.has_trait("rows"))
        is_table = len(result.axes) > 1 or call.has_trait("frame")
        if is_table and (pool.has_multiple_items or (is_read and is_full_table)):
            result = marked(state, result, pool.iteration, pool.span, is_shared=pool.is_shared)
    return as_stacked(state, result, operands) if state.recorder.pool_markers else result


def _concatenate_datasets(call: LibraryCall, datasets: list[AbstractValue]) -> AbstractValue:
    state = call.state
    columns = [
        _unpack_container(dataset.tables)
        for dataset in datasets
        if isinstance(dataset, DatasetValue)
    ]
    joined = (
        DataValue(
            concatenate_rows(
                state, [get_lineage(state, table) for table in tables], call.entry.name, call.span
            )
        )
        for tables in zip(*columns, strict=False)
    )
    return DatasetValue(make_tuple(*joined))


@register_transfer("row-wise", "beside")
def _transfer_column_stack(call: LibraryCall) -> AbstractValue:
    return call.make_result(
        concatenate_columns(
            call.state, [get_lineage(call.state, p) for p in _get_concat_operands(call)], call.span
        )
    )


@register_transfer("row-wise", "stack")
def _transfer_stack(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    if call.get_axis(table) == 0 or len(table.axes) < 2:
        return DataValue(table)
    return DataValue(table._replace(axes=(table.axes[1], table.axes[0], *table.axes[2:])))


@register_transfer("row-wise", "batches")
def _transfer_dataset(call: LibraryCall) -> AbstractValue:
    state = call.state
    tables = (
        list(call.args)
        if call.has_trait("variadic")
        else [call.get_argument("data"), call.get_argument("y")]
    )
    first, *rest = [table for table in tables if table is not None] or [NONE]
    if isinstance(first, InstanceValue):
        first = convert_to_dataset(state, first, call.span)
    elif isinstance(first, SequenceValue) and not first.state.is_exact and first.state.values:
        row = first.state.values[-1]
        if isinstance(row, SequenceValue):  # a list of (features, outcome) pairs
            first = DatasetValue(
                map_tables(
                    row,
                    lambda item: DataValue(
                        get_lineage(state, SequenceValue(SequenceState((item,))))
                    ),
                )
            )
    if not isinstance(first, DatasetValue):
        first = DatasetValue(make_tuple(first, *rest) if rest else first)
    sampler = call.get_lineage("sampler")
    if sampler.index_kind:
        return select_value_rows(
            state,
            first,
            row_selectors.compute_index_selector(sampler, get_lineage(state, first).rows),
            call.span,
        )
    return DatasetValue(first.tables, dataset=first)
