"""Dispatch each operation observed by the probes to its handler."""

from typing import Any

from leakaudit.domain import DataValue, Lineage, index_table
from leakaudit.interpreter import operators
from leakaudit.runtime.tracking import loops, python_operations, stores
from leakaudit.runtime.tracking.abstraction import (
    build_abstract_value,
    get_tag_lineage,
    resolve_tag,
)
from leakaudit.runtime.tracking.call_dispatch import trace_call
from leakaudit.runtime.tracking.call_sites import ProbePoint, split_call_arguments
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.python_operations import may_have_lineage
from leakaudit.runtime.tracking.result_tagging import is_taggable
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints
from leakaudit.runtime.tracking.selected_settings import record_selected_settings
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_kind
from leakaudit.runtime.tracking.thread_state import propagate_lineage, thread_state

_MAX_NESTED_RESULTS = 64


class _TaggablePlaceholder:
    """A taggable substitute for a boolean or small integer, which Python interns."""


def trace_operation(
    state: ShadowInterpreter,
    point: ProbePoint,
    operands: list[Any],
    result: Any,
    nested: list[Lineage],
) -> None:
    operands = _substitute_untaggable_operands(state, operands)
    kind, tag = point.kind, None
    if kind in ("method", "function"):
        tag = (
            trace_call(state, _build_observed_call(point, operands, result, nested))
            if len(operands) == len(point.details) + 1
            else None
        )
    elif kind == "comprehension":
        loops.trace_comprehension(state, point, result, nested)
    elif any(may_have_lineage(state, operand) for operand in operands):
        tag = _trace_operator(state, point, operands, result)
    if state.recorder.selections:
        key = state.side_table.get_tag(operands[-1]) if kind == "item" and operands else None
        record_selected_settings(
            state, result, get_tag_lineage(tag).dependencies | get_tag_lineage(key).dependencies
        )
    if tag is not None and not is_taggable(result) and result is not None:
        thread_state.untaggable_results.append((result, tag))
        del thread_state.untaggable_results[:-4]
    if (
        tag is not None
        and not tag.axes
        and thread_state.open_operations
        and thread_state.open_operations[-1][0][0] == "test"
    ):
        propagate_lineage(get_tag_lineage(tag))


def _substitute_untaggable_operands(state: ShadowInterpreter, operands: list[Any]) -> list[Any]:
    """Return `operands` with recent untaggable results replaced by tagged placeholders."""
    untagged, thread_state.untaggable_results = thread_state.untaggable_results, []
    for value, tag in reversed(untagged):
        index = next((n for n in reversed(range(len(operands))) if operands[n] is value), None)
        if index is None:
            thread_state.untaggable_results.insert(0, (value, tag))
        elif (
            get_tag_lineage(tag).predictions
            or not isinstance(value, int)
            or isinstance(value, bool)
        ):
            operands[index] = _TaggablePlaceholder()
            state.side_table.set_tag(operands[index], tag)
    if not thread_state.open_operations:
        thread_state.untaggable_results.clear()
    return operands


def _build_observed_call(
    point: ProbePoint, operands: list[Any], result: Any, nested: list[Lineage]
) -> ObservedCall:
    args, keywords = split_call_arguments(point.details, operands[1:])
    is_attribute = point.kind == "method"
    name = point.name if is_attribute else getattr(operands[0], "__name__", point.name)
    return ObservedCall(
        operands[0], name, is_attribute, args, keywords, result, point.source_span, nested
    )


def _trace_operator(
    state: ShadowInterpreter, point: ProbePoint, operands: list[Any], result: Any
) -> ValueTag | None:
    name, span = point.name, point.source_span
    match point.kind, operands:
        case "binary", [left, right]:
            return python_operations.trace_binary_operation(state, name, left, right, result, span)
        case "unary", [operand]:
            return python_operations.trace_unary_operation(state, name, operand, result, span)
        case "attribute", [owner]:
            return python_operations.trace_attribute_read(state, owner, name, result, span)
        case "item", [owner, key]:
            return python_operations.trace_subscript(state, owner, key, result, name, span)
        case "store", [value, owner, key]:
            stores.trace_item_assignment(state, owner, key, value, name, span)
        case "set", [value, owner] if get_table_kind(owner) == "pandas" and name in getattr(
            owner, "columns", ()
        ):
            stores.trace_item_assignment(state, owner, name, value, "", span)
        case "update", [before, value] if not isinstance(before, list):
            old = state.side_table.get_tag(before)
            new = python_operations.trace_binary_operation(state, name, before, value, result, span)
            if old and new and result is before:
                stores.propagate_mutation(old, new)
        case "update", [before, value]:
            trace_call(state, ObservedCall(before, "extend", True, [value], {}, None, span, []))
        case "update-item", [owner, key, value] if (
            tag := resolve_tag(state, owner)
        ) and get_table_kind(owner) != "list":
            input_tags: list[ValueTag] = []
            old_selection = index_table(
                state,
                get_tag_lineage(tag),
                build_abstract_value(state, key, input_tags),
                span,
                rows_first=bool(name),
            )
            updated = operators.evaluate_binary_operator(
                state,
                point.details[0],
                DataValue(old_selection),
                build_abstract_value(state, value, input_tags),
                span,
            )
            stores.assign_abstract_value(state, owner, key, updated, name, span, [])
    return None


def snapshot_row_fingerprints(state: ShadowInterpreter, point: ProbePoint, value: Any) -> None:
    """Store the row fingerprints of `value` before a call shuffles or drops rows in place."""
    tag = resolve_tag(state, value) if get_table_kind(value) else None
    if tag and (point.name.endswith("shuffle") or not all(i.is_unique for i in tag.labels[:1])):
        tag.previous_fingerprints = compute_row_fingerprints(value)


def propagate_return_value(state: ShadowInterpreter, value: Any) -> None:
    if (
        thread_state.nested_results is not None
        and len(thread_state.nested_results) < _MAX_NESTED_RESULTS
    ):
        tag = state.side_table.get_tag(value) or next(
            (t for v, t in thread_state.untaggable_results if v is value), None
        )
        if tag is not None:
            thread_state.nested_results.append(get_tag_lineage(tag))
