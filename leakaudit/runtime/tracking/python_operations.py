"""Trace operators, subscripts and attribute reads after they are evaluated."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from leakaudit.domain import (
    POSITION_AXIS,
    AbstractValue,
    ConstantValue,
    DataValue,
    Estimator,
    Lineage,
    bind_value,
    get_common_partitions,
    get_lineage,
    index_table,
)
from leakaudit.interpreter import operators
from leakaudit.ir.nodes import SourceSpan
from leakaudit.runtime.tracking import index_replay
from leakaudit.runtime.tracking.abstraction import (
    build_abstract_value,
    get_tag_lineage,
    resolve_tag,
)
from leakaudit.runtime.tracking.axes import TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.snapshot_policy import snapshot_compared_outcomes
from leakaudit.runtime.tracking.table_types import (
    get_table_kind,
    get_table_shape,
    is_pandas_expression,
)

POSITIONAL_INDEXERS = ("iloc", "iat")
_LOOKUP_RATIO = 4
"""The ratio of index length to table length from which indexing is a lookup, not resampling."""


def may_have_lineage(state: ShadowInterpreter, value: Any) -> bool:
    """Return whether `value` may be derived from the data."""
    if (
        state.side_table.get_tag(value) is not None
        or state.side_table.get_metadata(value) is not None
    ):
        return True
    if isinstance(value, (list, tuple)):
        return any(
            state.side_table.get_tag(item)
            or get_table_kind(item)
            or isinstance(item, (tuple, dict))
            for item in value[:3]
        )
    if isinstance(value, dict):
        return any(
            get_table_kind(item) or state.side_table.get_tag(item)
            for item, _ in zip(value.values(), range(9), strict=False)
        )
    return get_table_kind(value) is not None


def record_reported_scores(state: ShadowInterpreter, values: Iterable[Any]) -> None:
    """Record the scores in `values` as reported, because they are formatted as text."""
    for value in values:
        state.recorder.mark_reported(get_tag_lineage(state.side_table.get_tag(value)).dependencies)


def trace_binary_operation(
    state: ShadowInterpreter, op: str, left: Any, right: Any, result: Any, span: SourceSpan
) -> ValueTag | None:
    if op == "%" and isinstance(left, str):
        record_reported_scores(state, right if isinstance(right, tuple) else [right])
    if op in ("==", "!=", "-") and get_table_shape(result):
        snapshot_compared_outcomes(state, (left, right), span)
    input_tags: list[ValueTag] = []
    a, b = (
        _broadcast_statistic(build_abstract_value(state, operand, input_tags), result)
        for operand in (left, right)
    )
    provenance = ResultProvenance(op, span, input_tags)
    if (
        isinstance(result, list)
        and len(input_tags) == 2
        and op == "+"
        and all(t.axes for t in input_tags)
    ):
        provenance.exact_axes, provenance.may_copy_rows = (
            {0: concatenate_axes([tag.axes[0] for tag in input_tags])},
            True,
        )
        return tag_result(
            state,
            result,
            DataValue(get_lineage(state, a).add_dependencies(get_lineage(state, b).dependencies)),
            provenance,
        )
    if op != "@":
        provenance.exact_axes = _broadcast_axes(input_tags, result)
    value = operators.evaluate_binary_operator(state, op, a, b, span)
    if (
        _is_simulated_data(input_tags)
        and isinstance(value, DataValue)
        and (shape := get_table_shape(result))
    ):
        provenance.exact_axes[0] = state.create_source_axis(shape[0])
        value = DataValue(
            value.state._replace(
                dependencies=frozenset(
                    dependency
                    for dependency in value.state.dependencies
                    if dependency.effect != "resample"
                )
            )
        )
    return tag_result(state, result, value, provenance)


def _broadcast_statistic(value: AbstractValue, result: Any) -> AbstractValue:
    """Return `value` without its row position if it is a statistic broadcast over `result`."""
    if (
        isinstance(value, DataValue)
        and value.state.is_summary
        and not value.state.axes
        and get_table_shape(result)
    ):
        return DataValue(value.state._replace(element_rows=None))
    return value


def _is_simulated_data(operands: list[ValueTag]) -> bool:
    """Return whether `operands` are selected random rows and noise, with no fitted step.

    This pattern generates simulated specimens.
    """
    lineages = [get_tag_lineage(tag) for tag in operands]
    is_noise = len(lineages) == 2 and all(
        each.is_random and len(each.axes) > 1 for each in lineages
    )
    is_raw = all(
        dependency.effect == "resample" for each in lineages for dependency in each.dependencies
    )
    return is_noise and is_raw and any(tag.axes[0].is_selection for tag in operands)


def _broadcast_axes(operands: list[ValueTag], result: Any) -> index_replay.AxisMap:
    """Return the axes of the array `result` by aligning the trailing axes of `operands`."""
    shape = get_table_shape(result) if get_table_kind(result) == "numpy" else None
    axes: index_replay.AxisMap = {}
    ranked = sorted(
        operands, key=lambda tag: (get_tag_lineage(tag).is_summary, get_tag_lineage(tag).is_random)
    )
    for tag in ranked if shape else ():
        for number, axis in enumerate(tag.axes, len(shape or ()) - len(tag.axes)):
            if shape and number >= 0 and axis.size == shape[number]:
                axes[number] = _merge_broadcast_axes(axes.get(number), axis, tag)
    return axes


def _merge_broadcast_axes(
    first: TrackedAxis | None, second: TrackedAxis, tag: ValueTag
) -> TrackedAxis:
    if first is None:
        return second
    return (
        first.join_axis(second)
        if get_tag_lineage(tag).dependencies and not get_tag_lineage(tag).is_summary
        else first
    )


def trace_unary_operation(
    state: ShadowInterpreter, op: str, operand: Any, result: Any, span: SourceSpan
) -> ValueTag | None:
    input_tags: list[ValueTag] = []
    value = operators.evaluate_unary_operator(
        state, op, build_abstract_value(state, operand, input_tags)
    )
    return tag_result(state, result, value, ResultProvenance(op, span, input_tags))


def trace_subscript(
    state: ShadowInterpreter, owner: Any, key: Any, result: Any, indexer: str, span: SourceSpan
) -> ValueTag | None:
    """Tag the `result` of `owner[key]`, or of `owner.loc[key]` for an `indexer` such as `loc`."""
    if get_table_kind(owner) is None and state.side_table.get_tag(owner) is None:
        return trace_container_lookup(state, owner, result)
    if (
        isinstance(result, list)
        and isinstance(key, int)
        and state.side_table.get_tag(owner) is None
    ):
        return state.side_table.get_tag(result)
    tag = resolve_tag(state, owner)
    if tag is None or not isinstance(tag.value, DataValue):
        return _trace_container_slice(state, owner, result)
    if (
        isinstance(owner, list)
        and (element_tag := state.side_table.get_tag(result))
        and not isinstance(result, str)
    ):
        return element_tag
    input_tags, kind = [tag], get_table_kind(owner)
    rows_first = bool(indexer) or kind == "list"
    selector = _generalize_split_indices(state, build_abstract_key(state, key, tag, input_tags))
    value = index_table(state, tag.value.state, selector, span, rows_first=rows_first)
    provenance = ResultProvenance("indexing", span, input_tags, owner)
    if kind == "pandas" and indexer not in POSITIONAL_INDEXERS:
        provenance.exact_axes, provenance.selected_row = index_replay.replay_label_indexing(
            tag, key, rows_first=rows_first
        )
    elif kind is not None:
        provenance.exact_axes, provenance.selected_row = index_replay.replay_positional_indexing(
            tag.axes, key
        )
    if tag.selected_row is not None and not get_table_shape(result):
        provenance.selected_row = tag.selected_row
    _record_row_selection(state, tag, provenance, input_tags[1:])
    result_tag = tag_result(state, result, DataValue(value), provenance)
    if (
        result_tag
        and isinstance(result_tag.value, DataValue)
        and kind == "numpy"
        and _is_array_view(result, owner)
    ):
        result_tag.value.parent = tag.value, None
    return result_tag


def trace_container_lookup(state: ShadowInterpreter, container: Any, entry: Any) -> ValueTag | None:
    """Return the tag of `entry`, which was read from `container`.

    An untagged float inherits the dependencies of `container`, since it may be a statistic of a
    table.
    """
    tag, metadata = state.side_table.get_tag(entry), state.side_table.get_metadata(container)
    if tag is None and metadata and isinstance(entry, float):
        dependencies = frozenset(
            dependency for dependency in metadata.dependencies if dependency.effect != "filter"
        )
        return state.attach_tag(
            entry,
            Lineage(key=state.create_unique_key(), dependencies=dependencies, is_summary=True),
            (),
        )
    return tag


def build_abstract_key(
    state: ShadowInterpreter, key: Any, table: ValueTag, input_tags: list[ValueTag]
) -> AbstractValue:
    if isinstance(key, str):
        return ConstantValue(key)
    value = build_abstract_value(state, key, input_tags)
    return bind_value(state, value, get_tag_lineage(table)) if table.labels else value


def _generalize_split_indices(state: ShadowInterpreter, key: AbstractValue) -> AbstractValue:
    """Return `key` so that a splitter's indices select the same partition of any table."""
    if (
        not isinstance(key, DataValue)
        or key.state.index_kind != "positions"
        or len(key.state.axes) != 1
    ):
        return key
    partitions = [
        partition
        for partition in get_common_partitions(key.state.rows)
        if partition.split in state.recorder.splits
    ]
    return (
        DataValue(key.state._replace(axes=(POSITION_AXIS.add_partitions(*partitions),)))
        if partitions
        else key
    )


