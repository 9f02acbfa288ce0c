"""Transfer functions along the rows of a time series: shifts, windows, fills and smoothers."""

import math

from leakaudit.domain.groupings import record_identifier_grouping
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    Dependencies,
    Dependency,
    Lineage,
    apply_filter_effect,
    sort_dependencies,
)
from leakaudit.domain.pooling import as_pieces
from leakaudit.domain.recorder import WindowExtent
from leakaudit.domain.series_marks import make_shifted_fields, record_window_marker, shuffle_rows
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    is_false,
    is_true,
    make_tuple,
)
from leakaudit.transfer.library_call import LibraryCall, register_transfer

BACKWARD_FILL_METHODS = ("bfill", "backfill", "backward")
FORWARD_FILL_METHODS = ("ffill", "pad", "forward")


def _add_window_marker(
    call: LibraryCall, table: Lineage, extent: WindowExtent, name: str | None = None
) -> Lineage:
    if not table.axes or table.is_summary or call.get_axis(table) != 0:
        return table._replace(group_fields=None)
    state = call.state
    record_identifier_grouping(state, table.group_fields, table.rows, "within", call.span)
    marker = record_window_marker(state, name or call.entry.name, table.rows, extent, call.span)
    return table.add_dependencies(marker)._replace(group_fields=None)


def _shift_window_markers(
    state: InterpreterState, dependencies: Dependencies, periods: float
) -> Dependencies:
    """Return `dependencies` with each window's lookahead reduced by `periods`.

    A centred window that is shifted far enough reads no later rows.
    """

    def shift_marker(dependency: Dependency) -> Dependency:
        extent = state.recorder.pending_operations[dependency.step].marker
        if not isinstance(extent, WindowExtent) or not 0 < extent.lookahead < math.inf:
            return dependency
        delayed = extent._replace(lookahead=extent.lookahead - periods)
        return dependency._replace(
            step=state.recorder.record_step_variant(dependency.step, marker=delayed)
        )

    return frozenset(map(shift_marker, sort_dependencies(dependencies)))


@register_transfer("row-wise", "shift")
def _transfer_shift(call: LibraryCall) -> AbstractValue:
    state, table = call.state, call.get_lineage()
    periods = state.get_value_key(call.get_argument("periods") or ConstantValue(1))
    shifted_fields = make_shifted_fields(state, table.fields, periods)
    table = table.add_dependencies(
        apply_filter_effect(
            call.get_lineage("periods").dependencies, call.span, state.create_axis()
        )
    )
    if call.has_trait("compares"):  # a difference also depends on the current row
        table = table._replace(fields=table.fields | shifted_fields)
    else:
        table = table.flatten_columns()
        dependencies = _shift_window_markers(
            state, table.dependencies, periods if isinstance(periods, int) else math.inf
        )
        table = table._replace(
            fields=shifted_fields, dependencies=dependencies, schema=None, selector=None
        )
    if call.has_trait("any-table") and not (isinstance(periods, int) and periods < 0):
        return call.make_result(table)
    extent = WindowExtent(-periods if isinstance(periods, int) else 0)
    return call.make_result(_add_window_marker(call, table, extent))


@register_transfer("row-wise", "window")
def _transfer_rolling(call: LibraryCall) -> AbstractValue:
    """Evaluate a moving window, whose reductions cover each row's neighbourhood, not the table."""
    state, table = call.state, call.get_lineage()
    size, lookahead = state.get_value_key(call.get_argument("window")), 0
    if is_true(call.get_argument("center")):
        lookahead = (size - 1) // 2 if isinstance(size, int) else 1
    fields = table.fields | make_shifted_fields(state, table.fields, call.entry.name)
    return DataValue(
        _add_window_marker(call, table, WindowExtent(lookahead))._replace(
            tag="window", fields=fields
        )
    )


@register_transfer("row-wise", "carry")
def transfer_neighbour_fill(call: LibraryCall) -> AbstractValue:
    """Evaluate a call that fills missing values, or smooths values, from neighbouring rows."""
    state, table = call.state, call.get_lineage()
    method = (
        get_concrete_string(call.get_argument("method") or call.get_argument("strategy"))
        or call.entry.name
    )
    is_one_sided = is_false(call.get_argument("two_sided")) or (
        call.has_trait("if-same") and get_concrete_string(call.get_argument("mode")) != "same"
    )
    if method in FORWARD_FILL_METHODS or is_one_sided:
        return call.make_result(
            _add_window_marker(call, table, WindowExtent(0, implies_time_series=False), method)
        )
    earlier = (
        state.recorder.pending_operations[dependency.step].marker
        for dependency in table.flatten_columns().dependencies
    )
    fills_leading_values = (
        method in BACKWARD_FILL_METHODS
        and any(isinstance(marker, WindowExtent) for marker in earlier)
        and not state.groupby_depth
    )
    extent = WindowExtent(
        math.inf, implies_time_series=False, fills_leading_values=fills_leading_values
    )
    result = _add_window_marker(
        call, table, extent, method if method in BACKWARD_FILL_METHODS else None
    )
    if call.has_trait("pair"):
        components = (result._replace(key=state.create_unique_key()) for _ in range(2))
        return make_tuple(*map(DataValue, components))
    return call.make_result(result)


def record_shuffle(call: LibraryCall, table: Lineage) -> Lineage:
    call.state.shuffling_loops.update(loop.serial for loop in call.state.loops)
    return shuffle_rows(call.state, table, call.entry.name, call.span)


@register_transfer("row-wise", "windows")
def _transfer_sliding_windows(call: LibraryCall) -> AbstractValue:
    """Return a table with one row per position of a moving window."""
    table = _add_window_marker(
        call, ensure_axis_count(call.state, call.get_lineage(), 1), WindowExtent(0)
    )
    axes = (table.rows, call.state.create_axis())
    return DataValue(table._replace(axes=axes, kind="array", schema=None))


@register_transfer("row-wise", "pieces")
def _transfer_segments(call: LibraryCall) -> AbstractValue:
    """Return a table with one row per segment that is extracted from a recording."""
    state, recording = call.state, call.get_lineage()
    segments = state.make_unknown_value().state._replace(dependencies=recording.dependencies)
    return DataValue(as_pieces(state, segments, call.span))


@register_transfer("row-wise", "within")
def _transfer_within_group(call: LibraryCall) -> AbstractValue:
    """Evaluate a call that numbers the rows of each group, or expands each row into several."""
    state, table = call.state, call.get_lineage()
    if id_columns := get_column_names(call.get_argument("id_vars")):
        record_identifier_grouping(state, frozenset(id_columns), table.rows, "repeated", call.span)
    record_identifier_grouping(state, table.group_fields, table.rows, "within", call.span)
    return call.make_result(table._replace(group_fields=None, schema=None))
