"""Transfer functions for datasets that split or reshuffle themselves, as in `tf.data`."""

from collections.abc import Sequence
from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.interpreter_state import InterpreterState, KeywordArguments
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DatasetValue,
    DataValue,
    is_false,
    make_tuple,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.data_sources import read_source
from leakaudit.transfer.library_call import LibraryCall, dispatch_call, register_transfer
from leakaudit.transfer.splits import compute_split_key, record_split, select_value_rows


def call_dataset_method(
    state: InterpreterState,
    dataset: DatasetValue,
    name: str,
    args: Sequence[AbstractValue],
    keywords: KeywordArguments,
    span: SourceSpan,
) -> AbstractValue:
    """Call the method `name` of `dataset`. A method that is not catalogued retains all rows."""
    entry = state.catalogue.get_function(f"tensorflow.Dataset.{name}")
    if entry is None or (entry.role, entry.form) != ("split", "stream"):
        return dataset
    return dispatch_call(LibraryCall(state, entry, [dataset, *args], keywords, span, True))


@register_transfer("split", "stream")
def _transfer_dataset_order(call: LibraryCall) -> AbstractValue:
    """Evaluate a method that takes the head or tail of a dataset, or shuffles or caches it."""
    state, dataset = call.state, call.get_argument("data") or NONE
    if not isinstance(dataset, DatasetValue):
        return dataset
    is_head = call.has_trait("head")
    if not (is_head or call.has_trait("tail")):
        is_random = call.has_trait("random")
        if is_random and is_false(call.get_argument("reshuffle")):
            return dataset
        return replace(dataset, is_reshuffled=is_random)
    if dataset.is_reshuffled:  # each pass has a new order, so each call is an independent split
        tail = record_split(
            state, state.create_unique_key(), None, call.entry.name, call.span, shuffled=True
        )
        selector = row_selectors.make_selector(tail.get_complement() if is_head else tail)
    else:
        count = state.get_value_key(call.get_argument("count"))
        bounds = (None, count) if is_head else (count, None)
        selector = row_selectors.make_slice_selector(call.get_lineage().rows, *bounds)
    return select_value_rows(state, dataset, selector, call.span)


@register_transfer("split", "directory")
def _transfer_directory_dataset(call: LibraryCall) -> AbstractValue:
    """Evaluate a loader that lists a directory and returns one or both sides of a split of it.

    Two calls make the same split only if their seed, `shuffle` and fraction are equal.
    """
    state, subset = call.state, call.get_argument("subset")
    files = get_lineage(state, read_source(state, call.get_argument("path") or NONE))
    files = files._replace(kind="array", element_rows=None)
    labels = files._replace(
        axes=files.axes[:1],
        key=state.intern_key("outcome", files.key),
        fields=frozenset([("outcome", files.key)]),
    )
    dataset = DatasetValue(make_tuple(DataValue(files), DataValue(labels)))
    if subset is None:
        return dataset
    fraction = state.get_value_key(call.get_argument("validation_split"))
    shuffled = not is_false(call.get_argument("shuffle"))
    key, fold = (
        compute_split_key(call, fraction)
        if shuffled
        else (state.intern_key("in order", fraction), None)
    )
    held_out = record_split(state, key, fold, call.entry.name, call.span, shuffled=shuffled)
    training, validation = (
        select_value_rows(state, dataset, row_selectors.make_selector(side), call.span)
        for side in (held_out.get_complement(), held_out)
    )
    if subset == ConstantValue("both"):
        return make_tuple(training, validation)
    if isinstance(subset, ConstantValue):
        return training if subset.value == "training" else validation
    return state.make_unknown_value()
