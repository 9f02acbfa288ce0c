"""Transfer functions for random draws, row sampling and row duplication."""

from collections.abc import Sequence

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import reduce_axes
from leakaudit.domain.concatenation import merge_lineages, record_row_copies
from leakaudit.domain.groupings import is_sample_level
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.series_marks import permute_values
from leakaudit.domain.table_conversion import ensure_axis_count, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    DataValue,
    get_elements,
    is_true,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind, Split
from leakaudit.transfer.data_sources import allocate_array, make_position_index
from leakaudit.transfer.elementwise import transfer_row_wise
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.splits import compute_split_key
from leakaudit.transfer.time_series import record_shuffle


@register_transfer("source", "draw")
def _transfer_random_draw(call: LibraryCall) -> AbstractValue:
    state, size = (
        call.state,
        make_tuple(*call.args) if call.has_trait("sizes") else call.get_argument("size"),
    )
    operands = [
        get_lineage(state, value) for value in call.get_all_arguments() if value is not size
    ]
    rows = get_lineage(state, size).counted_rows
    if (
        call.has_trait("integers")
        and rows
        and any(operand.counted_rows == rows for operand in operands)
    ):
        return DataValue(
            sample_rows(call, make_position_index(state, rows), replace=True)
        )  # a bootstrap
    drawn = allocate_array(state, size)
    array_operands = [operand for operand in operands if operand.axes and not operand.is_summary]
    if array_operands and size is None:
        drawn = drawn._replace(axes=array_operands[0].axes, kind="array")
    dependencies = merge_lineages(
        [operand for operand in operands if operand.is_summary]
    ).dependencies
    return DataValue(
        drawn._replace(
            is_random=not dependencies, dependencies=dependencies, is_summary=bool(dependencies)
        )
    )


@register_transfer("source", "permutation")
def _transfer_permutation(call: LibraryCall) -> AbstractValue:
    argument = call.get_lineage()
    call.state.shuffling_loops.update(loop.serial for loop in call.state.loops)
    if argument.axes and argument.kind != "unknown":
        argument = argument if argument.index_kind else permute_values(call.state, argument)
        return DataValue(
            row_selectors.replace_axis(argument, 0, argument.rows._replace(is_stacked=False))
        )
    rows = argument.counted_rows and argument.counted_rows._replace(is_stacked=False)
    return DataValue(make_position_index(call.state, rows)._replace(tag="shuffled"))


def sample_rows(
    call: LibraryCall, table: Lineage, *, replace: bool, partition: Partition | None = None
) -> Lineage:
    partition = partition or _make_sample_partition(call, table)
    result = row_selectors.restrict_axis(
        ensure_axis_count(call.state, table, 1), 0, row_selectors.make_selector(partition)
    )._replace(group_fields=None)
    result = result._replace(key=call.state.create_unique_key())
    return (
        record_row_copies(call.state, result, result.rows, call.entry.name, call.span)
        if replace
        else result
    )


def _make_sample_partition(call: LibraryCall, table: Lineage) -> Partition:
    key, fold = compute_split_key(
        call,
        row_selectors.get_common_partitions(table.rows),
        call.state.get_value_key(call.get_argument("frac")),
    )
    return Partition(PartitionKind.RANDOM, key, "sampled", fold=fold)


@register_transfer("split", "sample")
def _transfer_sample(call: LibraryCall) -> AbstractValue:
    state, argument = call.state, call.get_argument("replace")
    replace = call.has_trait("replaces") if argument is None else is_true(argument)
    arrays = list(call.args) if call.has_trait("variadic") else [call.get_argument("data") or NONE]
    tables = [get_lineage(state, array) for array in arrays]
    if tables and call.has_trait("values") and _is_value_population(tables[0], replace=replace):
        return _draw_from_values(call, tables[0])
    if not tables or not tables[0].axes:
        is_bootstrap = bool(tables) and (
            tables[0].counted_rows
            or state.get_value_key(call.get_argument("size")) == state.get_value_key(arrays[0])
        )
        if replace and not is_bootstrap:
            return DataValue(
                allocate_array(state, call.get_argument("size"))._replace(is_random=True)
            )
        tables = [make_position_index(state, tables[0].counted_rows if tables else None)]
    if call.get_axis(tables[0]) != 0:
        return DataValue(tables[0])
    if not replace and state.get_value_key(call.get_argument("frac")) in (1, ("is", 1.0)):
        return DataValue(record_shuffle(call, tables[0]))
    partition = _make_sample_partition(call, tables[0])
    if not replace:
        split = Split(
            call.entry.name,
            call.span.get_location(),
            None,
            True,
            by_row=is_sample_level(state, tables[0]),
        )
        state.recorder.splits.setdefault(partition.split, split)
    results = [
        DataValue(sample_rows(call, table, replace=replace, partition=partition))
        for table in tables
    ]
    return results[0] if len(results) == 1 else make_tuple(*results)


def _is_value_population(table: Lineage, *, replace: bool) -> bool:
    """Return whether `table` is a population of values to draw from, rather than rows to select."""
    return table.tag == "constants" or (replace and bool(table.axes) and not table.index_kind)


def _draw_from_values(call: LibraryCall, values: Lineage) -> AbstractValue:
    """Return draws from `values`, whose empirical distribution is a statistic of its rows."""
    drawn = allocate_array(call.state, call.get_argument("size"))
    if values.tag == "constants":
        return DataValue(drawn._replace(is_random=True))
    return DataValue(
        drawn._replace(
            dependencies=reduce_axes(
                call.state, values, [0], call.entry.name, call.span
            ).dependencies,
            is_summary=True,
        )
    )


def resample_tables(
    state: InterpreterState, tables: Sequence[AbstractValue], name: str | None, span: SourceSpan
) -> AbstractValue:
    """Return `tables` after resampling. If `name` is None, the sampler only drops rows."""
    features, *rest = (
        ensure_axis_count(state, get_lineage(state, table), 1) for table in tables or [NONE]
    )
    if name is not None:
        features = record_row_copies(state, features, features.rows, name, span)
    return make_tuple(DataValue(features), *map(DataValue, rest)) if rest else DataValue(features)


@register_transfer("resamples", "at-once")
def _transfer_resample(call: LibraryCall) -> AbstractValue:
    tables = [
        value for value in (call.get_argument("data"), call.get_argument("y")) if value is not None
    ]
    return resample_tables(
        call.state, tables[: 1 if call.has_trait("frame") else 2], call.entry.name, call.span
    )


@register_transfer("resamples", "repeat")
def _transfer_repeat(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    repeats_rows = len(table.axes) > 1 and table.kind != "unknown" and call.get_axes(table) == [0]
    if "repetitions" in call.entry.args:  # one count for each axis
        counts = get_elements(call.get_argument("repetitions"))
        is_first_axis = len(counts) == len(table.axes) > 1 and table.element_rows is None
        repeats_rows = is_first_axis and call.state.get_value_key(counts[0]) != 1
        if not repeats_rows or table.is_summary or table.kind == "unknown":
            return transfer_row_wise(call)
    if table.is_summary or not (repeats_rows or (table.index_kind == "labels" and table.axes)):
        is_vector = len(table.axes) == 1 and not table.is_summary
        return DataValue(table.clear_value_tags()._replace(tag="repeats" if is_vector else ""))
    return DataValue(record_row_copies(call.state, table, table.rows, call.entry.name, call.span))
