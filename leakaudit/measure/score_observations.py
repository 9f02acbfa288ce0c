"""Capture the inputs and result of one scoring operation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leakaudit.debug import ModuleLogger
from leakaudit.domain import PendingEvaluation
from leakaudit.measure import metrics
from leakaudit.measure.messages import MetricArrays, ScoreOccurrence
from leakaudit.measure.metrics import ReplayableMetric
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.runtime.tracking.abstraction import resolve_tag
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape

_logger = ModuleLogger(__name__)


@dataclass
class ScoreObservation:
    occurrence: ScoreOccurrence
    evaluations: Sequence[PendingEvaluation]
    metric: ReplayableMetric
    fold_scores: Any = None
    """The score of each fold, if a library computed them."""
    arrays: MetricArrays | None = None
    axes: Sequence[TrackedAxis] = field(default_factory=list)
    """The row axis of each tracked entry of `arrays`."""
    is_search: bool = False

    def infer_metric(self, number: Any) -> None:
        """Identify a hand-written metric by comparing known metrics with the computed `number`."""
        if self.arrays is not None and isinstance(number, float):
            matches = (
                metric
                for metric in metrics.RESIDUAL_METRICS
                if metrics.is_numerically_equal(metric.compute_score(self.arrays), number)
            )
            self.metric = next(matches, self.metric)


def observe_score(
    state: ShadowInterpreter,
    occurrence: ScoreOccurrence,
    operation: ReplayableOperation,
    result: Any,
    evaluations: list[PendingEvaluation],
) -> ScoreObservation:
    """Return the observation of `operation`, or one without values if it cannot be captured.

    An exception here prevents the measurement and never propagates to user code.
    """
    fallback = ScoreObservation(occurrence, evaluations, ReplayableMetric(operation.callee_name))
    try:
        observation = _observe_library_score(occurrence, operation, result, evaluations)
        return (
            observation
            or _observe_metric_arrays(state, occurrence, operation, result, evaluations)
            or fallback
        )
    except Exception:
        _logger.debug("a score could not be read", exc_info=True)
        return fallback


def _observe_library_score(
    occurrence: ScoreOccurrence,
    operation: ReplayableOperation,
    result: Any,
    evaluations: list[PendingEvaluation],
) -> ScoreObservation | None:
    owner, name = operation.receiver, operation.callee_name
    if name in ("cross_val_score", "cross_validate"):
        estimator = operation.keyword_arguments.get(
            "estimator", (*operation.positional_arguments, None)[0]
        )
        metric, values = _extract_cross_validation_scores(
            estimator, operation.keyword_arguments.get("scoring"), result
        )
        return ScoreObservation(
            occurrence, evaluations, ReplayableMetric(metric), np.array(values)[:, None]
        )
    if name == "score" and isinstance(result, float | np.floating):
        return ScoreObservation(
            occurrence,
            evaluations,
            ReplayableMetric(metrics.get_scoring_name(owner, None)),
            [[float(result)]],
        )
    if name == "fit" and hasattr(owner, "cv_results_") and hasattr(owner, "n_splits_"):
        key = owner.refit if isinstance(owner.refit, str) and owner.multimetric_ else "score"
        values = [owner.cv_results_[f"split{n}_test_{key}"] for n in range(owner.n_splits_)]
        best = np.nanmax(np.mean(values, axis=0))
        if metrics.is_numerically_equal(best, owner.best_score_):
            metric = metrics.get_scoring_name(owner, None) if key == "score" else key
            return ScoreObservation(
                occurrence, evaluations, ReplayableMetric(metric), np.array(values), is_search=True
            )
    return None


def _extract_cross_validation_scores(estimator: Any, scoring: Any, result: Any) -> tuple[str, Any]:
    """Return the name and fold scores of the first metric in the cross-validation `result`."""
    if isinstance(result, dict):
        key = next(key for key in result if key.startswith("test_"))
        if key != "test_score":
            return key.removeprefix("test_"), result[key]
        result = result[key]
    return metrics.get_scoring_name(estimator, scoring), result


def _observe_metric_arrays(
    state: ShadowInterpreter,
    occurrence: ScoreOccurrence,
    operation: ReplayableOperation,
    result: Any,
    evaluations: list[PendingEvaluation],
) -> ScoreObservation | None:
    operands = dict(enumerate(operation.operands))
    if operation.kind == "binary":
        arrays = {n: np.array(each, ndmin=1) for n, each in operands.items()}
        metric = metrics.COMPARISON_METRICS.get(operation.name, ReplayableMetric("difference"))
        if arrays[0].shape != arrays[1].shape:
            return None
    else:
        tables = {n: each for n, each in operands.items() if get_table_shape(each)}
        size = len(next(iter(tables.values())))
        arrays = {n: np.array(each) for n, each in tables.items() if len(each) == size}
        remaining = [None if n in arrays else each for n, each in operands.items()]
        metric = metrics.build_library_metric(operation.replace_operands(remaining), result)
        if len(arrays) < 2:
            return None
    tags = (resolve_tag(state, operands[n]) for n in arrays if get_table_kind(operands[n]))
    axes = [tag.axes[0] for tag in tags if tag and tag.axes and not tag.axes[0].untracked_at]
    return ScoreObservation(occurrence, evaluations, metric, arrays=arrays, axes=axes)
