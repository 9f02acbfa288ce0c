"""Decides whether a branch on a comparison of scores selects a candidate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leakaudit.domain.heap import HeapChanges
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    ComparisonOperand,
    Dependencies,
    Dependency,
    Lineage,
    ScoreComparison,
)
from leakaudit.domain.model_selection import (
    DISPERSION_FUNCTIONS,
    accumulates_across_iterations,
    record_selection,
    reserve_selection_step,
    resolve_selection,
)
from leakaudit.domain.score_comparisons import get_value_scores, is_term_of
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    InstanceValue,
    SequenceState,
    SequenceValue,
)

_MAX_NESTING_DEPTH = 3


class Replacement(NamedTuple):
    """An arm's replacement of `old` by `new`. For an added entry, `old` is the container."""

    old: AbstractValue
    new: AbstractValue


class BranchSelection:
    """The selection that a branch on `condition` makes if an arm retains the better score.

    With `is_next_iteration`, equal score steps on both sides represent different iterations.
    """

    def __init__(
        self, state: InterpreterState, condition: Lineage, *, is_next_iteration: bool
    ) -> None:
        self._state, self._condition, self._write_count = state, condition, state.write_count
        self._comparisons = [
            comparison
            for comparison in condition.comparisons
            if is_next_iteration or comparison.left.scores != comparison.right.scores
        ]
        self._running_extrema = [
            step
            for step in state.recorder.get_selections(condition.dependencies)
            if _is_running_extremum(state, step)
        ]
        self._step = (
            reserve_selection_step(state, self._comparisons[0].span) if self._comparisons else None
        )
        self.dependencies: Dependencies = (
            frozenset() if self._step is None else frozenset([Dependency(self._step)])
        )
        """The marker that the values assigned in the arms depend on."""

    def resolve(self, changes: Sequence[HeapChanges], *, ends_loop: bool) -> None:
        """Record the selection, given the `changes` of each arm before they are merged.

        An arm that only increments a counter selects nothing. With `ends_loop`, the loop stops at
        the compared score, which selects that iteration whatever the threshold is.
        """
        if not (self._condition.comparisons or self._running_extrema):
            return
        state = self._state
        ends_loop = ends_loop and not self._is_convergence_test()
        has_effect = ends_loop or not all(
            _is_counter(content) for change in changes for content in change.values()
        )
        if has_effect or state.write_count > self._write_count:
            for step in self._running_extrema:
                state.recorder.selections[step].mode = "kept"
        replacements = list(_find_replacements(state, changes))
        if self._step is None:
            self._resolve_equal_scores(replacements)
            return
        for comparison in self._comparisons if has_effect else ():
            left, right = comparison.left.scores, comparison.right.scores
            if ends_loop or (left and right) or _has_running_best(state, comparison, replacements):
                selection = resolve_selection(state, self._step, left | right, "if", "kept")
                if ends_loop and not (left and right):
                    # Every score of the last iteration is a score of the selected candidate.
                    state.recorder.mark_reported(selection)
                return

    def _resolve_equal_scores(self, replacements: Sequence[Replacement]) -> None:
        """Record a selection if two elements of one list of scores are compared and one is kept."""
        state = self._state
        for left, right, span in self._condition.comparisons if state.loops else ():
            if any(
                is_term_of(state, old, operand) and get_value_scores(state, new)
                for old, new in replacements
                for operand in (left, right)
            ):
                selection = record_selection(state, left.scores, "if", "kept", span)
                state.recorder.mark_reported(selection)

    def _is_convergence_test(self) -> bool:
        operations = self._state.recorder.pending_operations
        return bool(self._comparisons) and any(
            operations[dependency.step].name in DISPERSION_FUNCTIONS
            for dependency in self._condition.dependencies
        )


def _is_running_extremum(state: InterpreterState, step: int) -> bool:
    """Return whether the selection `step` is an extremum of the innermost loop's scores so far."""
    selection = state.recorder.selections[step]
    if not state.loops or step < state.loops[-1].first_step or selection.mode == "kept":
        return False
    return any(
        state.loops[-1].serial in evaluation.loops
        for score in selection.scores
        for evaluation in state.recorder.evaluations_by_score[score]
    )


def _has_running_best(
    state: InterpreterState, comparison: ScoreComparison, replacements: Sequence[Replacement]
) -> bool:
    """Return whether a term of `comparison` without a score has one in the next iteration."""
    operands = comparison.left, comparison.right
    return any(_reads_growing_list(state, operand) for operand in operands) or any(
        any(is_term_of(state, old, operand) for operand in operands)
        and not get_value_scores(state, old)
        and get_value_scores(state, new)
        for old, new in replacements
    )


def _reads_growing_list(state: InterpreterState, operand: ComparisonOperand) -> bool:
    """Return whether `operand` reduces a list that the innermost loop has not yet appended to."""
    return bool(state.loops and not operand.scores) and any(
        isinstance(term, SequenceValue)
        and len(term.state.values) < 2
        and accumulates_across_iterations(term, state.loops[-1])
        for term in operand.terms
    )


def _find_replacements(
    state: InterpreterState, changes: Sequence[HeapChanges]
) -> Iterator[Replacement]:
    for change in changes:
        for slot, content in change.items():
            owner, name = slot
            if isinstance(owner, DataValue):
                yield Replacement(owner, DataValue(content))
            elif (before := state.heap.read_slot(slot)) is not None:
                yield from _pair_contents(before, content, owner if name is None else before)
            else:
                # In `score if score > best else best`, the old value is the other arm's result.
                alternatives = (other[slot] for other in changes if slot in other)
                pairs = (
                    pair for other in alternatives for pair in _pair_contents(other, content, other)
                )
                yield from (pair for pair in pairs if _is_loop_carried(pair.old))


def _pair_contents(
    old: object, new: object, container: AbstractValue, depth: int = 0
) -> Iterator[Replacement]:
    """Yield the replacement of `old` by `new`, and those of their corresponding members."""
    if isinstance(old, AbstractValue) and isinstance(new, AbstractValue):
        yield Replacement(old, new)
    if old is new or depth >= _MAX_NESTING_DEPTH:
        return
    old_members = _get_members(old)
    for key, member in _get_members(new).items():
        if (previous := old_members.get(key)) is None:
            yield Replacement(container, member)
        elif previous is not member:
            yield from _pair_contents(previous, member, previous, depth + 1)


def _get_members(content: object) -> dict[object, AbstractValue]:
    if isinstance(content, (SequenceValue, DictValue)):
        content = content.state
    if isinstance(content, SequenceState):
        return dict(enumerate(content.values))
    if isinstance(content, DictState):
        return {key: value for key, (_, value) in content.pairs.items()}
    return dict(content.names.items()) if isinstance(content, InstanceValue) else {}


def _is_loop_carried(value: AbstractValue) -> bool:
    return isinstance(value, DataValue) and bool(value.state.buffer_depth)


def _is_counter(content: object) -> bool:
    if isinstance(content, ConstantValue):
        return isinstance(content.value, int)
    return (
        isinstance(content, DataValue)
        and content.state.is_data_independent
        and not content.state.buffer_depth
    )
