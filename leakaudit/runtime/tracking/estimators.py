"""Trace `fit`, `transform`, `predict` and related estimator methods."""

import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.catalogue.estimator_methods import FIT_METHODS, RESAMPLE_METHODS
from leakaudit.domain import (
    AbstractValue,
    ConstantValue,
    Estimator,
    FitState,
    get_common_partitions,
    get_lineage,
    sort_dependencies,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Block, Rows
from leakaudit.runtime.tracking import call_log
from leakaudit.runtime.tracking.abstraction import build_abstract_value
from leakaudit.runtime.tracking.axes import TrackedAxis, concatenate_axes
from leakaudit.runtime.tracking.metadata_columns import record_dummy_columns
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints, find_row_positions
from leakaudit.runtime.tracking.row_matching import match_untracked_rows
from leakaudit.runtime.tracking.selected_settings import get_setting_selections
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape
from leakaudit.runtime.tracking.thread_state import thread_state
from leakaudit.runtime.tracking.wrapper_registry import get_unwrapped_class
from leakaudit.transfer.estimator_protocol import is_estimator_method
from leakaudit.transfer.estimator_settings import get_keywords, update_settings
from leakaudit.transfer.tuning import EARLY_STOPPING_KEYWORDS


def is_sklearn_estimator(value: Any) -> bool:
    base = getattr(sys.modules.get("sklearn.base"), "BaseEstimator", None)
    return base is not None and isinstance(value, base)


def get_estimator_entry(state: ShadowInterpreter, cls: type) -> CatalogueEntry:
    """Return the catalogue entry of `cls` or of its nearest catalogued base class.

    An entry for any other class is inferred from its methods.
    """
    cls = get_unwrapped_class(cls)
    if cls not in state.estimator_entries:
        candidates = (
            (state.catalogue.get_function(f"{c.__module__}.{c.__name__}"), c.__name__)
            for c in cls.__mro__
        )
        listed = next((entry for entry, name in candidates if entry and entry.name == name), None)
        traits = () if hasattr(cls, "predict") else ("assumed",)
        state.estimator_entries[cls] = listed or CatalogueEntry(
            cls.__name__, "learns", step="model", supervised=True, traits=traits
        )
    return state.estimator_entries[cls]


def get_abstract_estimator(state: ShadowInterpreter, estimator: Any) -> Estimator:
    tag = state.side_table.get_tag(estimator)
    if tag is not None and isinstance(tag.value, Estimator):
        return tag.value
    attributes = vars(estimator)
    stops = {
        name: ConstantValue(True)
        for name in EARLY_STOPPING_KEYWORDS.intersection(attributes)
        if attributes[name]
    }
    entry = get_estimator_entry(state, type(estimator))
    value = Estimator(
        entry, FitState(selections=get_setting_selections(state, estimator, entry.name)), stops
    )
    if attributes.get("prefit") is True and "estimator" in attributes:
        value.state = get_abstract_estimator(state, attributes["estimator"]).state
    state.side_table.set_tag(estimator, ValueTag(value))
    return value


def trace_estimator_call(
    state: ShadowInterpreter,
    estimator: Any,
    method: str,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    result: Any,
    span: SourceSpan,
) -> ValueTag | None:
    """Trace one call of `method` on an `estimator` whose nested calls are not traced."""
    value = get_abstract_estimator(state, estimator)
    _read_settings(state, estimator, value)
    abstract_args, abstract_keywords, input_tags = _build_abstract_arguments(
        state, method, args, keywords, span
    )
    first_evaluation, estimator_tag = (
        len(state.recorder.evaluations),
        state.side_table.get_tag(estimator),
    )
    returned = state.call_method(value, method, abstract_args, abstract_keywords, span)
    is_fit = method in ("fit", "fit_transform")
    if is_fit and _merge_frozen_steps(state, estimator, value) and method != "fit":
        returned = state.call_method(value, "transform", abstract_args[:1], abstract_keywords, span)
    table = get_lineage(
        state, next(iter([*abstract_args, *abstract_keywords.values()]), value.settings.get("data"))
    )
    if is_estimator_method(method):
        state.count_estimator_call()
        has_outcome = len(input_tags) > 1 or "names-outcome" in value.entry.traits
        call_log.log_method_call(state, estimator, method, table, has_outcome, span)
        _annotate_evaluations(state, first_evaluation, result)
    if value.entry.role == "row-wise":
        _record_encoder_columns(state, estimator, method, args, result)
    if method == "partial_fit":
        _merge_partial_fits(state, value)
    if estimator_tag is not None and (method in FIT_METHODS or method.startswith("fit")):
        estimator_tag.axes = (
            tuple(axis for tag in input_tags[:1] for axis in tag.axes[1:]) or estimator_tag.axes
        )
    if result is estimator:
        return None
    inputs = [*input_tags, estimator_tag] if estimator_tag else input_tags
    provenance = ResultProvenance(
        method, span, inputs, args[0] if args else None, is_relabelled=True
    )
    if method in RESAMPLE_METHODS and input_tags:
        provenance.exact_axes = {
            0: _compute_resampled_axis(
                state, estimator, input_tags[0].axes[0], args[0], result[0], span
            )
        }
    return tag_result(state, result, returned, provenance)


def _read_settings(state: ShadowInterpreter, estimator: Any, value: Estimator) -> None:
    """Copy the current settings of `estimator` that its catalogue entry names to `value`.

    `copy` is omitted, because an overwritten array is the result itself and is tagged as such.
    """
    entry, attributes = value.entry, getattr(estimator, "__dict__", {})
    names = [*get_keywords(entry, "warm_start", "stopping"), *entry.stateless_when]
    update_settings(
        value,
        {n: build_abstract_value(state, attributes[n], []) for n in names if n in attributes},
    )


def _build_abstract_arguments(
    state: ShadowInterpreter,
    method: str,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    span: SourceSpan,
) -> tuple[list[AbstractValue], dict[str, AbstractValue], list[ValueTag]]:
    """Return the abstract positional arguments, abstract keyword arguments and their tags."""
    input_tags: list[ValueTag] = []
    for table in args[:1]:
        match_untracked_rows(state, table, span)
    abstract_args = [build_abstract_value(state, each, input_tags) for each in args[:3]]
    abstract_keywords = {
        name: build_abstract_value(state, each, input_tags)
        for name, each in keywords.items()
        if name != "sample_weight"
    }
    if (
        is_estimator_method(method)
        and abstract_args
        and not input_tags
        and get_table_kind(args[0]) == "list"
    ):
        abstract_args[0] = (tag := state.register_opaque_table(args[0])).value
        input_tags.append(tag)
    return abstract_args, abstract_keywords, input_tags


def _annotate_evaluations(state: ShadowInterpreter, first: int, result: Any) -> None:
    call_log.record_score_value(state, first, result)
    for evaluation in state.recorder.evaluations[first:] if thread_state.in_search else ():
        evaluation.origin = "search" if evaluation.origin == "metric" else evaluation.origin


def _record_encoder_columns(
    state: ShadowInterpreter, encoder: Any, method: str, args: Sequence[Any], result: Any
) -> None:
    """Record the output columns of `encoder`, whose names may contain cell values."""
    if method.endswith("transform") and args:
        record_dummy_columns(state, args[0], result)
    elif method == "get_feature_names_out":
        names = vars(encoder).get("feature_names_in_", ())
        record_dummy_columns(state, SimpleNamespace(columns=names), SimpleNamespace(columns=result))


def _merge_partial_fits(state: ShadowInterpreter, estimator: Estimator) -> None:
    """Merge consecutive `partial_fit` steps from one call site into one step over all
    their rows.
    """
    steps, pending_operations = estimator.state.steps, state.recorder.pending_operations
    if (
        len(steps) < 2
        or (before := pending_operations[steps[-2]]).span
        != (last := pending_operations[steps[-1]]).span
    ):
        return
    if (bits := before.rows.compute_union(last.rows).get_bitsets_by_source()) is not None:
        partitions = get_common_partitions(before.rows) & get_common_partitions(last.rows)
        rows = Rows(
            tuple(Block(source, partitions, positions=each) for source, each in bits.items())
        )
        dependencies = {
            (dependency.step, dependency.effect): dependency
            for dependency in (
                *sort_dependencies(before.dependencies),
                *sort_dependencies(last.dependencies),
            )
        }
        step = state.recorder.record_step_variant(
            steps[-1], rows=rows, dependencies=frozenset(dependencies.values())
        )
        estimator.state = estimator.state._replace(steps=(*steps[:-2], step))


def _merge_frozen_steps(state: ShadowInterpreter, estimator: Any, value: Estimator) -> bool:
    """Add to `value` the earlier fit steps of each `FrozenEstimator` inside `estimator`.

    Return whether `estimator` contains any.
    """
    attributes = vars(estimator)
    named_estimators = attributes.get("named_estimators_")
    members = (
        list(named_estimators.values())
        if isinstance(named_estimators, dict)
        else [attributes.get("estimator")]
    )
    frozen = [
        vars(each)["estimator"] for each in members if type(each).__name__ == "FrozenEstimator"
    ]
    if not frozen:
        return False
    steps = [
        step
        for each in frozen
        for step in get_abstract_estimator(state, get_final_estimator(each)).state.steps
    ]
    learns_nothing = "only-fits-members" in value.entry.traits and len(frozen) == len(members)
    local_steps = () if learns_nothing else value.state.steps
    value.state = value.state._replace(steps=(*steps, *local_steps))
    return True


def get_final_estimator(model: Any) -> Any:
    """Return the last step of `model` if it is a pipeline, and otherwise `model`."""
    return vars(model).get("steps", [(None, model)])[-1][1]


def _compute_resampled_axis(
    state: ShadowInterpreter,
    sampler: Any,
    rows: TrackedAxis,
    before: Any,
    after: Any,
    span: SourceSpan,
) -> TrackedAxis:
    """Return the axis of `after`, the output of `sampler`.

    A sampler either exposes the indexes of the retained rows or appends synthetic rows to the
    originals.
    """
    size = (get_table_shape(after) or (0,))[0]
    retained_indices = vars(sampler).get("sample_indices_")
    if retained_indices is not None and len(retained_indices) == size:
        return rows.take_rows(np.asarray(retained_indices, dtype=np.intp))
    old, new = compute_row_fingerprints(before), compute_row_fingerprints(after)
    if old is None or new is None:
        return rows.build_unknown_subset(size, span)
    if size >= rows.size and np.array_equal(old, new[: rows.size]):
        return concatenate_axes([rows, _create_synthetic_axis(state, size - rows.size)])
    is_old = np.isin(new, old)
    positions = find_row_positions(new[is_old], old)
    if positions is None:
        return rows.build_unknown_subset(size, span)
    order = np.empty(size, dtype=np.intp)
    order[is_old], order[~is_old] = positions, rows.size + np.arange(size - len(positions))
    return concatenate_axes([rows, _create_synthetic_axis(state, size - len(positions))]).take_rows(
        order
    )


def _create_synthetic_axis(state: ShadowInterpreter, size: int) -> TrackedAxis:
    rows = state.create_source_axis(size)
    state.row_labels[rows.sources[0].key] = np.broadcast_to(np.array(None), size)
    return rows
