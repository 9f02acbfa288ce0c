"""Classify a completed call from user code and dispatch it to its handler."""

from types import ModuleType

import numpy as np

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.catalogue.estimator_methods import ESTIMATOR_METHODS
from leakaudit.domain import (
    DataValue,
    Estimator,
    Lineage,
    get_dependencies,
    get_lineage,
    merge_lineages,
)
from leakaudit.runtime.tracking import estimators, file_io
from leakaudit.runtime.tracking.abstract_calls import trace_builtin_call, trace_catalogued_call
from leakaudit.runtime.tracking.abstraction import (
    build_abstract_value,
    get_tag_lineage,
    resolve_tag,
)
from leakaudit.runtime.tracking.call_sites import is_user_file
from leakaudit.runtime.tracking.column_sources import RENAMING_METHODS, record_renamed_columns
from leakaudit.runtime.tracking.metadata_columns import record_dummy_columns
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.python_operations import (
    may_have_lineage,
    record_reported_scores,
    trace_container_lookup,
)
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.row_movement import record_sampling_call
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.snapshot_policy import snapshot_model_inputs
from leakaudit.runtime.tracking.stores import record_container_insertion
from leakaudit.runtime.tracking.table_types import (
    get_table_kind,
    get_table_shape,
    is_column_expression,
)

_TRACED_BUILTINS = frozenset([
    "abs", "all", "any", "dict", "float", "list", "max", "min", "print", "round", "set", "sorted",
    "sum", "tuple", "Counter",
])  # fmt: skip
_PIVOTING_FUNCTIONS = frozenset(
    ["get_dummies", "to_dummies", "pivot", "pivot_table", "unstack", "crosstab"]
)


def trace_call(state: ShadowInterpreter, call: ObservedCall) -> ValueTag | None:
    owner = call.owner
    if call.name in _PIVOTING_FUNCTIONS:
        record_dummy_columns(
            state, owner if get_table_kind(owner) else next(iter(call.args), None), call.result
        )
    elif call.name in RENAMING_METHODS and get_table_kind(owner) in ("pandas", "polars"):
        record_renamed_columns(
            state.snapshots.column_sources, state.snapshots.masked_column_names, owner, call.result
        )
    if call.is_attribute and not isinstance(owner, (ModuleType, type)):
        if isinstance(owner, str) and call.name == "format":
            record_reported_scores(state, call.argument_values)
        if isinstance(owner, (list, set, dict)):
            return _trace_container_method(state, call)
        if not isinstance(owner, (np.random.Generator, np.random.RandomState)):
            return _trace_method_call(state, call)
    return _trace_function_call(state, call)


def _trace_function_call(state: ShadowInterpreter, call: ObservedCall) -> ValueTag | None:
    path = call.qualified_name
    root, name = path.partition(".")[0], path.rpartition(".")[2]
    entry = state.catalogue.get_function(path)
    if (
        entry
        and entry.form in ("write", "archive")
        and file_io.trace_model_serialization(state, call, entry)
    ):
        return None
    is_ranking = name == "sorted" and "key" in call.keywords
    if is_ranking and state.side_table.get_tag(call.args[0]) is None:
        _record_ranking(state, call)
        return None
    is_source = entry is not None and entry.role in ("source", "learns") and entry.name == name
    needs_no_tracked_input = is_source or is_ranking or is_column_expression(call.result)
    if not (
        needs_no_tracked_input
        or any(may_have_lineage(state, value) for value in call.argument_values)
    ):
        return None
    if root in ("builtins", "collections"):
        return (
            trace_builtin_call(state, call, path)
            if name in _TRACED_BUILTINS
            else state.side_table.get_tag(call.result)
        )
    if estimators.is_sklearn_estimator(call.result) or _is_traced_by_hooks(entry):
        return (
            _trace_hooked_result(state, call, entry)
            if entry
            else state.side_table.get_tag(call.result)
        )
    if entry is None:
        return _trace_uncatalogued_call(state, call, name)
    return trace_catalogued_call(
        state, call, entry if entry.name != "*" else CatalogueEntry(name, entry.role, entry.library)
    )


def _record_ranking(state: ShadowInterpreter, call: ObservedCall) -> None:
    """Record that the result of `sorted` depends on the statistics used as its sort key."""
    arguments = (call.args[0], getattr(call.keywords["key"], "__self__", None))
    value_lineage = merge_lineages(
        [
            *call.nested_results,
            *(get_lineage(state, build_abstract_value(state, each, [])) for each in arguments),
        ]
    )
    state.side_table.ensure_metadata(call.result).dependencies.update(
        value_lineage.flatten_columns().dependencies
    )


def _is_traced_by_hooks(entry: CatalogueEntry | None) -> bool:
    return (
        entry is not None
        and entry.library == "sklearn"
        and (entry.role == "split" or entry.form in ("shuffle", "estimator", "clone"))
    )


