"""Perform the abstract counterpart of a call, and tag the values that it returned or mutated."""

from typing import Any

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import (
    AbstractValue,
    ColumnLineage,
    ColumnSchema,
    DataValue,
    LibraryReference,
    Lineage,
    get_lineage,
    merge_lineages,
    reduce_axes,
)
from leakaudit.runtime.tracking import call_log, file_io, row_movement
from leakaudit.runtime.tracking.abstraction import build_abstract_value, get_tag_lineage
from leakaudit.runtime.tracking.column_expressions import bind_column_expressions
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.snapshot_policy import snapshot_compared_outcomes
from leakaudit.runtime.tracking.stores import propagate_mutation
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape
from leakaudit.transfer.library_call import LibraryCall, dispatch_call

_RELABELLING_METHODS = frozenset([
    "reset_index", "set_index", "set_axis", "rename", "rename_axis", "add_prefix", "add_suffix",
    "droplevel",
])  # fmt: skip


def _build_abstract_arguments(
    state: ShadowInterpreter, call: ObservedCall, owner: ValueTag | None
) -> tuple[list[AbstractValue], dict[str, AbstractValue], ResultProvenance]:
    """Return the abstract arguments and provenance of `call`, with `owner` first if it is set."""
    input_tags = [owner] if owner else []
    args = [
        *(tag.value for tag in input_tags),
        *(build_abstract_value(state, value, input_tags) for value in call.args),
    ]
    keywords = {
        name: build_abstract_value(state, value, input_tags)
        for name, value in call.keywords.items()
    }
    provenance = ResultProvenance(
        call.name, call.span, input_tags, call.owner if owner else next(iter(call.args), None)
    )
    provenance.is_relabelled = call.name in _RELABELLING_METHODS or bool(
        call.keywords.get("ignore_index")
    )
    state.callback_lineage = merge_lineages(call.nested_results) if call.nested_results else None
    return args, keywords, provenance


def trace_builtin_call(state: ShadowInterpreter, call: ObservedCall, path: str) -> ValueTag | None:
    args, keywords, provenance = _build_abstract_arguments(state, call, None)
    provenance.reordered_axis = 0 if call.name in ("sorted", "set") else None
    return tag_result(
        state,
        call.result,
        state.call_value(LibraryReference(path), args, keywords, call.span),
        provenance,
    )


def trace_catalogued_call(
    state: ShadowInterpreter,
    call: ObservedCall,
    entry: CatalogueEntry,
    owner: ValueTag | None = None,
) -> ValueTag | None:
    """Trace `call` as described by `entry`, treating it as a method call if `owner` is set."""
    args, keywords, provenance = _build_abstract_arguments(state, call, owner)
    # The `expressions` form binds its arguments itself.
    if state.has_expressions and owner and owner.labels and entry.form != "expressions":
        args, keywords = bind_column_expressions(
            state, call, args, keywords, get_tag_lineage(owner)
        )
    first = provenance.inputs[0].value if provenance.inputs else None
    before = first.state if isinstance(first, DataValue) else None
    abstract_call = LibraryCall(
        state, entry, args, keywords, call.span, is_method=owner is not None
    )
    value = _perform_and_log_call(state, call, abstract_call)
    if entry.role == "source" and not entry.form:
        return file_io.trace_table_read(state, call, value, provenance)
    row_movement.trace_row_movement(state, call, abstract_call, provenance)
    is_frame = get_table_kind(call.result) is not None and hasattr(call.result, "columns")
    if entry.form == "shift" and "compares" not in entry.traits and is_frame:
        value = _build_shifted_value(get_lineage(state, value), call.result.columns)
    target = call.keywords.get("out", provenance.source_table)
    if call.result is None or call.result is target:
        tag = state.side_table.get_tag(target)
        if tag and isinstance(tag.value, DataValue):
            return _trace_in_place_mutation(state, call, target, tag, before, value, provenance)
    if entry.role == "harmless":
        is_same = entry.form == "same"
        return (
            tag_result(state, call.result, value, provenance)
            if is_same
            else state.side_table.get_tag(call.result)
        )
    if row_movement.is_array_split(call, provenance):
        row_movement.tag_split_chunks(state, call, abstract_call, value, provenance)
        return None
    tag = tag_result(
        state, call.result, _infer_reduction(state, call, entry, value, provenance), provenance
    )
    row_movement.record_sampling_call(state, call, entry)
    return tag


def _perform_and_log_call(
    state: ShadowInterpreter, call: ObservedCall, abstract_call: LibraryCall
) -> AbstractValue:
    """Perform `abstract_call`, and log it if it fits or scores."""
    entry, first_evaluation, first_step = (
        abstract_call.entry,
        len(state.recorder.evaluations),
        state.recorder.next_step,
    )
    value = dispatch_call(abstract_call)
    if entry.role == "learns":
        call_log.log_training_function(
            state, f"{entry.library}.{entry.name}", first_step, call.span
        )
    elif entry.role == "metric":
        snapshot_compared_outcomes(state, call.argument_values, call.span)
        call_log.log_metric_call(state, entry.name, first_evaluation, call.result, call.span)
    return value


def _trace_in_place_mutation(
    state: ShadowInterpreter,
    call: ObservedCall,
    table: Any,
    tag: ValueTag,
    before: Lineage | None,
    value: AbstractValue,
    provenance: ResultProvenance,
) -> ValueTag | None:
    """Retag `table`, which `call` may have mutated because it returned None or `table`."""
    # With `inplace=True`, pandas 2 returns None and pandas 3 may return the table itself.
    is_in_place = call.result is None or bool(call.keywords.get("inplace"))
    if is_in_place and get_tag_lineage(tag) is before and tag.previous_fingerprints is None:
        return None
    if changed := tag_result(
        state,
        table,
        DataValue(get_tag_lineage(tag) if is_in_place else get_lineage(state, value)),
        provenance,
    ):
        propagate_mutation(tag, changed)
    return changed


def _build_shifted_value(value_lineage: Lineage, names: Any) -> AbstractValue:
    """Return a table value whose columns keep their `names` but hold values of other rows."""
    shifted = ColumnLineage(frozenset(), value_lineage.fields, frozenset(), None, is_new=False)
    return DataValue(
        value_lineage._replace(schema=ColumnSchema(assigned_columns=dict.fromkeys(names, shifted)))
    )


def _infer_reduction(
    state: ShadowInterpreter,
    call: ObservedCall,
    entry: CatalogueEntry,
    value: AbstractValue,
    provenance: ResultProvenance,
) -> AbstractValue:
    """Return `value` as a statistic if `call` is not catalogued and removed an axis."""
    value_lineage, shape = get_lineage(state, value), get_table_shape(call.result) or ()
    is_listed = entry.form or entry.role not in ("row-wise", "opaque") or not provenance.inputs
    if is_listed or not (shape or isinstance(call.result, float)):
        return value
    sizes = [axis.size for axis in provenance.inputs[0].axes]
    if (
        len(shape) >= len(sizes)
        or len(sizes) != len(value_lineage.axes)
        or not set(shape) <= set(sizes)
    ):
        return value
    reduced_axes = [number for number, size in enumerate(sizes) if size not in shape]
    return DataValue(reduce_axes(state, value_lineage, reduced_axes, entry.name, call.span))
