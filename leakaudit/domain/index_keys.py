"""Resolves an index key into the axes that it indexes and the rows that it selects."""

from leakaudit.domain import row_selectors
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage, RowSelector
from leakaudit.domain.table_conversion import get_column_names, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    LibraryReference,
    SequenceValue,
    SliceValue,
    get_string,
    is_none,
    is_table,
    make_tuple,
)
from leakaudit.records import Rows
from leakaudit.records.label_bounds import InclusiveBound


def split_key_by_axis(
    state: InterpreterState, table: Lineage, key: AbstractValue, *, rows_first: bool
) -> list[tuple[int, AbstractValue]]:
    """Return an `(axis, component)` pair for each component of `key`."""
    is_names = get_column_names(key) is not None
    if isinstance(key, SequenceValue) and key.is_tuple and (rows_first or not is_names):
        keys = [element for element in key.state.values if not is_new_axis(element)]
        if ConstantValue(...) not in keys:
            return list(enumerate(keys))
        ellipsis_index = keys.index(ConstantValue(...))
        after = keys[ellipsis_index + 1 :]
        return [
            *enumerate(keys[:ellipsis_index]),
            *enumerate(after, max(len(table.axes) - len(after), ellipsis_index, 1)),
        ]
    if rows_first or len(table.axes) < 2 or isinstance(key, SliceValue):
        return [(0, key)]
    if is_names or get_string(key):
        return [(1, key)]
    indexer = get_lineage(state, key)
    if table.kind != "array" and indexer.rows.shares_source(table.axes[1]):
        return [(1, key)]
    is_opaque_result = indexer.kind == "unknown" and bool(indexer.dependencies)
    is_of_rows = indexer.rows.shares_source(table.rows) and not is_opaque_result
    if table.kind == "array" or indexer.selector is not None or is_of_rows:
        return [(0, key)]
    is_computed = indexer.is_summary or bool(indexer.dependencies) or isinstance(key, SequenceValue)
    return [
        (int(table.kind == "frame" or (is_computed and indexer.index_kind != "positions")), key)
    ]


def is_new_axis(key: AbstractValue) -> bool:
    return is_none(key) or (isinstance(key, LibraryReference) and key.path.endswith("newaxis"))


def is_first_or_last_index(key: AbstractValue) -> bool:
    if isinstance(key, SliceValue):
        is_first = is_none(key.lower) and key.upper == ConstantValue(1)
        return is_first or (key.lower == ConstantValue(-1) and is_none(key.upper))
    return isinstance(key, ConstantValue) and key.value in (0, -1)


def unwrap_index_tuple(key: AbstractValue) -> AbstractValue:
    """Return the only index in `key` if it is a 1-tuple, such as the result of `np.where(mask)`."""
    if (
        isinstance(key, SequenceValue)
        and len(key.state.values) == 1
        and is_table(key.state.values[0])
    ):
        element = key.state.values[0]
        if isinstance(element, DataValue) and element.state.element_rows is None:
            return DataValue(element.state.add_dependencies(key.state.dependencies))
    return key


def include_upper_bound(state: InterpreterState, key: AbstractValue) -> AbstractValue:
    """Return the `.loc` key `key` with its row slice converted to an exclusive upper bound."""
    if isinstance(key, SequenceValue) and key.is_tuple and key.state.values:
        rows, *columns = key.state.values
        is_slice = isinstance(rows, SliceValue)
        return make_tuple(include_upper_bound(state, rows), *columns) if is_slice else key
    if not isinstance(key, SliceValue) or is_none(key.upper) or not is_none(key.step):
        return key
    label = state.get_value_key(key.upper)
    if isinstance(label, int):
        return SliceValue(key.lower, ConstantValue(label + 1)) if label >= 0 else key
    if isinstance(key.upper, DataValue) and label not in state.loop_variant_keys:
        return SliceValue(key.lower, DataValue(key.upper.state._replace(key=InclusiveBound(label))))
    return key


def compute_key_selector(state: InterpreterState, key: AbstractValue, axis: Rows) -> RowSelector:
    """Return the selector for the rows of `axis` that `key` selects."""
    if isinstance(key, SliceValue):
        lower, upper = (
            None if is_none(end) else state.get_value_key(end) for end in (key.lower, key.upper)
        )
        if get_string(key.upper):  # a string is a label, with or without `.loc`
            upper = InclusiveBound(upper)
        selector = row_selectors.make_slice_selector(axis, lower, upper)
        if is_none(key.step) or state.get_value_key(key.step) in (1, -1):
            return selector
        return row_selectors.make_condition_selector(
            "stride", frozenset(), state.get_value_key(key.step), state.get_value_key(key.lower)
        )
    key = unwrap_index_tuple(key)
    if isinstance(key, SequenceValue) and key.state.is_exact and len(key.state.values) == 1:
        key = key.state.values[0]
    indexer = get_lineage(state, key)
    if isinstance(key, SequenceValue) and not any(
        isinstance(v, DataValue) for v in key.state.values
    ):
        return row_selectors.make_condition_selector(
            "listed", frozenset(), state.get_value_key(key)
        )
    if indexer.axes:
        return row_selectors.compute_index_selector(indexer, axis)
    if get_string(key):
        return row_selectors.make_condition_selector(
            "labelled", frozenset(), side=state.get_value_key(key)
        )
    single = row_selectors.make_position_selector(state, axis, state.get_value_key(key))
    if indexer.element_rows is None:
        return single
    iterated_rows = row_selectors.widen_over_iterations(state, indexer.element_rows, Lineage(), -1)
    wider = row_selectors.compute_index_selector(
        Lineage((iterated_rows,), index_kind="positions"), axis
    )
    return row_selectors.intersect_selectors(wider, single)
