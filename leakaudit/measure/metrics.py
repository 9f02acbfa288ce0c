"""Represent the user's metric as a function that can be recomputed on other predictions."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leakaudit.debug import ModuleLogger
from leakaudit.measure.messages import MetricArrays, NotMeasuredError
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.runtime.tracking.axes import IndexArray

_logger = ModuleLogger(__name__)


class ReplayableMetric(NamedTuple):
    name: str
    compute: Callable[..., Any] | None = None
    """The function of the metric arrays, or None if a library computed each fold's score."""

    def compute_score(self, arrays: MetricArrays, indexes: IndexArray | None = None) -> float:
        if self.compute is None:
            raise NotMeasuredError("the score is computed by hand, in a way that is not recognised")
        columns = {n: each if indexes is None else each[indexes] for n, each in arrays.items()}
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                return float(self.compute(columns))
        except Exception:  # as for an AUC on rows of one class
            _logger.debug("the metric failed, and counts as NaN", exc_info=True)
            return float("nan")


def is_numerically_equal(a: Any, b: Any) -> bool:
    """Return whether `a` and `b` are equal up to rounding from the summation order of threads."""
    return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-7, atol=1e-10, equal_nan=True)


def _adapt_binary_metric(function: Callable[[Any, Any], Any]) -> Callable[[MetricArrays], Any]:
    return lambda arrays: function(*[*arrays.values()][:2])


def _compute_r2(truth: Any, predicted: Any) -> Any:
    return 1 - np.mean((truth - predicted) ** 2) / np.var(truth)


def _compute_auc(truth: Any, predicted: Any, **options: Any) -> Any:
    from sklearn.metrics import auc, roc_curve

    return auc(*roc_curve(truth, predicted, **options)[:2])


_ACCURACY = ReplayableMetric("accuracy", _adapt_binary_metric(lambda a, b: np.mean(a == b)))
COMPARISON_METRICS = {
    "==": _ACCURACY,
    "!=": ReplayableMetric("error rate", _adapt_binary_metric(lambda a, b: np.mean(a != b))),
}
RESIDUAL_METRICS = (
    ReplayableMetric(
        "mean squared error", _adapt_binary_metric(lambda a, b: np.mean((a - b) ** 2))
    ),
    ReplayableMetric("mean absolute error", _adapt_binary_metric(lambda a, b: np.mean(abs(a - b)))),
    ReplayableMetric(
        "root mean squared error", _adapt_binary_metric(lambda a, b: np.mean((a - b) ** 2) ** 0.5)
    ),
    ReplayableMetric("r2", _adapt_binary_metric(_compute_r2)),
    ReplayableMetric("r2", _adapt_binary_metric(lambda a, b: _compute_r2(b, a))),
)


def build_library_metric(operation: ReplayableOperation, result: Any) -> ReplayableMetric:
    """Return the metric that the library call `operation` computes.

    A table or curve is mapped to its usual scalar summary, such as accuracy or AUC.
    """
    name = operation.callee_name

    def substitute_arrays(arrays: MetricArrays) -> ReplayableOperation:
        return operation.replace_operands(
            [arrays.get(n, each) for n, each in enumerate(operation.operands)]
        )

    if name in ("confusion_matrix", "classification_report"):
        return _ACCURACY
    if name == "roc_curve":
        return ReplayableMetric(
            "roc_auc",
            lambda arrays: _compute_auc(
                *substitute_arrays(arrays).positional_arguments,
                **substitute_arrays(arrays).keyword_arguments,
            ),
        )
    if name == "corrcoef" and np.shape(result) == (2, 2):
        return ReplayableMetric(
            "correlation", lambda arrays: substitute_arrays(arrays).execute_without_tracing()[0, 1]
        )
    if isinstance(result, tuple) and result and isinstance(result[0], float):
        return ReplayableMetric(
            name, lambda arrays: substitute_arrays(arrays).execute_without_tracing()[0]
        )
    is_number = isinstance(result, float | np.floating)
    return ReplayableMetric(
        name.removesuffix("_score"),
        (lambda p: substitute_arrays(p).execute_without_tracing()) if is_number else None,
    )


def get_scoring_name(estimator: Any, scoring: Any) -> str:
    """Return the name of the metric that `scoring`, or else `estimator.score`, computes."""
    from sklearn.base import is_classifier, is_regressor

    scoring = scoring or getattr(estimator, "scoring", None)
    if isinstance(scoring, str):
        return scoring
    if scoring is not None:
        return getattr(getattr(scoring, "_score_func", scoring), "__name__", "score")
    last = estimator
    while nested := getattr(last, "best_estimator_", None) or getattr(last, "steps", None):
        last = nested[-1][1] if isinstance(nested, list) else nested
    if not getattr(getattr(last, "score", None), "__module__", "").startswith("sklearn."):
        return "score"
    return "accuracy" if is_classifier(last) else "r2" if is_regressor(last) else "score"
