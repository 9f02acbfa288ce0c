"""Transfer functions for data sources and sinks."""

import copy
import re
from collections.abc import Hashable

from leakaudit.domain import row_selectors
from leakaudit.domain.indexing import index_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import ColumnSchema, Lineage
from leakaudit.domain.pooling import note_reading
from leakaudit.domain.symbolic_strings import format_placeholders, normalize_path
from leakaudit.domain.table_conversion import ensure_axis_count, get_dependencies, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictState,
    DictValue,
    FileHandle,
    HeapObject,
    LazySequence,
    LibraryReference,
    PartialFunction,
    SequenceState,
    SequenceValue,
    get_elements,
    get_string,
    is_true,
    make_tuple,
    serial_counter,
)
from leakaudit.records import Rows
from leakaudit.transfer.library_call import LibraryCall, register_transfer

_FILE_SUBSET_KEYWORDS = ("sheet_name", "sheetname", "key", "skiprows", "nrows")
_NON_DATA_PATH = re.compile(r"(?i)^\s*(select|with)\s|\.py$")
_RESULT_FORMAT_KEYWORDS = ("return_X_y", "as_frame")


def get_path(value: AbstractValue | None) -> AbstractValue:
    return value.path if isinstance(value, FileHandle) else value or NONE


def read_source(
    state: InterpreterState, path: AbstractValue, options: tuple[Hashable, ...] = ()
) -> AbstractValue:
    """Return the value that was written to `path`, or else a row source identified by `path`."""
    note_reading(state)
    if (written := state.read_file(path)) is not None:
        return snapshot_value(written)
    text = get_string(path)
    if text is not None and not _NON_DATA_PATH.search(text):
        state.recorder.inputs[format_placeholders(text)] = None
    key = state.intern_key(
        "file", state.get_value_key(path) if text is None else normalize_path(text), *options
    )
    source = state.make_unknown_value(state.create_unique_key() if path == NONE else key).state
    if writers := state.recorder.unread_writers:
        state.recorder.source_gaps.setdefault(source.rows.blocks[0].source[0], {}).update(writers)
    if text is not None:
        state.recorder.files[source.rows.blocks[0].source[0]] = format_placeholders(text)
    return DataValue(source._replace(element_rows=get_lineage(state, path).element_rows))


def snapshot_value(value: AbstractValue) -> AbstractValue:
    """Return a copy of `value` that is unaffected by later mutation of the original."""
    if isinstance(value, DataValue):
        return DataValue(value.state)
    if isinstance(value, HeapObject):
        value = copy.copy(value)
        value.serial = next(serial_counter)
    return value


def _transfer_read(call: LibraryCall) -> AbstractValue:
    arguments = [call.keywords.get(name) for name in _FILE_SUBSET_KEYWORDS] + list(call.args[1:2])
    options = tuple(call.state.get_value_key(value) for value in arguments if value is not None)
    result = read_source(call.state, get_path(call.get_argument("path")), options)
    for block in result.state.rows.blocks[:1] if isinstance(result, DataValue) else ():
        call.state.recorder.read_spans.setdefault(block.source[0], call.span)
    return result


@register_transfer("source")
def _transfer_read_table(call: LibraryCall) -> AbstractValue:
    table = ensure_axis_count(call.state, get_lineage(call.state, _transfer_read(call)), 2)
    if table.kind == "unknown":
        table = table._replace(
            schema=ColumnSchema(open_sources=frozenset([call.state.create_unique_key()]))
        )
    if call.has_trait("frame"):
        table = table._replace(element_rows=None)
        if columns := call.get_argument("usecols"):
            table = index_axis(call.state, table, 1, columns, call.span)
    return DataValue(table._replace(kind="frame" if call.has_trait("frame") else "array"))


register_transfer("source", "archive")(_transfer_read)


@register_transfer("source", "open")
def _transfer_open(call: LibraryCall) -> AbstractValue:
    return FileHandle(get_path(call.get_argument("path")))


@register_transfer("source", "dataset")
def _transfer_load_dataset(call: LibraryCall) -> AbstractValue:
    state = call.state
    arguments = [
        value for name, value in call.keywords.items() if name not in _RESULT_FORMAT_KEYWORDS
    ]
    key = state.intern_key(call.entry.name, *map(state.get_value_key, [*call.args, *arguments]))
    source = state.make_unknown_value(
        state.create_unique_key() if call.has_trait("random") else key
    ).state
    if not (call.has_trait("pair") or is_true(call.get_argument("return_X_y"))):
        return DataValue(source)
    field = "outcome", source.key
    outcome = source._replace(
        axes=source.axes[:1], key=state.intern_key(*field), fields=frozenset([field])
    )
    pair = (DataValue(source._replace(kind="array")), DataValue(outcome._replace(kind="array")))
    return make_tuple(*pair)


