"""Detection of evaluations, which are comparisons of predictions with true outcomes."""

from collections.abc import Iterable, Sequence

from leakaudit.domain.concatenation import union_rows
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    Dependencies,
    Dependency,
    Fields,
    Lineage,
    Prediction,
    apply_effect,
    is_filter_on_axis,
    sort_predictions,
)
from leakaudit.domain.recorder import EvaluationOrigin, PendingEvaluation, PendingOperation
from leakaudit.domain.values import Estimator
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows


def find_predictions(
    state: InterpreterState, value: Lineage, truth: Fields, span: SourceSpan
) -> list[Prediction]:
    """Return the predictions in `value`, from a library model or a user-defined model.

    A user-defined model is a step that learned from features and `truth` and was then applied to
    rows.
    """
    if value.predictions:
        return sort_predictions(value.predictions)
    pending_operations = state.recorder.pending_operations
    chunks = [
        pending_operations[step]
        for step in sorted({dependency.step for dependency in value.dependencies})
        if pending_operations[step].is_chunk
    ]
    rows = value.element_rows if value.element_rows and not value.axes else value.rows
    candidates = [(chunk.rows, chunk.dependencies, chunk.inputs) for chunk in chunks]
    return [
        Prediction(models, state.apply_path_condition(rows), dependencies, fields, span)
        for rows, dependencies, fields in candidates or [(rows, value.dependencies, value.fields)]
        if (models := _find_user_defined_models(state, rows, dependencies, fields, truth))
    ]


def _find_user_defined_models(
    state: InterpreterState, rows: Rows, dependencies: Dependencies, fields: Fields, truth: Fields
) -> tuple[int, ...]:
    recorder = state.recorder
    outcome = recorder.expand_fields(truth) - recorder.expand_fields(fields)
    models = {
        dependency.step
        for dependency in dependencies
        if dependency.effect not in (None, "filter", "resample")
        and not (
            (pending := recorder.pending_operations[dependency.step]).is_score
            or pending.is_chunk
            or pending.marker
        )
        and (pending.role in (None, "model"))
        and not _is_feature_axis(rows, pending.rows)
        and (
            pending.target is not None
            or recorder.mixes_outcome(pending, outcome)
            or recorder.get_class_partitions(pending.rows, outcome) - rows.get_partitions()
        )
    }
    return tuple(sorted(models))


def _is_feature_axis(rows: Rows, trained: Rows) -> bool:
    """Return whether `rows` is the other axis of the table of `trained`, as for feature
    importances.
    """
    tables = [
        {b.source[0][0] for b in row_set.blocks if isinstance(b.source[0], tuple)}
        for row_set in (rows, trained)
    ]
    return bool(tables[0] & tables[1] - {"groups"}) and not rows.shares_source(trained)


def record_prediction(
    state: InterpreterState,
    models: tuple[int, ...],
    table: Lineage,
    span: SourceSpan,
    network: Estimator | None = None,
) -> Lineage:
    """Record a prediction by `models` for the rows of `table`, and return its lineage."""
    rows, key = table.rows, state.create_unique_key()
    dependencies = frozenset(
        dependency
        for dependency in table.dependencies
        if not state.recorder.is_same_axis_filter(dependency)
    )
    prediction = Prediction(
        models, state.apply_path_condition(rows), dependencies, table.fields, span, network
    )
    state.recorder.record_evaluation(
        PendingEvaluation(prediction, span, "prediction", frozenset(), "prediction")
    )
    return Lineage(
        axes=(rows,),
        kind="array",
        key=key,
        fields=frozenset([("predicted", key)]),
        dependencies=dependencies
        | apply_effect(frozenset(map(Dependency, models)), "encode", span, rows),
        predictions=frozenset([prediction]),
    )


