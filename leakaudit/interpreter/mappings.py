"""Models operations on dicts."""

from collections.abc import Hashable, Mapping, Sequence

from leakaudit.domain import row_selectors
from leakaudit.domain.branch_join import add_control_dependencies, join_alternatives
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.lineage import apply_effect
from leakaudit.domain.pooling import note_entry
from leakaudit.domain.symbolic_strings import is_concrete_constant, may_keys_be_equal
from leakaudit.domain.table_conversion import get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    SequenceState,
    SequenceValue,
    get_alternatives,
    is_table,
    make_tuple,
)
from leakaudit.interpreter.sequences import mark_per_fold
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import PartitionKind

_Pairs = Mapping[Hashable, tuple[AbstractValue, AbstractValue]]


def set_dict_item(
    state: InterpreterState, mapping: DictValue, key: AbstractValue, value: AbstractValue
) -> None:
    entries = mapping.state
    pairs = _insert_pairs(state, entries, {state.get_value_key(key): (key, value)})
    note_entry(state, mapping)
    state.heap.set_state(
        mapping, DictState(pairs, entries.dependencies | state.get_control_dependencies(mapping))
    )


def _insert_pairs(state: InterpreterState, entries: DictState, inserted: _Pairs) -> _Pairs:
    """Return the pairs of `entries` and `inserted`. An unknown key may overwrite any setting."""
    pairs = dict(entries.pairs)
    for key, value in inserted.values():
        for identity, (other, previous) in () if is_concrete_constant(key) else list(pairs.items()):
            if is_concrete_constant(other) and may_keys_be_equal(key, other):
                pairs[identity] = other, join_overwritten_setting(state, previous, value)
    return {**pairs, **inserted}


def join_overwritten_setting(
    state: InterpreterState, previous: AbstractValue, value: AbstractValue
) -> AbstractValue:
    """Return the value of a slot that held `previous` and may have been assigned `value`.

    Only constants are affected, also in a nested dict, because they decide conditions.
    """
    if isinstance(previous, ConstantValue):
        return join_alternatives(state, [previous, value])
    if not (isinstance(previous, DictValue) and isinstance(value, DataValue)):
        return previous
    for identity, (key, item) in previous.state.pairs.items():
        if isinstance(item, ConstantValue):
            pairs = {**previous.state.pairs, identity: (key, state.make_scalar())}
            state.heap.set_state(previous, previous.state._replace(pairs=pairs))
    return previous


def get_dict_item(
    state: InterpreterState,
    mapping: DictValue,
    key: AbstractValue,
    span: SourceSpan,
    default: AbstractValue | None = None,
) -> AbstractValue:
    pairs, identity = mapping.state.pairs, state.get_value_key(key)
    if identity in pairs:
        return pairs[identity][1]
    candidates = [
        (other, value) for other, value in pairs.values() if may_keys_be_equal(key, other)
    ]
    if mapping.default is not None and (is_concrete_constant(key) or not candidates):
        return _insert_default_value(
            state, mapping, key, state.call_value(mapping.default, [], {}, span)
        )
    if not candidates:
        return default or state.make_unknown_value(state.intern_key("entry", mapping, identity))
    candidate_values = [
        _specialize_for_key(state, value, state.get_value_key(other), key)
        for other, value in candidates
    ]
    result = join_alternatives(
        state, candidate_values, state.intern_key("entry", len(candidate_values), identity)
    )
    if identity in state.loop_variant_keys:
        result = mark_per_fold(result)
    key_lineage = get_lineage(state, key)
    is_scalar = all(
        isinstance(v, (ConstantValue, DataValue)) and not is_table(v)
        for v in get_alternatives(result)
    )
    if key_lineage.element_rows and is_scalar:  # a per-row lookup, as in a vocabulary
        dependencies = apply_effect(
            get_dependencies(state, mapping), "encode", span, key_lineage.rows
        )
        predictions = key_lineage.predictions | get_lineage(state, result).predictions
        return DataValue(
            key_lineage.add_dependencies(dependencies)
            .clear_value_tags()
            ._replace(predictions=predictions)
        )
    return add_control_dependencies(state, result, key_lineage.dependencies)


