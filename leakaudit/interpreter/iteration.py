"""Computes the items that iterating over or unpacking an abstract value produces."""

from collections.abc import Hashable

from leakaudit.domain import row_selectors
from leakaudit.domain.branch_join import add_control_dependencies, join_alternatives
from leakaudit.domain.indexing import get_opaque_member
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    FileHandle,
    InstanceValue,
    LazySequence,
    SequenceValue,
    Splitter,
    UnionValue,
)
from leakaudit.interpreter.mappings import get_dict_keys
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.data_sources import read_source, snapshot_value
from leakaudit.transfer.groupby import get_axis_element, get_group_item
from leakaudit.transfer.reshaping import get_axis_labels
from leakaudit.transfer.splits import (
    add_validation_partition,
    convert_to_dataset,
    generate_folds,
    map_tables,
)


def get_known_items(state: InterpreterState, value: AbstractValue) -> list[AbstractValue] | None:
    """Return all items of `value`, or None if their number is not statically known."""
    if isinstance(value, DictValue):
        value = get_dict_keys(state, value)
    if isinstance(value, SequenceValue) and value.state.is_exact:
        return [
            add_control_dependencies(state, item, value.state.dependencies)
            for item in value.state.values
        ]
    return None


def get_symbolic_element(
    state: InterpreterState, value: AbstractValue, iteration_key: Hashable, span: SourceSpan
) -> AbstractValue:
    """Return one item that represents every item of `value`, at the position `iteration_key`."""
    if isinstance(value, DictValue):
        value = get_dict_keys(state, value)
    if isinstance(value, SequenceValue):
        items = [_rebind_to_iteration(state, item, iteration_key) for item in value.state.values]
        if not items:
            return add_control_dependencies(
                state,
                state.make_scalar(state.intern_key("item", iteration_key)),
                value.state.dependencies,
            )
        if all(
            isinstance(item, ConstantValue) and not isinstance(item.value, str) for item in items
        ):
            return add_control_dependencies(
                state,
                state.make_scalar(state.intern_key("item", value, iteration_key)),
                value.state.dependencies,
            )
        return add_control_dependencies(
            state, join_alternatives(state, items, iteration_key), value.state.dependencies
        )
    if isinstance(value, LazySequence):
        return value.element(iteration_key)
    if isinstance(value, Splitter):  # before scikit-learn 0.18, splitters were iterated
        return generate_folds(state, value, None, span).element(iteration_key)
    if isinstance(value, DatasetValue):
        return map_tables(value.tables, snapshot_value)
    if isinstance(value, FileHandle):
        return get_symbolic_element(state, read_source(state, value.path), iteration_key, span)
    if isinstance(value, UnionValue):
        return join_alternatives(
            state,
            [get_symbolic_element(state, option, iteration_key, span) for option in value.options],
            value.key,
        )
    if isinstance(value, InstanceValue):
        if value.cls and any("__iter__" in getattr(c, "names", ()) for c in value.cls.get_mro()):
            iterator = state.call_method(value, "__iter__", [], {}, span)
            return (
                state.make_unknown_value()
                if isinstance(iterator, InstanceValue)
                else get_symbolic_element(state, iterator, iteration_key, span)
            )
        return get_symbolic_element(
            state, convert_to_dataset(state, value, span), iteration_key, span
        )
    if isinstance(value, DataValue):
        item = _get_table_element(state, value.state, iteration_key, span)
        if value.state.kind == "array" and isinstance(item, DataValue) and item.state.axes:
            item.parent = value, None
        return item
    return state.make_scalar(state.intern_key("item", state.get_value_key(value), iteration_key))


def _rebind_to_iteration(
    state: InterpreterState, item: AbstractValue, iteration_key: Hashable
) -> AbstractValue:
    """Return `item`, which an earlier loop appended, as the item of the iteration
    `iteration_key`.
    """
    if isinstance(item, SequenceValue) and item.is_tuple and item.state.is_exact:
        values = (
            v if isinstance(v, SequenceValue) else _rebind_to_iteration(state, v, iteration_key)
            for v in item.state.values
        )
        return SequenceValue(item.state._replace(values=tuple(values)), is_tuple=True)
    if not isinstance(item, DataValue) or (item.state.axes and not item.state.element_rows):
        return item
    table = item.state._replace(key=state.intern_key("item", item.state.key, iteration_key))
    if (
        table.element_rows
        and (all_rows := row_selectors.widen_over_iterations(state, table.element_rows, table))
        != table.element_rows
    ):
        table = table._replace(
            element_rows=row_selectors.restrict_rows(
                all_rows, row_selectors.make_position_selector(state, all_rows, iteration_key)
            )
        )
    return DataValue(table)


def _get_table_element(
    state: InterpreterState, table: Lineage, iteration_key: Hashable, span: SourceSpan
) -> AbstractValue:
    if table.group_fields is not None:
        return get_group_item(state, table, iteration_key)
    if table.tag == "range":
        return state.make_number(iteration_key)
    if not table.axes:
        return DataValue(
            table._replace(
                key=state.intern_key("item", table.key, iteration_key), counted_rows=None
            )
        )
    if table.kind == "frame" and len(table.axes) > 1:
        table = get_axis_labels(state, table, 1)
    return DataValue(get_axis_element(state, table, 0, iteration_key, span))


def unpack_value(
    state: InterpreterState, value: AbstractValue, count: int, span: SourceSpan
) -> list[AbstractValue]:
    """Return the `count` values that an assignment such as `a, b = value` binds."""
    if (items := get_known_items(state, value)) is not None and len(items) == count:
        return items
    if isinstance(value, UnionValue):
        by_option = [unpack_value(state, option, count, span) for option in value.options]
        return [
            join_alternatives(state, values, value.key) for values in zip(*by_option, strict=True)
        ]
    if isinstance(value, InstanceValue) and value.cls:
        names = value.cls.definition.fields
        if len(names) == count:
            return [state.get_attribute(value, name, span) for name in names]
    if isinstance(value, DataValue):
        table = value.state
        if table.kind == "unknown" and table.axes:
            return [
                DataValue(get_opaque_member(state, table, position)) for position in range(count)
            ]
        if table.is_summary or not table.axes:
            keys = (state.intern_key("item", table.key, position) for position in range(count))
            return [DataValue(table._replace(key=key, counted_rows=None)) for key in keys]
    if items and count == 3 and (parts := add_validation_partition(state, items, span)):
        return parts
    if items:
        return [*items, *[items[-1]] * count][:count]
    return [state.get_item(value, ConstantValue(position), span) for position in range(count)]