def _is_array_view(result: Any, owner: Any) -> bool:
    base = getattr(result, "base", None)
    return base is not None and (base is owner or base is owner.base)


def _trace_container_slice(state: ShadowInterpreter, owner: Any, result: Any) -> ValueTag | None:
    """Propagate the dependencies of the list `owner` to its slice `result`."""
    if (metadata := state.side_table.get_metadata(owner)) and isinstance(result, list):
        state.side_table.ensure_metadata(result).dependencies.update(metadata.dependencies)
    return state.side_table.get_tag(result)


def _record_row_selection(
    state: ShadowInterpreter, table: ValueTag, provenance: ResultProvenance, keys: list[ValueTag]
) -> None:
    selected = provenance.exact_axes.get(0)
    if selected is None or not table.axes or selected is table.axes[0]:
        return
    state.record_row_selection(provenance.span, selected)
    key = keys[0] if keys else None
    selector = get_tag_lineage(key)
    is_lookup = (
        selected.size >= _LOOKUP_RATIO * table.axes[0].size or get_tag_lineage(table).is_summary
    )
    if is_lookup and key and key.axes and selector.selector is None and not selector.index_kind:
        provenance.exact_axes[0] = key.axes[0]
        return
    is_fold = any(partition.fold is not None for partition in selector.rows.get_partitions())
    provenance.may_copy_rows = len(table.axes) > 1 and selector.selector is None and not is_fold