def _specialize_for_key(
    state: InterpreterState, value: AbstractValue, stored_key: Hashable, key: AbstractValue
) -> AbstractValue:
    """Return `value`, which a loop stored for each group under `stored_key`, as the group `key`."""
    if (
        isinstance(value, SequenceValue)
        and (key_lineage := get_lineage(state, key)).element_rows
        and not value.state.is_exact
    ):
        group = get_lineage(state, value)
        return DataValue(
            group._replace(
                fields=group.fields | key_lineage.fields, element_rows=key_lineage.element_rows
            )
        )
    if not (isinstance(value, DataValue) and value.state.axes):
        return value
    rows = value.state.rows
    keyed_partitions = {
        partition
        for partition in rows.get_partitions()
        if partition.kind is PartitionKind.RULE and partition.side == stored_key
    }
    if not keyed_partitions or not isinstance(key, ConstantValue):
        return value
    rows = rows.remove_partitions(keyed_partitions).add_partitions(
        *(partition._replace(side=state.get_value_key(key)) for partition in keyed_partitions)
    )
    return DataValue(row_selectors.replace_axis(value.state, 0, rows))


def _insert_default_value(
    state: InterpreterState, mapping: DictValue, key: AbstractValue, value: AbstractValue
) -> AbstractValue:
    if isinstance(value, (SequenceValue, DictValue)):
        # treat the value as created together with the dict
        value.serial = mapping.serial
    set_dict_item(state, mapping, key, value)
    grouping = frozenset(
        dependency for dependency in get_dependencies(state, key) if dependency.effect is None
    )
    state.heap.set_state(
        mapping, mapping.state._replace(dependencies=mapping.state.dependencies | grouping)
    )
    return value


def get_dict_keys(state: InterpreterState, mapping: DictValue) -> SequenceValue:
    keys = tuple(key for key, _ in mapping.state.pairs.values())
    is_exact = all(map(is_concrete_constant, keys)) and not mapping.is_ranked
    return SequenceValue(SequenceState(keys, is_exact, mapping.state.dependencies))


def call_dict_method(
    state: InterpreterState,
    mapping: DictValue,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue | None:
    """Call the method `name` of `mapping`, or return None if it is not a modelled dict method."""
    first, second, *_ = (*args, NONE, NONE)
    if name in ("keys", "values", "items", "iteritems"):
        keys, pairs = get_dict_keys(state, mapping), mapping.state.pairs.values()
        if name == "keys":
            return keys
        values = (v if name == "values" else make_tuple(k, v) for k, v in pairs)
        view = SequenceValue(keys.state._replace(values=tuple(values)))
        # the view covers all iterations that filled the dict
        view.serial = mapping.serial
        return view
    if name in ("get", "pop"):
        if isinstance(second, ConstantValue):
            second = ConstantValue(second.value, (mapping,))
        item = get_dict_item(state, mapping, first, span, second)
        if name == "pop" and is_concrete_constant(first):
            removed = state.get_value_key(first)
            remaining = {key: pair for key, pair in mapping.state.pairs.items() if key != removed}
            state.heap.set_state(mapping, mapping.state._replace(pairs=remaining))
        return item
    if name == "setdefault":
        existing = mapping.state.pairs.get(state.get_value_key(first))
        return existing[1] if existing else _insert_default_value(state, mapping, first, second)
    if name == "update":
        update_dict(state, mapping, args, keywords, span)
        return NONE
    return DictValue(mapping.state, mapping.default) if name == "copy" else None


def update_dict(
    state: InterpreterState,
    mapping: DictValue,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> None:
    def store_pair(pair: AbstractValue) -> AbstractValue:
        set_dict_item(
            state,
            mapping,
            state.get_item(pair, ConstantValue(0), span),
            state.get_item(pair, ConstantValue(1), span),
        )
        return NONE

    for other in args[:1]:
        if isinstance(other, DictValue):
            entries = mapping.state
            state.heap.set_state(
                mapping,
                DictState(
                    _insert_pairs(state, entries, other.state.pairs),
                    entries.dependencies | other.state.dependencies,
                ),
            )
        else:
            state.map_elements(other, span, store_pair)
    for name, value in keywords.items():
        set_dict_item(state, mapping, ConstantValue(name), value)
