"""Transfer functions for library calls that may combine rows in a way that is not modelled.

Such a call is an `unseen` step on the rows of its arguments. The engine reports a gap if those
rows overlap an evaluation that depends on the result, and a warning only if the call also saw the
outcome and its result selects features.
"""

from itertools import zip_longest

from leakaudit.domain.concatenation import merge_lineages, union_rows
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    LazySequence,
)
from leakaudit.records import Rows
from leakaudit.transfer.elementwise import combine_row_wise
from leakaudit.transfer.library_call import LibraryCall, register_transfer


@register_transfer("opaque")
def _transfer_opaque_entry(call: LibraryCall) -> AbstractValue:
    """Return a value with the rows of the first argument that depends on all arguments."""
    if call.args and isinstance(call.args[0], DatasetValue):
        return call.args[0]
    result = combine_row_wise(call)
    result = result.add_dependencies(_record_unseen_steps(call, result))
    value = call.make_result(result)
    return LazySequence(lambda _: DataValue(result)) if call.has_trait("several") else value


def _is_unknown_object(call: LibraryCall, value: Lineage) -> bool:
    """Return whether `call` is an unlisted method, and nothing shows that `value` holds data.

    An argument parser is such a value. The table methods that mix rows are listed.
    """
    is_unlisted_method = call.is_method and not call.entry.library
    return is_unlisted_method and value.kind == "unknown" and not value.dependencies


def _is_simulated_series(call: LibraryCall, table: Lineage) -> bool:
    """Return whether `table` is a vector of random draws in a loop, such as one subject's noise."""
    return bool(call.state.loops) and table.is_random and table.rank == 1


def _get_mixed_axes(call: LibraryCall, table: Lineage) -> list[Rows]:
    """Return the axes of `table` along which `call` may combine values.

    An `axis` argument is trusted only if the entry declares a default axis.
    """
    if table.is_summary or table.tag in ("constants", "names", "range", "window"):
        return []
    if _is_unknown_object(call, table) or _is_simulated_series(call, table):
        return []
    numbers = None if call.entry.axis is None else call.get_axes(table)
    if numbers is None:
        return list(table.axes)
    return [rows for number, rows in enumerate(table.axes) if number in numbers]


def _record_unseen_steps(call: LibraryCall, result: Lineage) -> Dependencies:
    """Record a step for each mixed axis of the arguments, as dependencies of `result`."""
    state = call.state
    operands = [
        get_lineage(state, value)
        for value in call.get_all_arguments()
        if not isinstance(value, ConstantValue)
    ]
    mixed_axes = [_get_mixed_axes(call, table) for table in operands]
    combined = merge_lineages([table.flatten_columns() for table in operands])
    steps = []
    for aligned_axes in zip_longest(*mixed_axes):
        pending = PendingOperation(
            call.entry.name,
            call.span,
            state.apply_path_condition(union_rows([r for r in aligned_axes if r is not None])),
            combined.dependencies,
            combined.fields,
            "unseen",
            assumption=f"`{call.entry.name}` learns from the rows that it is given",
        )
        if (group_fields := operands[0].group_fields) is not None:
            pending = pending.add_group_fields(group_fields)
        steps.append(state.recorder.record_step(pending))
    return frozenset(Dependency(step, "encode", call.span, result.rows) for step in steps)
