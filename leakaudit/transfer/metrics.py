"""Transfer functions for calls that compare predictions with outcomes."""

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import record_statistic
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.evaluations import record_metric_evaluations, record_score, score_predictions
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependencies, Lineage, Prediction, sort_predictions
from leakaudit.domain.model_selection import record_sweep
from leakaudit.domain.recorder import EvaluationOrigin, PendingOperation
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    LibraryReference,
    PartialFunction,
)
from leakaudit.transfer.fitting import record_training
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.splits import is_held_out


@register_transfer("metric")
def _transfer_metric(call: LibraryCall) -> AbstractValue:
    state, name = call.state, call.entry.name
    operands = [
        get_lineage(state, value)
        for value in call.get_all_arguments()
        if not isinstance(value, ConstantValue)
    ]
    evaluations = record_metric_evaluations(state, operands, name, call.span)
    result = record_score(state, evaluations, name, call.span)
    if (
        call.has_trait("curve")
        and len(operands) > 1
        and not any(evaluation.prediction.models for evaluation in evaluations)
    ):
        result = result.add_dependencies(_record_predictor_curve(call, *operands[:2]))
    if call.has_trait("shows"):
        state.recorder.mark_reported(result.dependencies)
    if call.has_trait("curve"):
        record_sweep(state, result, "thresholds")
    return DataValue(result)


def _record_predictor_curve(call: LibraryCall, truth: Lineage, predictor: Lineage) -> Dependencies:
    """Record the curve of the raw column `predictor` as a statistic that may yield a threshold."""
    if is_held_out(call.state, predictor.rows):
        return frozenset()  # this is a selection on the evaluation set
    rows = call.state.apply_path_condition(row_selectors.align_rows(predictor.rows, truth.rows))
    fields = predictor.fields | truth.fields
    pending = PendingOperation(
        call.entry.name, call.span, rows, predictor.dependencies, fields, mixing="by-design"
    )
    return record_statistic(call.state, pending)


@register_transfer("metric", "estimator")
def _transfer_estimator_metric(call: LibraryCall) -> AbstractValue:
    """Evaluate a metric whose arguments are a fitted model and the rows to score it on."""
    state, name, x = call.state, call.entry.name, call.get_argument("data") or NONE
    model = call.get_argument("estimator") or NONE
    if "estimator" in call.entry.args and isinstance(model, DataValue) and model.state.predictions:
        return _transfer_metric(call)
    predicted = get_lineage(state, state.call_method(model, "predict", [x], {}, call.span))
    origin: EvaluationOrigin = "search" if call.has_trait("ranks") else "metric"
    truth = call.get_lineage("y").fields
    evaluations = score_predictions(state, predicted.predictions, truth, name, call.span, origin)
    result = record_score(state, evaluations, name, call.span)
    if call.has_trait("shows"):
        state.recorder.mark_reported(result.dependencies)
    return DataValue(result._replace(axes=get_lineage(state, x).axes[1:2], kind="array"))


@register_transfer("metric", "loss")
def _transfer_loss(call: LibraryCall) -> AbstractValue:
    """Evaluate a loss, which is a metric that retains its predictions for backpropagation."""
    operands = [get_lineage(call.state, value).flatten_columns() for value in call.args]
    if len(operands) < 2:
        return PartialFunction(LibraryReference(f"{call.entry.library}.{call.entry.name}"), ())
    truth = merge_lineages([operand for operand in operands if not operand.predictions]).fields
    result = get_lineage(call.state, _transfer_metric(call))
    return DataValue(
        result._replace(predictions=merge_lineages(operands).predictions, outcome=truth)
    )


@register_transfer("metric", "backward")
def _transfer_backward(call: LibraryCall) -> AbstractValue:
    """Train on the predictions of a loss, deferring held-out rows until an optimiser step.

    Gradients on held-out rows may be used only to explain the model.
    """
    state, loss = call.state, call.get_lineage()
    for prediction in sorted(sort_predictions(loss.predictions), key=lambda item: item.span.start):
        if is_held_out(state, prediction.rows):
            state.gradients.append((prediction, loss))
        else:
            state.gradients.clear()
            _train_on_prediction(state, prediction, loss)
    return NONE


def apply_pending_gradients(state: InterpreterState) -> AbstractValue:
    for prediction, loss in state.gradients:
        _train_on_prediction(state, prediction, loss)
        if prediction.network is not None:  # the next epoch scores these rows again
            next_prediction = prediction._replace(models=prediction.network.state.steps)
            score_predictions(state, [next_prediction], loss.outcome, "loss", prediction.span)
    state.gradients.clear()
    return NONE


def _train_on_prediction(state: InterpreterState, prediction: Prediction, loss: Lineage) -> None:
    if prediction.network is not None:
        inputs = Lineage(
            (prediction.rows,), dependencies=prediction.dependencies, fields=prediction.fields
        )
        outcome_fields = frozenset(
            f for f in loss.fields if not (isinstance(f, tuple) and f[0] == "predicted")
        )
        record_training(
            state,
            prediction.network,
            inputs,
            loss.outcome or outcome_fields or prediction.fields,
            prediction.span,
        )
