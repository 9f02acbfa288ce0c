"""Cache the traced estimator calls that a search repeats on the same folds for each candidate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from leakaudit.catalogue.estimator_methods import RESAMPLE_METHODS
from leakaudit.domain import DataValue, FitState, Lineage
from leakaudit.engine.call_trace import TracedCall
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking import estimators
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.call_log import add_fitted_parameters
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_axis_labels, get_table_shape
from leakaudit.runtime.tracking.thread_state import thread_state


class _CachedEstimatorCall(NamedTuple):
    inputs: list[Lineage]
    """The input lineages, retained so that their `id` values in the cache key are not reused."""
    fit: FitState
    call: TracedCall
    result: Lineage | None
    columns: tuple[TrackedAxis, ...]


def trace_cached_estimator_call(
    state: ShadowInterpreter,
    estimator: Any,
    method: str,
    args: Sequence[Any],
    result: Any,
    span: SourceSpan,
) -> ValueTag | None:
    """Call `trace_estimator_call`, or reuse its cached result for the same inputs.

    Only the fitted parameters of `estimator` can differ between such calls.
    """
    tags = [state.side_table.get_tag(each) for each in args if each is not None]
    first, calls = tags[0] if tags else None, thread_state.task_calls
    if not (first and first.axes and all(tags)) or calls is None or method in RESAMPLE_METHODS:
        return estimators.trace_estimator_call(state, estimator, method, args, {}, result, span)
    value, rows, shape = (
        estimators.get_abstract_estimator(state, estimator),
        first.axes[0],
        get_table_shape(result),
    )
    inputs = [get_tag_lineage(tag) for tag in tags]
    key = (id(value.entry), method, span, value.state.steps, shape, *map(id, inputs))
    if (cached := rows.estimator_cache.get(key)) is None:
        call_count = len(calls)
        tag = estimators.trace_estimator_call(state, estimator, method, args, {}, result, span)
        if len(calls) == call_count + 1 and (
            tag.axes[:1] in ((), (rows,)) if tag else result is estimator
        ):
            result_lineage, columns = (get_tag_lineage(tag), tag.axes[1:]) if tag else (None, ())
            rows.estimator_cache[key] = _CachedEstimatorCall(
                inputs, value.state, calls[-1], result_lineage, columns
            )
        return tag
    value.state = cached.fit
    state.count_estimator_call()
    calls.append(add_fitted_parameters(state, cached.call, estimator))
    if cached.result is None:
        return None
    tag = ValueTag(
        DataValue(cached.result),
        (rows, *cached.columns) if shape else (),
        None,
        get_axis_labels(result),
    )
    state.side_table.set_tag(result, tag)
    return tag
