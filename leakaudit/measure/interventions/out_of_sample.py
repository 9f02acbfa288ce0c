"""Apply a transformation fitted on training rows to the remaining rows."""

import sys
from typing import Any

import numpy as np

from leakaudit.measure import row_indexing
from leakaudit.measure.interventions.operand_restriction import (
    OperandRestrictor,
    OperandSlice,
    is_pandas_groupby,
)
from leakaudit.measure.messages import NotMeasuredError, format_location
from leakaudit.measure.replayable_operation import ReplayableOperation
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import get_table_kind
from leakaudit.runtime.tracking.thread_state import override_thread_state

_SCALING_FUNCTIONS = ("zscore", "scale", "minmax_scale", "robust_scale", "maxabs_scale")
_GROUP_STATISTICS = ("mean", "median", "std", "var", "min", "max", "sum", "count")


def _build_inapplicable_error(call: ReplayableOperation) -> NotMeasuredError:
    return NotMeasuredError(
        f"what `{call.callee_name}` learns at {format_location(call.location)} cannot be "
        "applied to other rows"
    )


def has_sample_axis(state: ShadowInterpreter, restrictor: OperandRestrictor, result: Any) -> bool:
    """Return whether `result` has one entry per input sample.

    A summary with one entry per group or distinct value is a lookup table and has no sample axis.
    """
    tables = result if isinstance(result, tuple) else [result]
    tags = [
        tag
        for table in tables
        if get_table_kind(table) and (tag := state.side_table.get_tag(table))
    ]
    axes = (
        axis
        for tag in tags
        for axis in tag.axes
        if not (axis.untracked_at and get_tag_lineage(tag).is_summary)
    )
    return any(map(restrictor.is_sample_axis, axes))


def apply_fitted_estimator(
    call: ReplayableOperation, method: str, axis_slice: OperandSlice, training_result: Any
) -> Any:
    """Apply `method` of the fitted estimator to all rows, retaining `training_result`.

    As in a `Pipeline`, the training rows keep the output of the fit, which `TargetEncoder`
    requires.
    """
    if not hasattr(call.receiver, method):
        raise _build_inapplicable_error(call)
    table = call.operands[axis_slice.operand_index]
    full_result = ReplayableOperation(
        "method", method, call.location, (call.receiver, table)
    ).execute_with_tracing()
    if get_table_kind(full_result) == "numpy":
        full_result[axis_slice.training_positions] = training_result
    elif get_table_kind(full_result) == "pandas" and not row_indexing.select_rows(
        full_result, axis_slice.training_positions
    ).equals(training_result):
        full_result.iloc[axis_slice.training_positions] = training_result
    return full_result


def extend_training_result(
    state: ShadowInterpreter,
    call: ReplayableOperation,
    axis_slice: OperandSlice,
    training_result: Any,
    outcome: frozenset[str],
) -> Any:
    """Extend `training_result` to all rows, for a function that fits and transforms in one call."""
    tag = state.side_table.get_tag(training_result)
    with override_thread_state(suppression_depth=1):
        if tag and is_pandas_groupby(call.receiver) and call.name == "transform":
            full_result = _extend_group_statistic(call, axis_slice, outcome)
        elif tag and call.callee_name in _SCALING_FUNCTIONS:
            full_result = _extend_scaling(call, axis_slice, training_result)
        elif tag and call.callee_name == "qcut":
            full_result = _extend_quantile_bins(call, axis_slice, training_result)
        else:
            raise _build_inapplicable_error(call)
    axes = [
        axis_slice.axis if n == axis_slice.axis_index else axis for n, axis in enumerate(tag.axes)
    ]
    state.attach_tag(full_result, get_tag_lineage(tag), axes)
    return full_result


def _extend_scaling(
    call: ReplayableOperation, axis_slice: OperandSlice, training_result: Any
) -> Any:
    """Infer each feature's affine scaling from `training_result`, and apply it to all rows."""
    table, training = call.operands[axis_slice.operand_index], axis_slice.training_positions
    all_values, scaled = (
        np.moveaxis(np.asarray(each, float), axis_slice.axis_index, 0)
        for each in (table, training_result)
    )
    training_values = all_values[training]
    with np.errstate(all="ignore"):
        low, value_range = (
            np.nanmin(training_values, axis=0),
            np.nanmax(training_values, axis=0) - np.nanmin(training_values, axis=0),
        )
        start = np.nanmin(scaled, axis=0)
        slope = np.where(value_range > 0, (np.nanmax(scaled, axis=0) - start) / value_range, 1)
    values = start + (all_values - low) * slope
    if not np.allclose(values[training], scaled, atol=1e-5, equal_nan=True):
        raise _build_inapplicable_error(call)
    values = np.moveaxis(values, 0, axis_slice.axis_index)
    if get_table_kind(training_result) != "pandas":
        return values.astype(training_result.dtype)
    full_result = table.astype(float)
    full_result.iloc[:] = values
    return full_result


def _extend_group_statistic(
    call: ReplayableOperation, axis_slice: OperandSlice, outcome: frozenset[str]
) -> Any:
    """Return each row's group statistic, computed from training rows only.

    A group without training rows receives the statistic of all training rows.
    """
    grouped, statistic = (
        call.receiver,
        (*call.positional_arguments, call.keyword_arguments.get("func"))[0],
    )
    name = getattr(statistic, "__name__", statistic)
    names = list(grouped.size().index.names)
    if name not in _GROUP_STATISTICS or None in names or not outcome.isdisjoint(names):
        raise _build_inapplicable_error(call)
    values = grouped.transform(lambda each: each).astype(float)
    is_training = np.isin(np.arange(len(values)), axis_slice.training_positions)
    values.iloc[~is_training] = np.nan
    numbers = grouped.ngroup()
    full_result = values.groupby(numbers.where(numbers >= 0).to_numpy()).transform(name)
    is_unseen = ~numbers.isin(numbers[is_training]).to_numpy()
    full_result.iloc[is_unseen] = full_result.iloc[is_unseen].fillna(values.agg(name))
    return full_result


def _extend_quantile_bins(
    call: ReplayableOperation, axis_slice: OperandSlice, training_result: Any
) -> Any:
    """Bin all rows by the training quantiles, assigning out-of-range values to the outer bins."""
    pd: Any = sys.modules["pandas"]
    table, options = call.operands[axis_slice.operand_index], call.keyword_arguments
    training_values = row_indexing.select_rows(table, axis_slice.training_positions)
    _, edges = pd.qcut(
        training_values, *call.positional_arguments[1:], **options | {"retbins": True}
    )
    labels = getattr(getattr(training_result, "dtype", None), "categories", False)
    return pd.cut(table, [-np.inf, *edges[1:-1], np.inf], labels=labels)
