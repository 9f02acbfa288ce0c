"""Finds the lineage that one iteration of a loop passes to the next, and restarts the iteration."""

from collections.abc import Container
from typing import NamedTuple

from leakaudit.domain.heap import HeapChanges, HeapSlot
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import EMPTY_LINEAGE, Dependencies, Lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    DataValue,
    DictState,
    SequenceState,
    SequenceValue,
    serial_counter,
)


class CarriedContent(NamedTuple):
    """The `content` of a slot at the start of the next pass, and the `dependencies` it gained."""

    content: object
    dependencies: Dependencies


CarriedLineage = dict[HeapSlot, CarriedContent]


class Checkpoint(NamedTuple):
    """The size of the recorder and the serial number at the start of an iteration."""

    first_step: int
    evaluation_count: int
    serial: int


def create_checkpoint(state: InterpreterState) -> Checkpoint:
    recorder = state.recorder
    return Checkpoint(recorder.next_step, len(recorder.evaluations), next(serial_counter))


def find_carried_lineage(
    state: InterpreterState,
    checkpoint: Checkpoint,
    originals: HeapChanges,
    read_ids: Container[int],
) -> CarriedLineage:
    """Return the carried lineage that another pass would propagate, or an empty dict.

    `originals` has the content of each mutated slot at `checkpoint`, and `read_ids` has the `id` of
    each value that the iteration read.
    """
    carried = {}
    for slot, before in originals.items():
        if id(slot[0] if slot[1] is None else before) in read_ids:
            widened = _widen_content(state, before, state.heap.read_slot(slot))
            if widened.dependencies:
                carried[slot] = widened
    if carried and (
        _has_consumer(state, checkpoint, originals, carried)
        or _crosses_folds(state, checkpoint, carried)
    ):
        return carried
    return {}


def restart_iteration(
    state: InterpreterState, checkpoint: Checkpoint, originals: HeapChanges, carried: CarriedLineage
) -> None:
    """Restore the heap to `originals` plus `carried`, and discard the results since `checkpoint`.

    Learned steps remain in the recorder, because `carried` depends on them.
    """
    for slot, content in originals.items():
        state.heap.write_slot(slot, carried[slot].content if slot in carried else content)
    recorder = state.recorder
    del recorder.evaluations[checkpoint.evaluation_count :]
    for step in range(checkpoint.first_step, recorder.next_step):
        recorder.selections.pop(step, None)


def _widen_content(state: InterpreterState, before: object, after: object) -> CarriedContent:
    """Return `before` with the dependencies that it gained by becoming `after`."""
    if isinstance(before, DictState) and isinstance(after, DictState):
        pairs, dependencies = dict(before.pairs), EMPTY_LINEAGE.dependencies
        for identity, (key, value) in before.pairs.items():
            if identity in after.pairs:
                widened = _widen_content(state, value, after.pairs[identity][1])
                if widened.dependencies and isinstance(widened.content, AbstractValue):
                    pairs[identity] = key, widened.content
                    dependencies |= widened.dependencies
        return CarriedContent(before._replace(pairs=pairs), dependencies)
    if before == NONE and isinstance(after, DataValue):
        # A variable that is unset in the first iteration has its final value in later ones.
        is_index = bool(after.state.index_kind or after.state.selector)
        unset = after.state._replace(dependencies=frozenset())
        dependencies = _get_new_dependencies(state, unset, after) if is_index else frozenset()
        return CarriedContent(after, dependencies)
    dependencies = _get_new_dependencies(state, before, after)
    return CarriedContent(_add_dependencies(before, dependencies), dependencies)


def _get_content(content: object) -> Lineage | SequenceState | None:
    """Return the state of the table or list `content`, or None for any other value."""
    if isinstance(content, (DataValue, SequenceValue)):
        content = content.state
    if isinstance(content, Lineage):
        is_statistic = content.is_summary and not (content.index_kind or content.selector)
        return content if content.axes and not (is_statistic or content.predictions) else None
    return content if isinstance(content, SequenceState) else None


def _get_new_dependencies(state: InterpreterState, before: object, after: object) -> Dependencies:
    """Return the dependencies of `after` on learned steps that `before` lacks.

    Steps are compared by source span, because each pass records them again. Scores and markers are
    excluded: a selection represents their effect on later iterations.
    """
    old, new = _get_content(before), _get_content(after)
    if old is None or new is None or new.dependencies <= old.dependencies:
        return frozenset()
    # A buffer or an empty list collects results, unless it is a mask that a statistic updates.
    if isinstance(old, SequenceState) and not old.values:
        return frozenset()
    operations = state.recorder.pending_operations
    known = {(operations[item.step].span, item.effect) for item in old.dependencies}
    is_buffer = isinstance(old, Lineage) and bool(old.buffer_depth)
    return frozenset(
        dependency
        for dependency in new.dependencies - old.dependencies
        if not ((step := operations[dependency.step]).marker or step.is_score or step.is_chunk)
        and (step.span, dependency.effect) not in known
        and (not is_buffer or dependency.effect in (None, "filter"))
    )


def _has_consumer(
    state: InterpreterState, checkpoint: Checkpoint, originals: HeapChanges, carried: CarriedLineage
) -> bool:
    """Return whether a prediction or an assigned table lacks a step in `carried`."""
    steps = {dependency.step for item in carried.values() for dependency in item.dependencies}
    consumers = [
        evaluation.prediction.dependencies
        for evaluation in state.recorder.evaluations[checkpoint.evaluation_count :]
    ]
    for slot in originals:
        table = _get_content(state.heap.read_slot(slot))
        if isinstance(table, Lineage) and len(table.axes) > 1:
            consumers.append(table.dependencies)
    return any(
        not steps <= {dependency.step for dependency in dependencies} for dependencies in consumers
    )


def _crosses_folds(
    state: InterpreterState, checkpoint: Checkpoint, carried: CarriedLineage
) -> bool:
    """Return whether a rebound variable carries a step of one fold to the next fold's evaluation.

    A table that is mutated in place is excluded, because each fold may overwrite the same cells.
    """
    recorder = state.recorder
    scored_folds = {
        partition.fold
        for evaluation in recorder.evaluations[checkpoint.evaluation_count :]
        for partition in evaluation.prediction.rows.get_partitions()
        if state.loop_variant_keys.get(partition.fold, -1) > checkpoint.serial
    }
    return any(
        partition.fold in scored_folds
        for (_, name), item in carried.items()
        if name is not None
        for dependency in item.dependencies
        for partition in recorder.pending_operations[dependency.step].rows.get_partitions()
    )


def _add_dependencies(content: object, dependencies: Dependencies) -> object:
    if not dependencies:
        return content
    if isinstance(content, DataValue):
        return DataValue(content.state.add_dependencies(dependencies), content.parent)
    if isinstance(content, SequenceValue):
        merged = content.state.dependencies | dependencies
        return SequenceValue(content.state._replace(dependencies=merged), content.is_tuple)
    if isinstance(content, (Lineage, SequenceState)):
        return content._replace(dependencies=content.dependencies | dependencies)
    return content
