"""Follows the rows that a loop gathers, several from each person or recording.

One person's table carries a mark, which counts once the tables of several are put together. The
mark is lost when a person's rows become a single row again.
"""

import math
from collections.abc import Hashable, Sequence

from leakaudit.domain.interpreter_state import InterpreterState, PooledList
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage
from leakaudit.domain.recorder import LoopIteration, PendingOperation
from leakaudit.domain.values import AbstractValue, DataValue, DictValue, SequenceValue
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import RowGrouping


def note_reading(state: InterpreterState) -> None:
    if state.visits:
        state.visits[-1].reads_file = True


def note_slice(state: InterpreterState, start: Hashable) -> None:
    """A slice that moves with a loop cuts pieces for the turns around that loop."""
    if (loop := state.loop_variant_keys.get(start)) is not None:
        for visit in state.visits:
            visit.extracts_segments |= visit.serial < loop


def _is_inner(state: InterpreterState, visit: LoopIteration) -> bool:
    """An inner loop is open, and no condition singles one of its turns out."""
    inner = state.loops[-1].serial if state.loops else -1
    is_singled = not visit.extracts_segments and any(
        guard.serial > inner for guard in state.conditions
    )
    return inner > visit.serial and not is_singled


def note_entry(state: InterpreterState, container: SequenceValue | DictValue) -> None:
    since = [visit for visit in state.visits if visit.serial > container.serial]
    if len(since) == 1 and since[0].person_variable:
        state.by_person.add(container)


def note_filling(
    state: InterpreterState, seq: SequenceValue, span: SourceSpan, *, is_one: bool
) -> None:
    """A list of a visit's own may as well be one row's features, unless pieces were cut."""
    note_entry(state, seq)
    for visit in filter(lambda visit: visit.unit, state.visits):
        if visit.serial > seq.serial:
            state.pooled_lists[seq] = PooledList(
                visit, span, _is_inner(state, visit) or not is_one, is_shared=True
            )
        elif (
            visit.extracts_segments
            and _is_inner(state, visit)
            and state.loops[-1].serial > seq.serial
        ):
            state.pooled_lists[seq] = PooledList(
                visit, span, has_multiple_items=True, is_shared=False
            )


def marked(
    state: InterpreterState,
    table: Lineage,
    visit: LoopIteration,
    span: SourceSpan,
    *,
    is_shared: bool,
) -> Lineage:
    """With `is_shared`, the table holds the rows of other visits too."""
    step = state.recorder.record_step(
        PendingOperation("pool", span, table.rows, frozenset(), frozenset(), marker="pool")
    )
    state.recorder.pool_markers[step] = visit
    if is_shared:
        state.recorder.shared_pool_markers.add(step)
    return table.add_dependencies([Dependency(step, "encode")])


def unmarked(state: InterpreterState, dependencies: Dependencies, since: int = -1) -> Dependencies:
    """Without the marks of the visits after this serial."""
    pools = state.recorder.pool_markers
    gone = (
        [k for k in dependencies if k.step in pools and pools[k.step].serial > since]
        if pools
        else ()
    )
    return dependencies.difference(gone) if gone else dependencies


def as_listed(state: InterpreterState, seq: SequenceValue, table: Lineage) -> Lineage:
    """A list as a table. Whatever one visit added as one item is one row."""
    if state.recorder.pool_markers:
        table = table._replace(dependencies=unmarked(state, table.dependencies, seq.serial))
    pool = state.pooled_lists.get(seq)
    if not (pool and pool.has_multiple_items):
        return table
    is_of_rows = len(table.axes) > 1 or any(
        isinstance(v, (SequenceValue, DictValue)) for v in seq.state.values
    )
    return (
        marked(state, table, pool.iteration, pool.span, is_shared=pool.is_shared)
        if is_of_rows
        else table
    )


def as_stacked(state: InterpreterState, table: Lineage, pieces: Sequence[AbstractValue]) -> Lineage:
    """Tables one under another: after their visits, or during one and under those before it."""
    oldest = min((each.serial for each in pieces if isinstance(each, DataValue)), default=math.inf)
    for step in sorted(
        state.recorder.pool_markers.keys() & {dependency.step for dependency in table.dependencies}
    ):
        visit, mark = state.recorder.pool_markers[step], state.recorder.pending_operations[step]
        if step not in state.recorder.shared_pool_markers and (
            visit not in state.visits or oldest < visit.serial
        ):
            table = marked(state, table, visit, mark.span, is_shared=True)
    return table


def as_one_row(state: InterpreterState, table: Lineage) -> Lineage:
    """A table that is flattened during its visit."""
    if not (state.recorder.pool_markers and state.visits):
        return table
    return table._replace(
        dependencies=unmarked(state, table.dependencies, state.visits[0].serial - 1)
    )


def as_filled(state: InterpreterState, buffer: Lineage, serial: int, span: SourceSpan) -> Lineage:
    """A buffer of this age, after one of its rows was set by a counter."""
    buffer = buffer._replace(dependencies=unmarked(state, buffer.dependencies, serial))
    for visit in state.visits:
        is_inner = bool(state.loops) and state.loops[-1].serial > visit.serial
        if visit.unit and is_inner and (visit.extracts_segments or visit.serial > serial):
            return marked(state, buffer, visit, span, is_shared=serial < visit.serial)
    return buffer


def as_pieces(state: InterpreterState, table: Lineage, span: SourceSpan) -> Lineage:
    """What a library has cut from a recording."""
    for visit in reversed(state.visits):
        visit.extracts_segments = True
        if visit.unit:
            return marked(state, table, visit, span, is_shared=False)
    return table


def is_pooled(state: InterpreterState, table: Lineage) -> bool:
    return any(
        dependency.step in state.recorder.pool_markers and dependency.effect != "filter"
        for dependency in table.dependencies
    )


def note_training(state: InterpreterState, model: int, table: Lineage) -> None:
    """A model that is trained during the visit is one person's own."""
    recorder = state.recorder
    shared = (
        k
        for k in table.dependencies
        if k.step in recorder.shared_pool_markers and k.effect != "filter"
    )
    for step in (
        sorted(dependency.step for dependency in shared) if recorder.shared_pool_markers else ()
    ):
        visit, mark = recorder.pool_markers[step], recorder.pending_operations[step]
        if visit.unit and visit not in state.visits:
            grouping = RowGrouping(visit.unit, mark.span.get_location(), mark.rows, "pooled", model)
            recorder.groupings[mark.span, model] = grouping
