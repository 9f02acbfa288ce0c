"""Log each fit, transform, predict and score call with its rows and fitted parameters."""

from typing import Any

import numpy as np

from leakaudit.domain import Lineage
from leakaudit.engine.call_trace import TracedCall
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import PartitionKind, Rows
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind

_MAX_PARAMETER_SIZE = 50_000
_MAX_PARAMETER_ELEMENTS = 5_000_000
"""The maximum number of fitted parameter elements that one run retains over all fits."""
_UNTRACKED_ROWS_MESSAGE = "it is not known from here on which rows these are"


def _get_fold_numbers(rows: Rows) -> tuple[int, ...]:
    """Return the number of each fold that contains `rows`, outermost first."""
    partitions = [
        p
        for p in rows.get_partitions()
        if p.kind is PartitionKind.RANDOM and isinstance(p.split, tuple) and isinstance(p.fold, int)
    ]
    return tuple(
        int(str(partition.fold))
        for partition in sorted(partitions, key=lambda partition: str(partition.split))
    )


def log_method_call(
    state: ShadowInterpreter,
    estimator: Any,
    method: str,
    table: Lineage,
    has_outcome: bool,
    span: SourceSpan,
) -> None:
    if (untracked_at := state.find_untracked_span(table.rows)) is not None:
        state.recorder.gaps[untracked_at] = _UNTRACKED_ROWS_MESSAGE
    rows, fold = state.apply_path_condition(table.rows), _get_fold_numbers(table.rows)
    call = TracedCall(
        type(estimator).__name__, method, span.get_location(), rows, has_outcome, fold
    )
    state.log_call(add_fitted_parameters(state, call, estimator))


def add_fitted_parameters(state: ShadowInterpreter, call: TracedCall, estimator: Any) -> TracedCall:
    if not call.is_fit:
        return call
    return call._replace(
        features=_get_selected_features(estimator),
        parameters=_copy_fitted_parameters(state, estimator),
    )


def _get_selected_features(estimator: Any) -> Any:
    if not hasattr(type(estimator), "get_support"):
        return None
    selected = np.flatnonzero(estimator.get_support())
    names = vars(estimator).get("feature_names_in_")
    return selected if names is None else names[selected]


def _copy_fitted_parameters(state: ShadowInterpreter, estimator: Any) -> dict[str, Any]:
    """Return copies of the numeric fitted attributes of `estimator`, such as `coef_`."""
    parameters = {}
    for name, value in vars(estimator).items():
        if name.startswith("_") or not name.endswith("_"):
            continue
        if isinstance(value, (int, float, np.number)):
            parameters[name] = value
        elif get_table_kind(value) in ("numpy", "pandas") and value.size <= min(
            _MAX_PARAMETER_SIZE, _MAX_PARAMETER_ELEMENTS - state.parameter_element_count
        ):
            parameters[name] = value.copy()
            state.parameter_element_count += value.size
    return parameters


def record_score_value(state: ShadowInterpreter, first_evaluation: int, result: Any) -> None:
    # the format used by `cross_val_score`
    if isinstance(result, dict) and len(result) == 1:
        (result,) = result.values()
    if isinstance(result, float):
        for evaluation in state.recorder.evaluations[first_evaluation:]:
            evaluation.value = float(result)


def log_training_function(
    state: ShadowInterpreter, name: str, first_step: int, span: SourceSpan
) -> None:
    """Log a call to the training function `name`, such as a booster's `train`."""
    pending_operations = (
        state.recorder.pending_operations[step]
        for step in range(first_step, state.recorder.next_step)
    )
    if (
        pending := next((each for each in pending_operations if each.role == "model"), None)
    ) is not None:
        state.count_estimator_call()
        has_outcome, fold = pending.target is not None, _get_fold_numbers(pending.rows)
        state.log_call(
            TracedCall(name, "fit", span.get_location(), pending.rows, has_outcome, fold)
        )


def log_metric_call(
    state: ShadowInterpreter, name: str, first_evaluation: int, result: Any, span: SourceSpan
) -> None:
    """Log a call to the metric `name` with the rows of the evaluations that it created."""
    evaluations = [
        evaluation
        for evaluation in state.recorder.evaluations[first_evaluation:]
        if evaluation.origin != "prediction"
    ]
    if evaluations:
        rows = Rows(
            tuple(
                dict.fromkeys(
                    b for evaluation in evaluations for b in evaluation.prediction.rows.blocks
                )
            )
        )
        fold = _get_fold_numbers(rows) if len(evaluations) == 1 else ()
        state.log_call(TracedCall(name, "metric", span.get_location(), rows, True, fold))
        record_score_value(state, first_evaluation, result)