def record_evaluation_in_context(
    state: InterpreterState, evaluation: PendingEvaluation, dependencies: Dependencies = frozenset()
) -> PendingEvaluation:
    """Record `evaluation` with the loops that repeat it and the selections in `dependencies`."""
    evaluation.upstream_selections, splits = (
        state.recorder.get_selections(dependencies),
        state.recorder.splits,
    )
    if evaluation.prediction.span in state.staged_prediction_spans:
        evaluation.sweep_kind = "stopping points"
    if state.loops:
        partitions = evaluation.prediction.rows.get_partitions()
        variant_loops = {
            state.loop_variant_keys.get(key)
            for partition in partitions
            for key in (partition.fold, partition.side)
        }
        holdout_splits = [
            splits[p.split] for p in partitions if p.split in splits and p.fold is None
        ]
        invariant_loops = [loop for loop in state.loops if loop.serial not in variant_loops]
        if invariant_loops and not any(split.repeats for split in holdout_splits):
            evaluation.loops = tuple(loop.serial for loop in invariant_loops)
            evaluation.is_retrained = (
                max(evaluation.prediction.models, default=-1) >= invariant_loops[0].first_step
            )
    return state.recorder.record_evaluation(evaluation)


def record_outcome_comparison(
    state: InterpreterState, a: Lineage, b: Lineage, span: SourceSpan
) -> Dependencies:
    """Record an evaluation if one of `a` and `b` is a prediction and the other an outcome.

    User-defined metrics are built on `predicted == truth` and `predicted - truth`.
    """
    if bool(a.predictions) and bool(b.predictions):
        return frozenset()
    evaluations = []
    for predicted, truth in ((a, b), (b, a)):
        if (
            truth.rank
            and not truth.predictions
            and predicted.rank
            and _may_be_outcomes(truth, predicted)
        ):
            for prediction in find_predictions(state, predicted, truth.fields, span):
                evaluation = PendingEvaluation(
                    prediction, span, "comparison", truth.fields, is_logged=True
                )
                evaluations.append(
                    record_evaluation_in_context(state, evaluation, predicted.dependencies)
                )
    return _record_comparison_marker(state, evaluations, span)


def record_class_comparison(
    state: InterpreterState, predicted: Lineage, span: SourceSpan
) -> Dependencies:
    """Record an evaluation if `predicted` is restricted to one outcome class.

    `predicted[y == 1] > threshold` counts true positives, and `predicted[y == 1] > predicted[y ==
    0]` counts concordant pairs.
    """
    recorder, evaluations = state.recorder, []
    for prediction in sort_predictions(predicted.predictions):
        truth = frozenset().union(
            *(recorder.pending_operations[s].target or () for s in prediction.models)
        )
        if classes := recorder.get_class_partitions(predicted.rows, truth - prediction.fields):
            unrestricted = prediction._replace(rows=prediction.rows.remove_partitions(classes))
            evaluations.append(
                record_evaluation_in_context(
                    state,
                    PendingEvaluation(unrestricted, span, "comparison", truth),
                    predicted.dependencies,
                )
            )
    return _record_comparison_marker(state, evaluations, span)


def record_stratified_evaluations(
    state: InterpreterState, groups: Sequence[Lineage], metric: str, span: SourceSpan
) -> list[PendingEvaluation]:
    """Record and return an evaluation if `groups` are outcomes that a prediction stratifies.

    An example is a log-rank test between the rows above and below a cut-off of predicted risk.
    """
    recorder = state.recorder
    dependencies = frozenset().union(*(group.dependencies for group in groups))
    truth = frozenset().union(*(group.fields for group in groups))
    models = {
        dependency.step
        for dependency in dependencies
        if is_filter_on_axis(dependency, groups[0].rows)
        and truth & (recorder.pending_operations[dependency.step].target or frozenset())
    }
    predictions = (
        evaluation.prediction
        for evaluation in (reversed(recorder.evaluations) if models else ())
        if evaluation.origin == "prediction"
        and not models.isdisjoint(evaluation.prediction.models)
        and all(evaluation.prediction.rows.is_superset(group.rows) for group in groups)
    )
    if (prediction := next(predictions, None)) is None:
        return []
    evaluation = PendingEvaluation(prediction, span, metric, truth)
    return [record_evaluation_in_context(state, evaluation, dependencies)]


