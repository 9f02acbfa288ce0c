"""Match rows by value when uninstrumented code selected them from a tracked table."""

from itertools import islice
from typing import Any

import numpy as np

from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking.abstraction import get_tag_lineage, resolve_tag
from leakaudit.runtime.tracking.call_sites import find_user_frame
from leakaudit.runtime.tracking.python_operations import trace_subscript
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints, find_row_positions
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind

_MAX_CANDIDATES = 6
_MAX_VARIABLE_ROWS = 50_000


def match_untracked_rows(
    state: ShadowInterpreter, table: Any, span: SourceSpan, *, is_expected: bool = True
) -> None:
    """Tag `table` if its row identities are unknown and its values match a tracked table."""
    tag = state.side_table.get_tag(table)
    if (tag and not (tag.axes and tag.axes[0].untracked_at)) or get_table_kind(table) in (
        None,
        "list",
    ):
        return
    if len(table.shape) < 2 or not table.shape[0]:
        return
    for other in _find_candidate_tables(state, table):
        values = other if get_table_kind(other) == get_table_kind(table) else other.to_numpy()
        positions = (
            find_row_positions(compute_row_fingerprints(table), compute_row_fingerprints(values))
            if _may_contain_rows(values, table)
            else None
        )
        if positions is None or (source_tag := resolve_tag(state, other)) is None:
            continue
        if tag is not None:
            state.attach_tag(
                table,
                get_tag_lineage(tag),
                (source_tag.axes[0].take_rows(positions), *tag.axes[1:]),
            )
            return
        # The indices of the latest fold identify the partition of these rows.
        key = next((side for side in state.last_fold if np.array_equal(side, positions)), positions)
        trace_subscript(state, other, key, table, "iloc", span)
        return
    if state.is_instrumented and is_expected and tag is None:
        state.recorder.gaps[span] = "these rows came from code that was not followed"


def _find_candidate_tables(state: ShadowInterpreter, table: Any) -> list[Any]:
    """Return the tables that could contain the rows of `table`, longest first."""
    kind, length = get_table_kind(table), table.shape[0]
    tracked = (
        other
        for other, tag in state.side_table.iter_live_tables()
        if get_table_kind(other) == kind and other.shape[1:] == table.shape[1:]
        if other.shape[0] >= length and not tag.axes[0].untracked_at
    )
    candidates = list(islice(tracked, _MAX_CANDIDATES))
    if not state.is_instrumented and (frame := find_user_frame()) is not None:
        # `table` may have been indexed from a variable of the caller before tracing began.
        kinds = (kind, "pandas") if kind == "numpy" else (kind,)
        variables = (
            other
            for other in (*frame.f_locals.values(), *frame.f_globals.values())
            if get_table_kind(other) in kinds and other.shape[1:] == table.shape[1:]
            if length < other.shape[0] <= _MAX_VARIABLE_ROWS
        )
        candidates += islice({id(other): other for other in variables}.values(), _MAX_CANDIDATES)
    return sorted(candidates, key=lambda other: -other.shape[0])


def _may_contain_rows(other: Any, table: Any) -> bool:
    """Return whether `other` may contain the first cell of `table`.

    This check avoids fingerprinting most candidates.
    """
    if get_table_kind(table) == "numpy" and table.ndim == 2:
        column, cell = other[:, 0], table[0, 0]
    elif get_table_kind(table) == "pandas":
        column, cell = other.iloc[:, 0].to_numpy(), table.iloc[0, 0]
    else:
        return True
    return not isinstance(cell, float) or cell != cell or bool((column == cell).any())
