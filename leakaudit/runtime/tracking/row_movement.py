"""Compute the row identities in the result of a call that reorders, copies or joins rows."""

from typing import Any

import numpy as np

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import AbstractValue
from leakaudit.runtime.tracking import index_replay
from leakaudit.runtime.tracking.abstraction import get_tag_lineage
from leakaudit.runtime.tracking.axes import TrackedAxis
from leakaudit.runtime.tracking.index_labels import compute_merge_positions
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_kind, get_table_shape
from leakaudit.transfer.library_call import LibraryCall

_REPLAYED_FUNCTIONS = frozenset(["delete", "take", "repeat", "split", "array_split", "vsplit"])
_REORDERING_FORMS = frozenset(["sort", "shuffle", "sample", "permutation", "distinct"])
_COPYING_FORMS = frozenset(["concat", "sample", "repeat", "take"])
_UNPIVOT_FUNCTIONS = frozenset(["melt", "wide_to_long", "lreshape", "unpivot"])
_STACKING_FORMS = frozenset(["concat", "beside", "stack"])


def trace_row_movement(
    state: ShadowInterpreter,
    call: ObservedCall,
    abstract_call: LibraryCall,
    provenance: ResultProvenance,
) -> None:
    """Set the exact axes of `provenance`, and whether `call` may reorder or copy rows."""
    entry, shape, inputs = abstract_call.entry, get_table_shape(call.result), provenance.inputs
    provenance.may_copy_rows = entry.form in _COPYING_FORMS
    if not inputs or not inputs[0].axes:
        return
    axis = abstract_call.get_axis(get_tag_lineage(inputs[0]))
    is_reordering = entry.form in _REORDERING_FORMS and "positions" not in entry.traits
    if is_reordering or call.name.startswith("sort_"):
        provenance.reordered_axis = axis
    if shape is None or isinstance(call.result, list):
        return
    concrete_args = [call.owner, *call.args] if abstract_call.is_method else call.args
    if call.name in _UNPIVOT_FUNCTIONS:  # labels and values would match the wrong rows
        provenance.exact_axes = {0: inputs[0].axes[0].build_unknown_subset(shape[0], call.span)}
    elif entry.form in _STACKING_FORMS:
        provenance.exact_axes = index_replay.compute_stacked_axes(inputs, shape)
    elif entry.form == "merge" and get_table_kind(call.result) == "pandas" and len(inputs) > 1:
        provenance.exact_axes = {0: _compute_merged_axis(call, concrete_args, inputs[0], inputs[1])}
    elif (
        call.name in _REPLAYED_FUNCTIONS
        and get_table_kind(concrete_args[0]) == "numpy"
        and axis < len(inputs[0].axes)
    ):
        moved = index_replay.replay_numpy_function(
            getattr(np, call.name), inputs[0], concrete_args[1:], call.keywords, axis
        )
        provenance.exact_axes = {axis: moved[0]}
    if (taken := provenance.exact_axes.get(0)) is not None:
        state.record_row_selection(call.span, taken)
    provenance.may_copy_rows = provenance.may_copy_rows and (
        len(shape) > 1 or entry.form == "sample"
    )


def _compute_merged_axis(
    call: ObservedCall, concrete_args: list[Any], left: ValueTag, right: ValueTag
) -> TrackedAxis:
    method = "join" if call.name == "join" else "merge"
    from_left, from_right = compute_merge_positions(
        method, concrete_args[0], concrete_args[1], concrete_args[2:], call.keywords
    )
    left_rows, right_rows = left.axes[0].take_rows(from_left), right.axes[0].take_rows(from_right)
    is_lookup = get_tag_lineage(right).is_summary or right_rows.find_repeated_rows() is not None
    return left_rows if is_lookup else left_rows.join_axis(right_rows)


def is_array_split(call: ObservedCall, provenance: ResultProvenance) -> bool:
    """Return whether `call` split a table into a list of tables, as `np.split` does."""
    return (
        isinstance(call.result, list)
        and call.name in _REPLAYED_FUNCTIONS
        and bool(provenance.inputs)
    )


def tag_split_chunks(
    state: ShadowInterpreter,
    call: ObservedCall,
    abstract_call: LibraryCall,
    value: AbstractValue,
    provenance: ResultProvenance,
) -> None:
    table, axis = (
        provenance.inputs[0],
        abstract_call.get_axis(get_tag_lineage(provenance.inputs[0])),
    )
    axes = index_replay.replay_numpy_function(
        np.array_split, table, call.args[1:], call.keywords, axis
    )
    for number, (chunk, rows) in enumerate(zip(call.result, axes, strict=True)):
        provenance.exact_axes = {axis: rows}
        tag_result(
            state, chunk, state.get_item(value, state.make_number(number), call.span), provenance
        )


def record_sampling_call(
    state: ShadowInterpreter, call: ObservedCall, entry: CatalogueEntry
) -> None:
    """Mark the axes that `call` sampled with replacement, which may later join their originals."""
    if entry.form == "sample" and call.keywords.get("replace", "replaces" in entry.traits):
        for table in call.result if isinstance(call.result, list) else [call.result]:
            if (sample_tag := state.side_table.get_tag(table)) and sample_tag.axes:
                sample_tag.axes[0].sampling_call = call.name, call.span
