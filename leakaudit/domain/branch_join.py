"""Joins the values and heap changes of the branches of a conditional."""

from collections.abc import Hashable, Sequence
from typing import Any

from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.heap import HeapChanges
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage, merge_comparisons
from leakaudit.domain.model_selection import add_model_selections, get_score_steps
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    Estimator,
    FitState,
    SequenceState,
    SequenceValue,
    UnionValue,
    get_alternatives,
    get_string,
    is_none,
)
from leakaudit.records import Partition, PartitionKind

MAX_ALTERNATIVES = 12
_MAX_DEPTH = 4
_MAX_PARTITIONS = 24

Branches = Sequence[Partition]


def make_branch_partitions(key: Hashable, count: int) -> list[Partition]:
    return [Partition(PartitionKind.BRANCH, ("one of", key), side) for side in range(count)]


def join_alternatives(
    state: InterpreterState, values: Sequence[AbstractValue], key: Hashable = None
) -> AbstractValue:
    """Return the join of the alternatives `values`. Joins with equal `key` share their branches."""
    key = state.create_unique_key() if key is None else key
    return join_values(state, values, make_branch_partitions(key, len(values)))


def join_values(
    state: InterpreterState, values: Sequence[AbstractValue], branches: Branches, depth: int = 0
) -> AbstractValue:
    """Return the join of `values`, each of which is conditional on its entry in `branches`.

    `None` and empty containers are discarded in favour of other values.
    """
    pairs = list(zip(values, branches, strict=True))
    if all(value is values[0] for value in values):
        return values[0] if values else NONE
    if not all(
        isinstance(option, ConstantValue) for value in values for option in get_alternatives(value)
    ):
        pairs = [pair for pair in pairs if not is_none(pair[0])]
    if any(
        isinstance(value, DataValue) and not value.state.is_data_independent for value, _ in pairs
    ):
        pairs = [pair for pair in pairs if not _is_empty_sequence(pair[0])]
    values, branches = [value for value, _ in pairs], [branch for _, branch in pairs]
    if len(values) == 1 or depth > _MAX_DEPTH:
        return values[0]
    if sequences := _require_all_instances(values, SequenceValue):
        return SequenceValue(
            _join_sequence_states(
                state, [sequence.state for sequence in sequences], branches, depth
            ),
            sequences[0].is_tuple,
        )
    if dicts := _require_all_instances(values, DictValue):
        return DictValue(
            _join_dict_states(state, [mapping.state for mapping in dicts], branches, depth),
            dicts[0].default,
        )
    if any(isinstance(v, DataValue) for v in values) and all(map(_is_data_like, values)):
        return DataValue(
            _join_lineage(state, [get_lineage(state, value) for value in values], branches)
        )
    options = tuple(dict.fromkeys(option for value in values for option in get_alternatives(value)))
    if len(options) == 1:
        return options[0]
    key = state.intern_key(
        "either", *branches, *map(state.get_value_key, values[:MAX_ALTERNATIVES])
    )
    if not all(get_string(option) for option in options):
        options = _limit_alternatives(options)
    return UnionValue(options, key)


def _require_all_instances(values: Sequence[AbstractValue], kind: type) -> list[Any]:
    return list(values) if all(isinstance(value, kind) for value in values) else []


def _is_empty_sequence(value: AbstractValue) -> bool:
    return isinstance(value, SequenceValue) and not value.state.values


def _is_data_like(value: AbstractValue) -> bool:
    if isinstance(value, SequenceValue):
        return not value.is_tuple and all(
            isinstance(v, (DataValue, ConstantValue)) for v in value.state.values
        )
    return all(isinstance(option, (DataValue, ConstantValue)) for option in get_alternatives(value))


def _limit_alternatives(options: tuple[AbstractValue, ...]) -> tuple[AbstractValue, ...]:
    """Return at most `MAX_ALTERNATIVES` of `options`.

    Above the limit, estimators with the same step, form and components are deduplicated first.
    """
    if len(options) <= MAX_ALTERNATIVES:
        return options
    kinds = {
        (v.entry.step, v.entry.form, v.children) if isinstance(v, Estimator) else v: v
        for v in options
    }
    return tuple(kinds.values())[:MAX_ALTERNATIVES]


