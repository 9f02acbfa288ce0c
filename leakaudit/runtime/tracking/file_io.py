"""Trace tables that are read from files, and models that are saved and loaded."""

import os

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import AbstractValue, DataValue, get_lineage, get_string
from leakaudit.runtime.tracking import estimators
from leakaudit.runtime.tracking.abstraction import build_abstract_value, get_tag_lineage
from leakaudit.runtime.tracking.observed_call import ObservedCall
from leakaudit.runtime.tracking.result_tagging import ResultProvenance, tag_result
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.side_table import ValueTag
from leakaudit.runtime.tracking.table_types import get_table_shape
from leakaudit.runtime.tracking.tag_serialization import pack_tags, unpack_tags
from leakaudit.runtime.tracking.wrapper_registry import iter_nested_objects
from leakaudit.transfer.data_sources import get_path
from leakaudit.transfer.library_call import LibraryCall


def trace_table_read(
    state: ShadowInterpreter, call: ObservedCall, value: AbstractValue, provenance: ResultProvenance
) -> ValueTag | None:
    """Tag the table that `call` read from a file.

    A file written by this run retains its row identities, and a file read twice is one source.
    """
    value_lineage, shape = get_lineage(state, value), get_table_shape(call.result)
    if not shape:
        return None
    options = {
        name: option
        for name, option in call.keywords.items()
        if name in ("sheet_name", "skiprows", "key")
    }
    key = (value_lineage.key, shape[0], repr(options))
    written = [tag for tag in state.files.values() if get_tag_lineage(tag).key == value_lineage.key]
    if written and written[0].axes and written[0].axes[0].size == shape[0]:
        provenance.exact_axes = {0: written[0].axes[0]}
    elif key in state.file_axes:
        provenance.exact_axes = {0: state.file_axes[key]}
    provenance.is_relabelled = True
    tag = tag_result(
        state,
        call.result,
        DataValue(value_lineage._replace(axes=value_lineage.axes if written else ())),
        provenance,
    )
    if tag is not None:
        state.file_axes[key] = tag.axes[0]
        if file := next(
            (state.recorder.files.get(b.source[0]) for b in value_lineage.rows.blocks), None
        ):
            state.recorder.files[tag.axes[0].sources[0].key[0]] = file
            state.recorder.read_spans.setdefault(tag.axes[0].sources[0].key[0], call.span)
    return tag


def trace_model_serialization(
    state: ShadowInterpreter, call: ObservedCall, entry: CatalogueEntry
) -> bool:
    """Save or restore the tags of pickled estimators, and return whether there are any."""
    objects = iter_nested_objects(call.result if entry.form == "archive" else call.args[:1])
    if not any(map(estimators.is_sklearn_estimator, objects)):
        return False
    arguments = [build_abstract_value(state, value, []) for value in call.args]
    keywords = {
        name: build_abstract_value(state, value, []) for name, value in call.keywords.items()
    }
    path = get_string(
        get_path(LibraryCall(state, entry, arguments, keywords, call.span).get_argument("path"))
    )
    if path is not None and entry.form == "write":
        state.saved_model_tags[os.path.abspath(path)] = pack_tags(state, call.args[0])
    elif path is not None:
        unpack_tags(state, call.result, state.saved_model_tags.get(os.path.abspath(path), {}))
    return True