def allocate_array(state: InterpreterState, size: AbstractValue | None) -> Lineage:
    """Return a new array with one axis per element of `size`, or two if the shape is unknown."""
    array, count = (
        state.make_unknown_value().state,
        2 if isinstance(size, LazySequence) else len(get_elements(size)),
    )
    return array._replace(
        axes=(*array.axes, state.create_axis())[:count], kind="array" if count else "scalar"
    )


@register_transfer("source", "blank")
def _transfer_empty_buffer(call: LibraryCall) -> AbstractValue:
    state, size = call.state, call.get_argument("size") or ConstantValue(0)
    buffer = allocate_array(state, size)
    state.recorder.synthetic_sources.add((buffer.key, 0))
    if call.has_trait("like"):
        buffer = buffer._replace(axes=get_lineage(state, size).axes)
    elif len(buffer.axes) > 1 and (
        rows := get_lineage(state, next(iter(get_elements(size)), None)).counted_rows
    ):
        buffer = row_selectors.replace_axis(buffer, 0, rows)
    return DataValue(buffer._replace(buffer_depth=len(state.loops) + 1))


def make_position_index(state: InterpreterState, rows: Rows | None) -> Lineage:
    key = state.create_unique_key()
    fields = frozenset([("positions", key)])
    return Lineage(
        (rows or row_selectors.POSITION_AXIS,), "array", key, fields, index_kind="positions"
    )


@register_transfer("source", "positions")
def transfer_range(call: LibraryCall) -> AbstractValue:
    state, bounds = call.state, list(call.args[:2]) or [NONE]
    positions = make_position_index(state, get_lineage(state, bounds[-1]).counted_rows)
    lower = state.get_value_key(bounds[0]) if len(bounds) > 1 else None
    is_full_range = positions.rows != row_selectors.POSITION_AXIS or isinstance(
        bounds[-1], ConstantValue
    )
    is_bounded = lower is not None or get_lineage(state, bounds[-1]).tag == "share"
    upper = state.get_value_key(bounds[-1]) if is_bounded and not is_full_range else None
    positions = row_selectors.restrict_axis(
        positions, 0, row_selectors.make_slice_selector(positions.rows, lower, upper)
    )
    return DataValue(positions._replace(tag="range"))


@register_transfer("harmless")
def _transfer_output_call(call: LibraryCall) -> AbstractValue:
    """Evaluate a call that may print, plot or log its arguments but propagates no lineage."""
    for value in call.get_all_arguments():
        call.state.recorder.mark_reported(get_dependencies(call.state, value))
    return call.state.make_scalar() if call.is_method else call.state.make_unknown_value()


@register_transfer("harmless", "limits")
def _transfer_axis_limits(call: LibraryCall) -> AbstractValue:
    """Evaluate a call that sets plot axis limits, which does not report a score passed to it."""
    return call.state.make_scalar()


@register_transfer("harmless", "write")
def _transfer_write(call: LibraryCall) -> AbstractValue:
    content = call.get_argument("data")
    if content is None:
        content = DictValue(
            DictState({("is", k): (ConstantValue(k), v) for k, v in call.keywords.items()})
        )
    call.state.recorder.saved_prediction_spans.update(
        p.span for p in get_lineage(call.state, content).flatten_columns().predictions
    )
    call.state.write_file(get_path(call.get_argument("path")), snapshot_value(content))
    return _transfer_output_call(call)


@register_transfer("harmless", "same")
def _transfer_identity(call: LibraryCall) -> AbstractValue:
    first = call.get_argument("data") or NONE
    if call.has_trait("copy"):
        return snapshot_value(first)
    return (
        first
        if call.get_all_arguments()
        else PartialFunction(LibraryReference("builtins.list"), ())
    )


@register_transfer("harmless", "partial")
def _transfer_partial(call: LibraryCall) -> AbstractValue:
    if not call.args:
        return SequenceValue(SequenceState(()))
    return PartialFunction(call.args[0], tuple(call.args[1:]), call.keywords)
