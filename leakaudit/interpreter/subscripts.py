"""Evaluates subscripts of tables and of lazily computed sequences."""

from leakaudit.domain import row_selectors
from leakaudit.domain.column_schema import initialize_schema
from leakaudit.domain.indexing import index_table
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Lineage
from leakaudit.domain.table_conversion import get_column_names, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    LazySequence,
    SequenceValue,
    SliceValue,
    get_elements,
    is_none,
    is_table,
    make_inexact_list,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.transfer.splits import ChunkSequence


def _is_network_output(table: Lineage) -> bool:
    """Return whether `table` is the direct output of a neural network.

    Such an output may be a tuple of tables, so `[0]` selects a table and not a row.
    """
    is_direct = ("predicted", table.key) in table.fields
    return is_direct and all(prediction.network for prediction in table.predictions)


def get_table_item(
    state: InterpreterState, owner: DataValue, key: AbstractValue, span: SourceSpan
) -> AbstractValue:
    """Return `owner[key]`. A frame's column or an array's slice is a view that aliases `owner`."""
    if isinstance(position := state.get_value_key(key), int) and _is_network_output(owner.state):
        return DataValue(
            owner.state._replace(key=state.intern_key("output", owner.state.key, position))
        )
    if get_column_names(key):
        initialize_schema(state, owner)
    table = owner.state
    result = index_table(state, table, key, span, rows_first=False)
    if table.kind == "array":
        is_slice = bool(result.axes) and not any(
            is_table(k) or isinstance(k, SequenceValue) for k in get_elements(key)
        )
        return DataValue(
            result,
            (owner, None)
            if is_slice and not (isinstance(key, SequenceValue) and not key.is_tuple)
            else None,
        )
    is_column = get_column_names(key) or len(result.axes) == 1 < len(table.axes)
    return DataValue(
        result, (owner, key) if is_column and not isinstance(key, SequenceValue) else None
    )


def get_stream_item(
    state: InterpreterState, stream: LazySequence, key: AbstractValue, span: SourceSpan
) -> AbstractValue:
    if is_table(key):
        return DataValue(index_table(state, get_lineage(state, stream), key, span, rows_first=True))
    if not isinstance(key, SliceValue):
        return stream.element(state.get_value_key(key))
    if (
        isinstance(stream, ChunkSequence)
        and is_none(key.lower)
        and not isinstance(key.upper, ConstantValue)
    ):
        # `chunks[:k] + chunks[k + 1:]` is every chunk except k; the first slice represents both.
        chunk = get_lineage(state, stream.element(state.get_value_key(key.upper)))
        return make_inexact_list(
            DataValue(row_selectors.get_fold_complement(chunk, state.get_value_key(key.upper)))
        )
    return (
        make_inexact_list()
        if isinstance(stream, ChunkSequence) and not isinstance(key.lower, ConstantValue)
        else stream
    )