def _trace_hooked_result(
    state: ShadowInterpreter, call: ObservedCall, entry: CatalogueEntry
) -> ValueTag | None:
    """Tag the result of `call`, whose splits, fits and scores the hooks have already recorded."""
    record_sampling_call(state, call, entry)
    if entry.form not in ("cross-validate", "estimator") or not call.nested_results:
        return state.side_table.get_tag(call.result)
    argument_tags = [
        resolve_tag(state, value) for value in call.argument_values if get_table_kind(value)
    ]
    rows = [tag for tag in argument_tags if tag][:1]
    value_lineage = merge_lineages(call.nested_results)
    if "predicts" in entry.traits and rows:
        provenance = ResultProvenance(entry.name, call.span, rows, exact_axes={0: rows[0].axes[0]})
        predicted = value_lineage._replace(
            axes=(), fields=frozenset([("predicted", state.create_unique_key())])
        )
        return tag_result(state, call.result, DataValue(predicted), provenance)
    if entry.form == "estimator":
        return trace_catalogued_call(state, call, entry)
    dependencies = frozenset(
        dependency
        for dependency in value_lineage.dependencies
        if state.recorder.pending_operations[dependency.step].is_score
    )
    return tag_result(
        state,
        call.result,
        DataValue(Lineage(dependencies=dependencies, is_summary=True)),
        ResultProvenance(entry.name, call.span, []),
    )


def _trace_uncatalogued_call(
    state: ShadowInterpreter, call: ObservedCall, name: str
) -> ValueTag | None:
    """Trace a call to a function that has no catalogue entry.

    Probes trace the body of a user-defined function. Any other function is an opaque step.
    """
    if (tag := state.side_table.get_tag(call.result)) or not (
        get_table_shape(call.result) or isinstance(call.result, tuple)
    ):
        return tag
    if not any(get_table_kind(value) not in (None, "list") for value in call.args[:1]):
        return None
    function = vars(call.owner).get(call.name) if isinstance(call.owner, ModuleType) else call.owner
    code = getattr(function, "__code__", None)
    if code is not None and is_user_file(code.co_filename):
        # its probes have backed off
        is_table = get_table_kind(call.result) not in (None, "list")
        return (
            trace_catalogued_call(state, call, CatalogueEntry(name, "row-wise"))
            if is_table
            else None
        )
    return trace_catalogued_call(
        state, call, CatalogueEntry(name, "learns", form="at-once", step="unseen")
    )


def _trace_method_call(state: ShadowInterpreter, call: ObservedCall) -> ValueTag | None:
    tag = (
        resolve_tag(state, call.owner)
        if get_table_kind(call.owner) and not call.keywords.get("inplace")
        else state.side_table.get_tag(call.owner)
    )
    if tag is None or (
        estimators.is_sklearn_estimator(call.owner) and call.name in ESTIMATOR_METHODS
    ):
        return state.side_table.get_tag(call.result)
    if isinstance(tag.value, Estimator):
        if call.name in ESTIMATOR_METHODS and tag.value.entry.step == "model":
            snapshot_model_inputs(state, call.name, call.args, call.span)
        return estimators.trace_estimator_call(
            state, call.owner, call.name, call.args, call.keywords, call.result, call.span
        )
    if call.name == "pipe" and (result_tag := state.side_table.get_tag(call.result)):
        return result_tag
    entry = state.catalogue.get_method(call.name)
    return trace_catalogued_call(state, call, entry, tag)


def _trace_container_method(state: ShadowInterpreter, call: ObservedCall) -> ValueTag | None:
    container, added = call.owner, call.args[-1] if call.args else None
    if call.name == "append":
        record_container_insertion(state, container, added)
    elif call.name in ("extend", "update", "intersection_update") and may_have_lineage(
        state, added
    ):
        value_lineage, metadata = (
            get_lineage(state, build_abstract_value(state, added, [])),
            state.side_table.ensure_metadata(container),
        )
        metadata.dependencies.update(value_lineage.dependencies)
        metadata.predictions.update(value_lineage.predictions)
    elif call.name == "get" and all(call.result is not default for default in call.args[1:]):
        return trace_container_lookup(state, container, call.result)
    elif call.name == "sort" and (tag := state.side_table.get_tag(container)):
        state.attach_tag(
            container,
            get_tag_lineage(tag),
            [tag.axes[0].build_unknown_subset(len(container), call.span)],
        )
    elif isinstance(call.result, (list, set)) and any(
        may_have_lineage(state, v) for v in (container, *call.args)
    ):
        dependencies = [
            dependency
            for v in (container, *call.args)
            for dependency in get_dependencies(state, build_abstract_value(state, v, []))
        ]
        state.side_table.ensure_metadata(call.result).dependencies.update(dependencies)
    return state.side_table.get_tag(call.result)