def _join_lineage(
    state: InterpreterState, operands: Sequence[Lineage], branches: Branches
) -> Lineage:
    key = state.intern_key("join", *branches, *(operand.key for operand in operands))
    populated = [
        operand for operand in operands if not (operand.buffer_depth or operand.is_data_independent)
    ]
    for axis in range(min((len(operand.axes) for operand in populated), default=0)):
        if len({operand.axes[axis].get_canonical_rows() for operand in populated}) > 1:
            operands = [
                _restrict_to_branch(operand, axis, branch)
                for operand, branch in zip(operands, branches, strict=True)
            ]
    return merge_lineages(operands)._replace(key=key)


def _restrict_to_branch(table: Lineage, axis: int, branch: Partition) -> Lineage:
    if axis >= len(table.axes) or len(table.axes[axis].get_partitions()) > _MAX_PARTITIONS:
        return table
    return row_selectors.replace_axis(table, axis, table.axes[axis].add_partitions(branch))


def _join_sequence_states(
    state: InterpreterState, states: Sequence[SequenceState], branches: Branches, depth: int
) -> SequenceState:
    dependencies = frozenset().union(*(branch_state.dependencies for branch_state in states))
    if all(
        branch_state.is_exact and len(branch_state.values) == len(states[0].values)
        for branch_state in states
    ):
        by_position = zip(*(branch_state.values for branch_state in states), strict=True)
        return SequenceState(
            tuple(join_values(state, values, branches, depth + 1) for values in by_position),
            True,
            dependencies,
        )
    return SequenceState(
        tuple(dict.fromkeys(v for branch_state in states for v in branch_state.values)),
        False,
        dependencies,
    )


def _join_dict_states(
    state: InterpreterState, states: Sequence[DictState], branches: Branches, depth: int
) -> DictState:
    pairs = {}
    for key in dict.fromkeys(key for branch_state in states for key in branch_state.pairs):
        candidates = [
            (s.pairs[key], branch)
            for s, branch in zip(states, branches, strict=True)
            if key in s.pairs
        ]
        values = [value for (_, value), _ in candidates]
        pairs[key] = (
            candidates[0][0][0],
            join_values(state, values, [branch for _, branch in candidates], depth + 1),
        )
    return DictState(
        pairs, frozenset().union(*(branch_state.dependencies for branch_state in states))
    )


def merge_branch_changes(
    state: InterpreterState,
    changes: Sequence[HeapChanges],
    branches: Branches,
    control_dependencies: Dependencies,
) -> None:
    """Write the join of `changes` to the heap. Every branch must already be rolled back."""
    slots = list(dict.fromkeys(slot for change in changes for slot in change))
    # Objects come first, since merging two names reads the objects that they are bound to.
    for slot in sorted(slots, key=lambda slot: slot[1] is not None):
        before = state.heap.read_slot(slot)
        candidates = [
            (c.get(slot, before), branch) for c, branch in zip(changes, branches, strict=True)
        ]
        contents = [content for content, _ in candidates if content is not None]
        present = [branch for content, branch in candidates if content is not None]
        if contents:
            state.heap.write_slot(
                slot, _join_slot_contents(state, contents, present, control_dependencies)
            )


def propagate_comparisons(
    state: InterpreterState,
    changes: Sequence[HeapChanges],
    condition: Lineage,
    dependencies: Dependencies,
) -> None:
    """Add the comparisons of `condition` to each variable that `changes` set to a boolean.

    Such a flag is equivalent to the condition, and has its control `dependencies`.
    """
    for change in changes if condition.comparisons and len(changes) > 1 else ():
        for slot, content in change.items():
            if isinstance(content, ConstantValue) and isinstance(content.value, bool):
                merged = get_lineage(state, state.heap.read_slot(slot))
                flag = merged.add_dependencies(dependencies)._replace(
                    key=merged.key or state.create_unique_key(),
                    comparisons=merge_comparisons((merged, condition)),
                )
                state.heap.write_slot(slot, DataValue(flag))


