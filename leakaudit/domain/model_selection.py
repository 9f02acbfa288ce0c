"""Detection of score-based selections and classification of their candidates."""

from collections import Counter
from collections.abc import Sequence

from leakaudit.domain.interpreter_state import InterpreterState, LoopFrame
from leakaudit.domain.lineage import Dependencies, Dependency, Lineage, is_filter_on_axis
from leakaudit.domain.recorder import (
    ColumnCondition,
    PendingEvaluation,
    PendingOperation,
    PendingSelection,
    SelectionMode,
    SweepKind,
)
from leakaudit.domain.series_marks import is_permuted
from leakaudit.domain.values import (
    AbstractValue,
    DictValue,
    Estimator,
    InstanceValue,
    SequenceValue,
    UnionValue,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import CandidateKind, Overlap, Rows

DISPERSION_FUNCTIONS = frozenset(["std", "nanstd", "stdev", "pstdev", "var", "variance", "sem"])
_MAX_COMPARED_PREDICTIONS = 24
_MAX_DEPTH = 4
_MIN_SWEEP_CALLS = 3
"""The number of times that one call must score the same predictions to be a threshold sweep."""


def get_score_steps(state: InterpreterState, value: Lineage) -> frozenset[int]:
    """Return the score steps that `value` derives from, excluding unaggregated per-row errors."""
    recorder = state.recorder
    if not recorder.evaluations_by_score:
        return frozenset()
    return frozenset(
        dependency.step
        for dependency in value.flatten_columns().dependencies
        if dependency.effect is None and dependency.step in recorder.evaluations_by_score
        if value.is_summary
        or not value.rank
        or not recorder.pending_operations[dependency.step].marker
    )


def reserve_selection_step(state: InterpreterState, span: SourceSpan) -> int:
    """Record and return a marker step that `resolve_selection` may turn into a selection."""
    return state.recorder.record_step(
        PendingOperation("choice", span, Rows(), frozenset(), frozenset(), marker="choice")
    )


def resolve_selection(
    state: InterpreterState,
    step: int,
    scores: frozenset[int],
    name: str,
    mode: SelectionMode,
    container: AbstractValue | None = None,
) -> Dependencies:
    """Record a selection at `step` if `scores` belong to multiple candidates."""
    recorder = state.recorder
    evaluations = [
        evaluation
        for item in sorted(scores)
        for evaluation in recorder.evaluations_by_score.get(item, ())
    ]
    if (candidate_kind := _classify_candidates(state, evaluations, mode, container)) is None:
        return frozenset()
    span, order = recorder.pending_operations[step].span, len(recorder.evaluations)
    recorder.mark_selection_inputs(frozenset(map(Dependency, scores)))
    recorder.selections[step] = PendingSelection(name, span, candidate_kind, scores, order, mode)
    return frozenset([Dependency(step)])


def record_selection(
    state: InterpreterState,
    scores: frozenset[int],
    name: str,
    mode: SelectionMode,
    span: SourceSpan,
    container: AbstractValue | None = None,
) -> Dependencies:
    """Record a selection over `scores` and return its dependency; empty without candidates."""
    return (
        resolve_selection(state, reserve_selection_step(state, span), scores, name, mode, container)
        if scores
        else frozenset()
    )


def record_top_rank_selection(
    state: InterpreterState, table: Lineage, axis: Rows, span: SourceSpan
) -> Dependencies:
    """Record the selection made by indexing one end of `axis`, if it is sorted by score."""
    if not state.recorder.evaluations_by_score or _is_single_row_lookup(table):
        return frozenset()
    ranking = (
        item.step
        for item in table.dependencies
        if item.step in state.recorder.evaluations_by_score and is_filter_on_axis(item, axis)
    )
    scores = (
        get_score_steps(state, table) if table.index_kind == "positions" else frozenset(ranking)
    )
    return record_selection(state, scores, "sorting", "pick", span)


def _is_single_row_lookup(column: Lineage) -> bool:
    """Return whether `column` is filtered by equality, so that indexing it selects nothing.

    An example is `table[table.name == "svm"].auc.values[0]`.
    """
    tests = (partition.split for partition in column.rows.get_partitions() if not partition.negated)
    return len(column.axes) == 1 and any(
        isinstance(test, ColumnCondition) and test.test == "equals" for test in tests
    )


def get_ranked_searches(state: InterpreterState, ranking: Dependencies) -> Dependencies:
    """Return the searches whose best candidate is identified by sorting the scores in `ranking`."""
    steps = {dependency.step for dependency in ranking}
    return frozenset(
        Dependency(step)
        for step, item in state.recorder.selections.items()
        if item.candidate_kind == "settings"
        and item.mode == "kept"
        and not steps.isdisjoint(item.scores)
    )


def _classify_candidates(
    state: InterpreterState,
    evaluations: Sequence[PendingEvaluation],
    mode: SelectionMode,
    container: AbstractValue | None,
) -> CandidateKind | None:
    if container in state.by_person or all(
        _is_permutation_test_score(state, evaluation) for evaluation in evaluations
    ):
        return None
    if sweep_kind := next(
        (evaluation.sweep_kind for evaluation in evaluations if evaluation.sweep_kind), None
    ):
        return sweep_kind
    if _has_competing_models(evaluations):
        return "models"
    # The maximum within one iteration does not compare different iterations.
    active_loops = {
        loop.serial
        for loop in state.loops
        if mode != "kept" and not accumulates_across_iterations(container, loop)
    }
    if repeated := [
        evaluation for evaluation in evaluations if not active_loops.issuperset(evaluation.loops)
    ]:
        if any(evaluation.is_retrained for evaluation in repeated):
            return "models"
        # Scoring one model on successively shuffled columns is permutation importance, not
        # selection.
        is_shuffled = all(
            state.shuffling_loops.issuperset(evaluation.loops) for evaluation in repeated
        )
        is_bootstrap = all(_is_resampled(evaluation.prediction.rows) for evaluation in repeated)
        return None if is_shuffled or is_bootstrap else "thresholds"
    if (
        max(Counter((item.span, item.prediction) for item in evaluations).values(), default=0)
        >= _MIN_SWEEP_CALLS
    ):
        return "thresholds"
    return _classify_split_candidates(state, evaluations, active_loops, mode)


def _is_resampled(rows: Rows) -> bool:
    return any(
        partition.side == "sampled" and not partition.negated for partition in rows.get_partitions()
    )


def accumulates_across_iterations(container: AbstractValue | None, loop: LoopFrame) -> bool:
    """Return whether `container` is a list or dict that was created before `loop` started."""
    return isinstance(container, (SequenceValue, DictValue)) and container.serial < loop.serial


def _is_permutation_test_score(state: InterpreterState, evaluation: PendingEvaluation) -> bool:
    """Return whether only the outcomes, not the features, are reshuffled for each `evaluation`."""
    is_redrawn = bool(evaluation.loops) and state.shuffling_loops.issuperset(evaluation.loops)
    return (
        is_redrawn
        and is_permuted(evaluation.truth)
        and not is_permuted(evaluation.prediction.fields)
    )


def _classify_split_candidates(
    state: InterpreterState,
    evaluations: Sequence[PendingEvaluation],
    active_loops: set[int],
    mode: SelectionMode,
) -> CandidateKind | None:
    """Return `"splits"` or `"folds"` if the selection is over data splits, or else None.

    The maximum fold score only summarizes a cross-validation, but the maximum over redrawn splits
    is a selection.
    """
    splits, scored = (
        state.recorder.splits,
        {evaluation.prediction.rows for evaluation in evaluations},
    )
    if len(scored) < 2 and any(rows.count_rows() for rows in scored):
        return None
    partitions = {
        partition for rows in scored for partition in rows.get_partitions() if not partition.negated
    }
    if any(
        state.recorder.redrawn_splits.get(partition.split, -1) not in (-1, *active_loops)
        for partition in partitions
    ):
        return "splits"
    folds = (
        partition
        for partition in partitions
        if partition.split in splits and splits[partition.split].repeats
    )
    is_ended = any(
        state.loop_variant_keys.get(partition.fold) not in active_loops for partition in folds
    )
    return "folds" if is_ended and mode != "value" else None


def _has_competing_models(evaluations: Sequence[PendingEvaluation]) -> bool:
    """Return whether `evaluations` score different models on the same rows."""
    predictions = list(dict.fromkeys(evaluation.prediction for evaluation in evaluations))
    return any(
        first.models != other.models
        and first.rows.compute_overlap(other.rows) is Overlap.YES
        and (first.rows.count_rows() is None or _are_same_rows(first.rows, other.rows))
        for first in predictions[:_MAX_COMPARED_PREDICTIONS]
        for other in predictions[-_MAX_COMPARED_PREDICTIONS:]
    )


def _are_same_rows(rows: Rows, others: Rows) -> bool:
    return rows.count_shared_rows(others) == rows.count_rows() == others.count_rows()


def record_sweep(state: InterpreterState, score: Lineage, sweep_kind: SweepKind) -> frozenset[int]:
    """Mark `score` as one score per value of `sweep_kind`, and return its score steps."""
    steps = get_score_steps(state, score)
    for evaluation in (
        evaluation for step in steps for evaluation in state.recorder.evaluations_by_score[step]
    ):
        evaluation.sweep_kind = sweep_kind
    return steps


def add_model_selections(
    state: InterpreterState, model: AbstractValue, dependencies: Dependencies, depth: int = 0
) -> AbstractValue:
    """Make later fits of `model` depend on the selections in `dependencies`; return `model`."""
    if not dependencies or depth > _MAX_DEPTH:
        return model
    if isinstance(model, Estimator):
        state.heap.set_state(
            model, model.state._replace(selections=model.state.selections | dependencies)
        )
        components = [child.estimator for child in model.children[-1:]]
    elif isinstance(model, InstanceValue):
        components = [model.base] if model.base else []
    else:
        components = list(model.options) if isinstance(model, UnionValue) else []
    for item in components:
        add_model_selections(state, item, dependencies, depth + 1)
    return model
