"""Models operations on lists, tuples and sets."""

from collections.abc import Sequence

from leakaudit.domain import row_selectors
from leakaudit.domain.branch_join import add_control_dependencies, join_alternatives
from leakaudit.domain.concatenation import merge_lineages, record_row_copies
from leakaudit.domain.index_keys import is_first_or_last_index
from leakaudit.domain.indexing import index_table
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage
from leakaudit.domain.model_selection import get_score_steps, record_selection
from leakaudit.domain.pooling import note_filling
from leakaudit.domain.table_conversion import get_column_names, get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictValue,
    SequenceState,
    SequenceValue,
    SliceValue,
    get_constant_slice,
    get_elements,
    is_none,
    is_table,
    make_inexact_list,
)
from leakaudit.ir.nodes import SourceSpan

_MAX_ITEM_VARIANTS = 24
"""The maximum number of non-constant values retained for a list of unknown length."""


def is_mutated_per_iteration(state: InterpreterState, container: SequenceValue | DictValue) -> bool:
    """Return whether `container` predates the innermost loop, so that a mutation of it repeats."""
    return bool(state.loops) and state.loops[-1].serial > container.serial


def extend_sequence(
    state: InterpreterState,
    seq: SequenceValue,
    values: Sequence[AbstractValue],
    *,
    exact: bool = True,
) -> None:
    contents = seq.state
    exact = exact and contents.is_exact and not is_mutated_per_iteration(state, seq)
    values = (*contents.values, *(_apply_guard_conditions(state, seq, value) for value in values))
    if (
        not exact
        and len(values) > _MAX_ITEM_VARIANTS
        and not get_column_names(make_inexact_list(*values[-2:]))
    ):
        values = (*values[: _MAX_ITEM_VARIANTS // 2], *values[-_MAX_ITEM_VARIANTS // 2 :])
    state.heap.set_state(
        seq,
        SequenceState(values, exact, contents.dependencies | state.get_control_dependencies(seq)),
    )


def _apply_guard_conditions(
    state: InterpreterState, seq: SequenceValue, value: AbstractValue
) -> AbstractValue:
    """Return `value` restricted to the rows that satisfy the conditions inside the current loop."""
    if not is_mutated_per_iteration(state, seq):
        return value
    guards = [guard for guard in state.conditions if guard.serial > state.loops[-1].serial]
    # `if p > 0.5: calls.append(1)` derives from its condition
    if isinstance(value, ConstantValue):
        conditions = [
            g.condition
            for g in guards
            if g.condition.element_rows and _is_row_condition(g.condition)
        ]
        value = DataValue(merge_lineages(conditions).clear_value_tags()) if conditions else value
    if not isinstance(value, DataValue):
        return value
    row = value.state
    if row.is_data_independent and row.key == state.loops[-1].iteration_key:
        row_at_index = row_selectors.restrict_rows(
            row_selectors.POSITION_AXIS,
            row_selectors.make_position_selector(state, row_selectors.POSITION_AXIS, row.key),
        )
        row = row._replace(element_rows=row_at_index, index_kind="positions")
    if row.element_rows is None:
        return value
    for guard in guards:
        row = row._replace(
            element_rows=row_selectors.restrict_rows(
                row.element_rows or row_selectors.POSITION_AXIS, guard.selector
            )
        )
    return DataValue(row)


def _is_row_condition(condition: Lineage) -> bool:
    reads_columns = not condition.is_summary and any(isinstance(f, str) for f in condition.fields)
    return bool(condition.predictions) or reads_columns


def _record_row_copy(
    state: InterpreterState, seq: SequenceValue, value: AbstractValue, span: SourceSpan
) -> AbstractValue:
    """Return `value`, marked as a resampled copy if `seq` gains several items from its row."""
    added = _apply_guard_conditions(state, seq, value)
    if not (
        isinstance(value, DataValue)
        and isinstance(added, DataValue)
        and is_mutated_per_iteration(state, seq)
    ):
        return value
    row = added.state
    if not (row.element_rows and row.axes) or row.is_summary or row.predictions:
        return value
    previous_rows = (v.state for v in seq.state.values if isinstance(v, DataValue) and v.state.axes)
    loops = [
        state.loop_variant_keys[part.side]
        for part in state.recorder.get_iteration_partitions(row.element_rows)
    ]
    # An inner loop that does not index into the row produces it again in each iteration.
    is_repeat = max([*loops, state.loop_variant_keys.get(row.key, -1)]) < state.loops[-1].serial
    if not (
        is_repeat
        or any(
            other.element_rows and other.element_rows.is_superset(row.element_rows)
            for other in previous_rows
        )
    ):
        return value
    rows = row_selectors.widen_over_iterations(state, row.element_rows, row, seq.serial)
    return (
        DataValue(record_row_copies(state, value.state, rows, "append", span))
        if rows != row.element_rows
        else value
    )


def mark_per_fold(value: AbstractValue) -> AbstractValue:
    """Return `value` with its dependencies marked `per_fold`.

    An item read from a list at a loop's index may belong to the fold of that iteration.
    """

    def mark_dependencies(dependencies: Dependencies) -> Dependencies:
        return frozenset(dependency._replace(per_fold=True) for dependency in dependencies)

    if isinstance(value, DataValue) and value.state.dependencies:
        return DataValue(
            value.state._replace(dependencies=mark_dependencies(value.state.dependencies))
        )
    if isinstance(value, SequenceValue) and not value.state.is_exact:
        values = tuple(
            mark_per_fold(v) if isinstance(v, DataValue) else v for v in value.state.values
        )
        return SequenceValue(
            SequenceState(
                values, is_exact=False, dependencies=mark_dependencies(value.state.dependencies)
            )
        )
    return value


def _resolve_constant_index(
    state: InterpreterState, contents: SequenceState, key: AbstractValue
) -> int | None:
    position = state.get_value_key(key)
    is_in_range = isinstance(position, int) and -len(contents.values) <= position < len(
        contents.values
    )
    return position if isinstance(position, int) and is_in_range and contents.is_exact else None


def is_sorted_by_score(state: InterpreterState, seq: SequenceValue) -> bool:
    """Return whether the order of `seq` depends on evaluation scores."""
    contents = seq.state
    return bool(
        contents.values
        and not contents.is_exact
        and get_score_steps(state, Lineage(dependencies=contents.dependencies))
    )


def get_sequence_item(
    state: InterpreterState, seq: SequenceValue, key: AbstractValue, span: SourceSpan
) -> AbstractValue:
    contents = seq.state
    if is_first_or_last_index(key) and is_sorted_by_score(state, seq):
        ranking = get_score_steps(state, Lineage(dependencies=contents.dependencies))
        if choice := record_selection(state, ranking, "sorting", "pick", span):
            best = mark_selected_item(
                state, join_alternatives(state, contents.values), contents.dependencies | choice
            )
            return make_inexact_list(best) if isinstance(key, SliceValue) else best
    if (position := _resolve_constant_index(state, contents, key)) is not None:
        return add_control_dependencies(state, contents.values[position], contents.dependencies)
    if (fold := _resolve_leave_one_out(state, seq, key)) is not None:
        return fold
    if isinstance(key, SliceValue):
        if contents.is_exact and (bounds := get_constant_slice(key)):
            return SequenceValue(contents._replace(values=contents.values[bounds]), seq.is_tuple)
        if contents.is_exact or not any(map(_is_data_row, contents.values)):
            return SequenceValue(contents._replace(is_exact=False))
    if not contents.values:
        return state.make_unknown_value()
    is_rows = not contents.is_exact and all(
        isinstance(v, DataValue) and v.state.element_rows for v in contents.values
    )
    if (
        is_rows
        or isinstance(key, (SliceValue, SequenceValue))
        or (is_table(key) and get_lineage(state, key).kind != "unknown")
    ):
        return DataValue(index_table(state, get_lineage(state, seq), key, span, rows_first=True))
    result = join_alternatives(
        state,
        contents.values,
        state.intern_key("item", len(contents.values), state.get_value_key(key)),
    )
    if state.get_value_key(key) in state.loop_variant_keys and not contents.is_exact:
        result = mark_per_fold(result)
    result = add_control_dependencies(
        state, result, contents.dependencies | get_dependencies(state, key)
    )
    if isinstance(result, SequenceValue) and not contents.is_exact:
        result.is_summary = True
    return result


def _resolve_leave_one_out(
    state: InterpreterState, seq: SequenceValue, key: AbstractValue
) -> AbstractValue | None:
    """Return the partition that `key` selects in a leave-one-out loop over `seq`, or None.

    In `tables[:i] + tables[i + 1:]`, the first slice represents every table except `tables[i]`.
    """
    contents = seq.state
    tables = [
        item.state for item in contents.values if isinstance(item, DataValue) and is_table(item)
    ]
    if not (state.loops and tables) or len(tables) < len(contents.values):
        return None
    iteration_key = state.loops[-1].iteration_key
    is_head = (
        isinstance(key, SliceValue)
        and is_none(key.lower)
        and state.get_value_key(key.upper) == iteration_key
    )
    if is_head and not any(table.element_rows or table.is_summary for table in tables):
        state.leaving_out.add(iteration_key)
    if iteration_key not in state.leaving_out:
        return None
    if (
        isinstance(key, SliceValue)
        and is_none(key.upper)
        and state.get_value_key(key.lower) == state.intern_key("+", iteration_key, 1)
    ):
        return make_inexact_list()
    if not is_head and state.get_value_key(key) != iteration_key:
        return None
    combined, selector = (
        merge_lineages(tables),
        row_selectors.make_condition_selector("listed at", frozenset(), side=iteration_key),
    )
    combined = row_selectors.replace_axis(
        combined, 0, row_selectors.widen_over_iterations(state, combined.rows, combined)
    )
    fold = DataValue(
        row_selectors.restrict_axis(
            combined, 0, row_selectors.negate_selector(selector) if is_head else selector
        )
    )
    return make_inexact_list(fold) if is_head else fold


def mark_selected_item(
    state: InterpreterState, value: AbstractValue, dependencies: Dependencies
) -> AbstractValue:
    """Return the selected item `value`, with the selections in `dependencies` on each component.

    Reading any component of the result therefore counts as reading the selection.
    """
    choices = frozenset(map(Dependency, state.recorder.get_selections(dependencies)))
    if choices and isinstance(value, SequenceValue) and value.is_tuple:
        marked_items = (
            mark_selected_item(state, v, choices) if isinstance(v, DictValue) else v
            for v in value.state.values
        )
        return SequenceValue(
            SequenceState(
                tuple(marked_items), value.state.is_exact, value.state.dependencies | choices
            ),
            True,
        )
    if choices and isinstance(value, DictValue):
        pairs = {
            k: (key, add_control_dependencies(state, v, choices))
            for k, (key, v) in value.state.pairs.items()
        }
        return DictValue(value.state._replace(pairs=pairs))
    if choices and not isinstance(value, DataValue):
        # A name or a model carries no lineage, so the selection is assumed to be reported.
        state.recorder.mark_reported(choices)
    return add_control_dependencies(state, value, dependencies)


def _is_data_row(value: AbstractValue) -> bool:
    """Return whether `value` is data, or a tuple of data and constants, and not a model
    or a name.
    """
    cells = get_elements(value)
    has_data = any(
        isinstance(cell, DataValue) and not cell.state.is_data_independent for cell in cells
    )
    return has_data and all(isinstance(cell, (DataValue, ConstantValue)) for cell in cells)


def set_sequence_item(
    state: InterpreterState, seq: SequenceValue, key: AbstractValue, value: AbstractValue
) -> None:
    if (position := _resolve_constant_index(state, seq.state, key)) is None:
        extend_sequence(state, seq, [value], exact=False)
        return
    values = list(seq.state.values)
    values[position] = value
    state.heap.set_state(seq, seq.state._replace(values=tuple(values)))


def remove_items(
    state: InterpreterState, seq: SequenceValue, removed: AbstractValue
) -> SequenceState:
    names, contents = set(get_column_names(removed) or ()), seq.state
    values = tuple(
        v for v in contents.values if not (isinstance(v, ConstantValue) and v.value in names)
    )
    dependencies = (
        contents.dependencies
        | state.get_control_dependencies(seq)
        | get_dependencies(state, removed)
    )
    return SequenceState(values, contents.is_exact and bool(names), dependencies)


def compute_sort_dependencies(
    state: InterpreterState, items: AbstractValue, key: AbstractValue | None, span: SourceSpan
) -> Dependencies:
    """Return the dependencies of the order that sorting `items` by the function `key` produces."""
    keys = (
        state.map_elements(items, span, lambda item: state.call_value(key, [item], {}, span))
        if key
        else items
    )
    state.recorder.mark_selection_inputs(dependencies := get_dependencies(state, keys))
    return dependencies


def call_sequence_method(
    state: InterpreterState,
    seq: SequenceValue,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue | None:
    """Call the method `name` of `seq`, or return None if it is not a modelled list or
    set method.
    """
    contents, first = seq.state, args[0] if args else NONE
    if name in ("append", "add", "insert", "appendleft") and args:
        extend_sequence(
            state, seq, [_record_row_copy(state, seq, args[-1], span)], exact=name != "insert"
        )
        note_filling(state, seq, span, is_one=True)
    elif name in ("extend", "update"):
        added = state.map_elements(first, span, lambda item: item).state
        extend_sequence(state, seq, added.values, exact=added.is_exact)
        state.heap.set_state(
            seq, seq.state._replace(dependencies=seq.state.dependencies | added.dependencies)
        )
        note_filling(
            state, seq, span, is_one=isinstance(first, SequenceValue) and first.state.is_exact
        )
    elif name in ("remove", "discard", "difference_update", "intersection_update"):
        state.heap.set_state(seq, remove_items(state, seq, first))
    elif name in ("sort", "reverse"):
        dependencies = (
            compute_sort_dependencies(state, seq, keywords.get("key"), span)
            if name == "sort"
            else frozenset()
        )
        state.heap.set_state(
            seq,
            SequenceState(
                contents.values, is_exact=False, dependencies=contents.dependencies | dependencies
            ),
        )
    elif name == "pop":
        state.heap.set_state(
            seq,
            contents._replace(
                is_exact=False,
                dependencies=contents.dependencies | state.get_control_dependencies(seq),
            ),
        )
        return get_sequence_item(state, seq, first if args else ConstantValue(-1), span)
    elif name == "clear":
        state.heap.set_state(seq, SequenceState(()))
    elif name == "copy":
        return SequenceValue(contents)
    elif name in ("index", "count"):
        return add_control_dependencies(state, state.make_scalar(), get_dependencies(state, first))
    else:
        return None
    return NONE
