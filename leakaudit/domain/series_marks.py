"""Markers for values that derive from other rows, through a window or a shuffle."""

from leakaudit.domain.groupings import is_sample_level
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependencies, Dependency, Fields, Lineage
from leakaudit.domain.recorder import PendingOperation, WindowExtent
from leakaudit.domain.row_selectors import replace_axis
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows


def record_window_marker(
    state: InterpreterState, name: str, rows: Rows, extent: WindowExtent, span: SourceSpan
) -> Dependencies:
    pending = PendingOperation(
        name, span, state.apply_path_condition(rows), frozenset(), frozenset(), marker=extent
    )
    return frozenset([Dependency(state.recorder.record_step(pending), "encode")])


def make_shifted_fields(state: InterpreterState, fields: Fields, offset: object) -> Fields:
    return frozenset(("of other rows", field, state.intern_key(offset)) for field in fields)


def permute_values(state: InterpreterState, values: Lineage) -> Lineage:
    """Return `values` independently permuted, so that they are no longer aligned with any row."""
    field_key = "permuted", state.intern_key(values.fields)
    state.recorder.field_sources[field_key] = values.fields
    return values._replace(fields=frozenset([field_key]))


def is_permuted(fields: Fields) -> bool:
    return any(isinstance(field, tuple) and field[0] == "permuted" for field in fields)


def shuffle_rows(state: InterpreterState, table: Lineage, name: str, span: SourceSpan) -> Lineage:
    """Return `table` marked as shuffled, so that a later slice counts as a random split."""
    table = replace_axis(table, 0, table.rows._replace(is_stacked=False))
    if len(table.axes) < 2 or not is_sample_level(state, table):
        return table._replace(tag="shuffled") if table.index_kind == "positions" else table
    pending = PendingOperation(
        name,
        span,
        state.apply_path_condition(table.rows),
        frozenset(),
        frozenset(),
        marker="shuffle",
    )
    return table.add_dependencies([Dependency(state.recorder.record_step(pending), "encode")])
