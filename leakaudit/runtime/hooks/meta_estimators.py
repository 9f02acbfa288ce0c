"""Trace pipelines, searches and cross-validation from the results of their nested calls."""

from collections.abc import Sequence
from typing import Any

from leakaudit.domain import (
    DataValue,
    Dependency,
    EvaluationOrigin,
    Lineage,
    Prediction,
    add_model_selections,
    get_lineage,
    merge_lineages,
    record_score,
    record_selection,
    record_sweep,
    score_predictions,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking.abstraction import build_abstract_value
from leakaudit.runtime.tracking.call_log import log_metric_call
from leakaudit.runtime.tracking.estimators import get_abstract_estimator, get_final_estimator
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_shape


def record_fold_score(
    state: ShadowInterpreter,
    nested: list[Lineage],
    truth: Any,
    is_search: bool,
    result: Any,
    span: SourceSpan,
    name: str = "cross-validation",
) -> Lineage:
    """Record the score of one cross-validation fold from the predictions in `nested`."""
    first_evaluation = len(state.recorder.evaluations)
    made_by: EvaluationOrigin = "search" if is_search else "metric"
    predictions: frozenset[Prediction] = merge_lineages(nested).predictions
    if nested and not predictions:  # the model's `score` recorded the evaluation
        return nested[-1]
    fields = get_lineage(state, build_abstract_value(state, truth, [])).fields
    evaluated = score_predictions(state, predictions, fields, name, span, made_by)
    log_metric_call(state, name, first_evaluation, result, span)
    return record_score(state, evaluated, name, span)


def trace_meta_estimator(
    state: ShadowInterpreter,
    method: str,
    arguments: Sequence[Any],
    nested: list[Lineage],
    result: Any,
    span: SourceSpan,
) -> ValueTag | None:
    """Tag the `result` of a pipeline or feature union.

    A pipeline propagates the result of its last step, and a union merges the results of all steps.
    """
    if method == "score" and len(arguments) > 1 and state.side_table.get_tag(result) is None:
        value_lineage = record_fold_score(state, nested, arguments[1], False, result, span, "score")
        return tag_result(
            state, result, DataValue(value_lineage), ResultProvenance(method, span, [])
        )
    if (tag := state.side_table.get_tag(result)) or not get_table_shape(result) or not arguments:
        return tag
    input_tags: list[ValueTag] = []
    table = get_lineage(state, build_abstract_value(state, arguments[0], input_tags))
    value_lineage = merge_lineages([each.flatten_columns() for each in nested] or [table])._replace(
        axes=table.axes[:1]
    )
    value_lineage = value_lineage._replace(schema=None)  # a feature union reorders columns
    return tag_result(
        state,
        result,
        DataValue(value_lineage),
        ResultProvenance("transform", span, input_tags, arguments[0], is_relabelled=True),
    )


def trace_search(
    state: ShadowInterpreter, search: Any, nested: list[Lineage], span: SourceSpan
) -> None:
    """Record the model selection made by `search`, and tag its best estimator and score."""
    attributes, dependencies = (
        vars(search),
        frozenset(dependency for each in nested for dependency in each.dependencies),
    )
    scores = record_sweep(state, Lineage(dependencies=dependencies), "settings")
    choice = record_selection(state, scores, type(search).__name__, "kept", span)
    for dependency in choice:
        state.recorder.selections[dependency.step].candidate_count = (
            len(attributes.get("cv_results_", {}).get("params", ())) or None
        )
    if (model := attributes.get("best_estimator_")) is not None:
        add_model_selections(
            state, get_abstract_estimator(state, get_final_estimator(model)), choice
        )
    if isinstance(best := attributes.get("best_score_"), float):
        state.attach_tag(
            best,
            Lineage(dependencies=frozenset(map(Dependency, scores)) | choice, is_summary=True),
            (),
        )