def propagate_row_condition(
    state: InterpreterState, changes: Sequence[HeapChanges], condition: Lineage
) -> None:
    """Add the fields of the per-row `condition` to each per-row scalar that `changes` assign."""
    if not condition.may_be_row_scalar or len(changes) < 2:
        return
    for slot in dict.fromkeys(slot for change in changes for slot in change):
        value = state.heap.read_slot(slot)
        if isinstance(value, DataValue) and value.state.element_rows and not value.state.axes:
            fields = value.state.fields | condition.fields
            state.heap.write_slot(slot, DataValue(value.state._replace(fields=fields)))


def _join_slot_contents(
    state: InterpreterState,
    contents: list[Any],
    branches: Branches,
    control_dependencies: Dependencies,
) -> object:
    first = contents[0]
    if isinstance(first, AbstractValue):
        joined = join_values(state, contents, branches)
        if isinstance(joined, SequenceValue) and joined.is_tuple:
            return _add_member_selections(state, joined, control_dependencies)
        return add_control_dependencies(state, joined, control_dependencies)
    if len(contents) == 1:
        return first
    if isinstance(first, Lineage):
        return _join_lineage(state, contents, branches)
    if isinstance(first, SequenceState):
        return _join_sequence_states(state, contents, branches, 0)
    if isinstance(first, DictState):
        return _add_entry_selections(
            state, _join_dict_states(state, contents, branches, 0), contents, control_dependencies
        )
    fits: list[FitState] = contents
    refitted = [fit.refitted for fit in fits if fit.refitted]
    return max(fits, key=lambda fit: len(fit.steps))._replace(
        steps=tuple(dict.fromkeys(step for fit in fits for step in fit.steps)),
        refitted=join_alternatives(state, refitted) if refitted else None,
        initialization_loops=max((fit.initialization_loops for fit in fits), key=len),
    )


def _add_member_selections(
    state: InterpreterState, joined: SequenceValue, dependencies: Dependencies
) -> SequenceValue:
    """Return the tuple `joined` with the selections in `dependencies` added to each member."""
    if not (selections := frozenset(map(Dependency, state.recorder.get_selections(dependencies)))):
        return joined
    members = (add_control_dependencies(state, item, selections) for item in joined.state.values)
    return SequenceValue(joined.state._replace(values=tuple(members)), is_tuple=True)


def _add_entry_selections(
    state: InterpreterState,
    joined: DictState,
    branches: Sequence[DictState],
    dependencies: Dependencies,
) -> DictState:
    """Add the selections in `dependencies` to each entry of `joined` that differs between
    `branches`.
    """
    markers = frozenset(
        dependency
        for dependency in dependencies
        if state.recorder.pending_operations[dependency.step].marker == "choice"
    )
    if not markers:
        return joined
    pairs = dict(joined.pairs)
    for identity, (key, value) in joined.pairs.items():
        if any(branch.pairs.get(identity) != (key, value) for branch in branches):
            pairs[identity] = key, add_control_dependencies(state, value, markers)
    return joined._replace(pairs=pairs)


def add_control_dependencies(
    state: InterpreterState, value: AbstractValue, dependencies: Dependencies
) -> AbstractValue:
    """Return `value` with the control `dependencies` of the condition that selected it.

    They apply to names, indices and scalars; whole tables are unchanged.
    """
    if not dependencies:
        return value
    add_model_selections(
        state, value, frozenset(map(Dependency, state.recorder.get_selections(dependencies)))
    )
    if isinstance(value, DataValue) and value.state.axes and get_score_steps(state, value.state):
        markers = (
            dependency
            for dependency in dependencies
            if state.recorder.pending_operations[dependency.step].marker == "choice"
        )
        return DataValue(
            value.state.add_dependencies(dependencies if value.state.index_kind else list(markers))
        )
    if isinstance(value, SequenceValue) and not value.is_tuple:
        return SequenceValue(
            value.state._replace(dependencies=value.state.dependencies | dependencies)
        )
    if isinstance(value, DataValue) and (not value.state.axes or value.state.index_kind):
        return DataValue(value.state.add_dependencies(dependencies))
    if isinstance(value, UnionValue) and all(
        isinstance(option, ConstantValue) for option in value.options
    ):
        return DataValue(Lineage(key=value.key, dependencies=dependencies))
    return value