def _record_comparison_marker(
    state: InterpreterState, evaluations: list[PendingEvaluation], span: SourceSpan
) -> Dependencies:
    if not evaluations:
        return frozenset()
    pending = PendingOperation(
        "comparison", span, Rows(), frozenset(), frozenset(), marker="comparison"
    )
    state.recorder.evaluations_by_score[step := state.recorder.record_step(pending)] = evaluations
    return frozenset([Dependency(step)])


def _may_be_outcomes(truth: Lineage, predicted: Lineage) -> bool:
    return not truth.is_summary or (
        bool(predicted.predictions) and truth.rank >= predicted.rank - 1
    )


def record_metric_evaluations(
    state: InterpreterState,
    operands: Sequence[Lineage],
    metric: str,
    span: SourceSpan,
    *,
    is_metric: bool = True,
    assumption: str | None = None,
) -> list[PendingEvaluation]:
    """Record and return the evaluations of a call to `metric` on `operands`.

    `is_metric` is true if the callee is known to be a metric.
    """
    operands = [
        operand.flatten_columns() for operand in operands if operand.rank or operand.predictions
    ]
    candidates = [operand for operand in operands if operand.predictions]
    if len(candidates) == len(operands) and not is_metric:
        return []
    evaluations = []
    for predicted in candidates or operands:
        others = [o.fields for o in operands if o is not predicted and not o.predictions]
        truth = frozenset().union(*others)
        for prediction in find_predictions(state, predicted, truth, span):
            evaluations.append(
                PendingEvaluation(prediction, span, metric, truth, assumption=assumption)
            )
    if is_metric and not evaluations and len(operands) > 1:
        # No model was detected, so the engine counts this only on a held-out partition.
        truth_first, predicted = sorted(operands[:2], key=lambda operand: len(operand.dependencies))
        prediction = Prediction(
            (),
            state.apply_path_condition(predicted.rows),
            predicted.dependencies,
            predicted.fields,
            span,
        )
        clause = f"`{metric}` is given predictions here"
        evaluations.append(
            PendingEvaluation(prediction, span, metric, truth_first.fields, assumption=clause)
        )
    dependencies = frozenset().union(*(operand.dependencies for operand in operands))
    return [
        record_evaluation_in_context(state, evaluation, dependencies) for evaluation in evaluations
    ]


def score_predictions(
    state: InterpreterState,
    predictions: Iterable[Prediction],
    truth: Fields,
    metric: str,
    span: SourceSpan,
    origin: EvaluationOrigin = "metric",
    assumption: str | None = None,
) -> list[PendingEvaluation]:
    return [
        record_evaluation_in_context(
            state, PendingEvaluation(prediction, span, metric, truth, origin, assumption)
        )
        for prediction in sorted(predictions, key=lambda p: p.models)
    ]


def record_score(
    state: InterpreterState, evaluations: Sequence[PendingEvaluation], metric: str, span: SourceSpan
) -> Lineage:
    """Record a score step for `evaluations`, and return the lineage of the score.

    Features that are selected by this score depend on the evaluated outcomes.
    """
    if not evaluations:
        return Lineage(key=state.create_unique_key(), is_summary=True)
    pending_operations = state.recorder.pending_operations
    rows = [evaluation.prediction.rows for evaluation in evaluations]
    truth = frozenset().union(*(evaluation.truth for evaluation in evaluations))
    trained = [
        pending_operations[model].rows
        for evaluation in evaluations
        for model in evaluation.prediction.models
    ]
    pending = PendingOperation(
        metric, span, union_rows(rows + trained), frozenset(), truth, mixing="groups", is_score=True
    )
    step = state.recorder.record_step(pending)
    state.recorder.evaluations_by_score[step] = list(evaluations)
    return Lineage(
        key=state.create_unique_key(), dependencies=frozenset([Dependency(step)]), is_summary=True
    )