def trace_attribute_read(
    state: ShadowInterpreter, owner: Any, name: str, result: Any, span: SourceSpan
) -> ValueTag | None:
    tag = resolve_tag(state, owner) if get_table_kind(owner) else state.side_table.get_tag(owner)
    is_method = callable(result) and not is_pandas_expression(result)
    if tag is None or is_method or isinstance(result, (int, tuple, str, np.dtype)):
        return state.side_table.get_tag(result)
    if not isinstance(tag.value, (DataValue, Estimator)) or (
        get_table_kind(owner) is None
        and state.side_table.get_tag(result)
        and not isinstance(tag.value, Estimator)
    ):
        return state.side_table.get_tag(result)
    is_number = isinstance(result, (float, dict)) or get_table_shape(result) is not None
    if isinstance(tag.value, Estimator) and not (is_number or name == "booster_"):
        return state.side_table.get_tag(result)
    value = state.get_attribute(tag.value, name, span)
    provenance = ResultProvenance(name, span, [tag])
    if name == "T":
        provenance.exact_axes = dict(enumerate(tag.axes[::-1]))
    result_tag = tag_result(state, result, value, provenance)
    if result_tag and isinstance(result_tag.value, DataValue):
        is_view = get_table_kind(owner) == "numpy" and isinstance(tag.value, DataValue)
        result_tag.value.parent = (
            (tag.value, None) if is_view and isinstance(tag.value, DataValue) else None
        )
    return result_tag
