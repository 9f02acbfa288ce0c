"""Transfer functions that reshape a table without learning from it."""

from collections.abc import Hashable

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import multiply_matrices
from leakaudit.domain.concatenation import merge_lineages, promote_to_table
from leakaudit.domain.indexing import index_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    FEATURE_MATRIX,
    ColumnSchema,
    Dependencies,
    Lineage,
    apply_filter_effect,
    is_filter_on_axis,
)
from leakaudit.domain.pooling import as_one_row
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictValue,
    LazySequence,
    RowIndexer,
    SequenceValue,
    get_elements,
)
from leakaudit.transfer.library_call import LibraryCall, register_transfer


@register_transfer("row-wise", "transpose")
def _transfer_transpose(call: LibraryCall) -> AbstractValue:
    state, table, receiver = call.state, call.get_lineage(), call.get_argument("data")
    axis_keys = (
        state.get_value_key(axis)
        for value in call.get_all_arguments()[1:]
        for axis in get_elements(value)
    )
    order = [axis for axis in axis_keys if isinstance(axis, int)]
    axes = list(ensure_axis_count(state, table, min(max(order, default=-1) + 1, 3)).axes)
    if len(order) == 2 and all(-len(axes) <= axis < len(axes) for axis in order):
        first, second = (axis % len(axes) for axis in order)
        if call.has_trait("moves"):
            axes.insert(second, axes.pop(first))
        else:
            axes[first], axes[second] = axes[second], axes[first]
    elif len(order) > 2:
        axes = [dict(enumerate(axes)).get(axis) or state.create_axis() for axis in order[:3]]
    elif not order:
        axes.reverse()
    is_view = isinstance(receiver, DataValue) and table.kind == "array"
    parent = (receiver, None) if is_view and isinstance(receiver, DataValue) else None
    return DataValue(table.flatten_columns()._replace(axes=tuple(axes), schema=None), parent)


@register_transfer("row-wise", "reshape")
def _transfer_reshape(call: LibraryCall) -> AbstractValue:
    state, table, shape = call.state, call.get_lineage(), call.get_argument("shape")
    sizes = list(shape.state.values) if isinstance(shape, SequenceValue) else list(call.args[1:])
    if call.has_trait("new-axis"):
        sizes = [ConstantValue(1), NONE] if call.get_axis(table) == 0 else [NONE, ConstantValue(1)]
    if len(sizes) < 2 or state.get_value_key(sizes[0]) == 1:
        table = as_one_row(state, table)
    if len(sizes) < 2 or not table.axes:
        return DataValue(table)
    if state.get_value_key(sizes[0]) == 1 and len(table.axes) == 1:
        return DataValue(
            table._replace(
                axes=(table.element_rows or state.create_axis(), *table.axes), element_rows=None
            )
        )
    if len(table.axes) == 1 and (state.get_value_key(sizes[-1]) == 1 or not table.element_rows):
        return DataValue(
            table._replace(
                axes=(*table.axes, table.element_rows or state.create_axis()), element_rows=None
            )
        )
    if len(sizes) == 2 < len(table.axes) and state.get_value_key(sizes[0]) == -1:
        return DataValue(table._replace(axes=(table.axes[0], table.axes[-1])))
    return DataValue(table._replace(axes=table.axes[: len(sizes)]))


@register_transfer("row-wise", "array")
def _transfer_array(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    if call.has_trait("features"):
        table = table.retain_columns(())._replace(schema=None)
    receiver = call.get_argument("data")
    is_view = call.has_trait("features") and not call.has_trait("frame")
    return DataValue(
        table._replace(kind="array" if table.axes else table.kind),
        (receiver, None) if is_view and isinstance(receiver, DataValue) else None,
    )


@register_transfer("row-wise", "frame")
def _transfer_data_frame(call: LibraryCall) -> AbstractValue:
    state, argument, index = call.state, call.get_argument("data"), call.get_lineage("index")
    table = call.get_lineage()
    if table.kind == "unknown" and table.schema is None and not call.has_trait("series"):
        table = table._replace(
            schema=ColumnSchema(open_sources=frozenset([state.create_unique_key()]))
        )
    if argument is None or not table.axes:
        buffer = state.make_unknown_value().state._replace(
            buffer_depth=len(state.loops) + 1, dependencies=table.dependencies
        )
        table = (
            buffer
            if table.flatten_columns().is_data_independent or argument is None
            else promote_to_table(state, table)
        )
    if state.get_value_key(call.get_argument("orient")) == ("is", "index") or (
        call.has_trait("series") and isinstance(argument, DictValue)
    ):
        table = table.flatten_columns()._replace(axes=table.axes[::-1])
    table = (
        table._replace(axes=table.axes[:1])
        if call.has_trait("series")
        else ensure_axis_count(state, table, 2)
    )
    if index.index_kind and index.axes:
        rows = (
            index.rows if table.buffer_depth else row_selectors.align_rows(table.rows, index.rows)
        )
        table = row_selectors.replace_axis(table, 0, rows).add_dependencies(
            get_filter_dependencies(index)
        )
    columns = call.get_argument("columns")
    if columns is not None and len(table.axes) > 1:
        if table.kind == "frame" and not table.buffer_depth and not isinstance(argument, DictValue):
            table = index_axis(state, table, 1, columns, call.span)
        elif get_column_names(columns):
            table = table.flatten_columns()._replace(schema=None)
        else:
            table = table.add_dependencies(
                apply_filter_effect(
                    get_filter_dependencies(get_lineage(state, columns)), call.span, table.axes[1]
                )
            )
    if (name := get_concrete_string(call.get_argument("name"))) is not None:
        table = table._replace(fields=table.fields | {name})
    return DataValue(table._replace(kind="frame"))


def get_filter_dependencies(table: Lineage) -> Dependencies:
    return frozenset(
        dependency for dependency in table.dependencies if dependency.effect == "filter"
    )


def get_axis_labels(state: InterpreterState, table: Lineage, axis: int) -> Lineage:
    """Return the labels of `axis`, which depend only on the steps that filtered that axis."""
    rows = ensure_axis_count(state, table, axis + 1).axes[axis]
    return Lineage(
        axes=(rows,),
        kind="array",
        fields=frozenset([("labels", axis)]),
        dependencies=frozenset(
            dependency
            for dependency in table.dependencies
            if is_filter_on_axis(dependency, rows) or dependency.step in state.recorder.selections
        ),
        columns={n: c._replace(dependencies=frozenset()) for n, c in table.columns.items() if axis},
        index_kind="labels",
        schema=table.schema if axis else None,
        renumbered=frozenset() if axis else table.renumbered,
    )


@register_transfer("row-wise", "labels")
def _transfer_labels(call: LibraryCall) -> AbstractValue:
    table, axis = call.get_lineage(), call.entry.axis
    if axis is None:  # `keys()` gives a frame's columns, and a series' index
        axis = min(len(table.axes), 2) - 1
    return DataValue(get_axis_labels(call.state, table, max(axis, 0)))


def get_axis_length(state: InterpreterState, table: Lineage, axis: Hashable = 0) -> AbstractValue:
    if not isinstance(axis, int) or not -len(table.axes) <= axis < len(table.axes):
        return DataValue(
            Lineage(
                key=state.intern_key("length", table.key, axis), element_rows=table.element_rows
            )
        )
    rows = table.axes[axis]
    if (prefix := row_selectors.get_prefix_partition(rows)) and not isinstance(
        prefix.side, int
    ):  # `len(X[:k])` is k
        return DataValue(Lineage(key=prefix.side, counted_rows=rows))
    return DataValue(
        Lineage(key=state.intern_key("length", rows.get_canonical_rows()), counted_rows=rows)
    )


@register_transfer("row-wise", "shape")
def _transfer_shape(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    if call.has_trait("size"):
        return get_axis_length(call.state, table, call.get_axis(table))
    return LazySequence(lambda axis: get_axis_length(call.state, table, axis))


@register_transfer("row-wise", "locate")
def _transfer_row_indexer(call: LibraryCall) -> AbstractValue:
    table = call.get_argument("data")
    return (
        RowIndexer(table, call.has_trait("inclusive"))
        if isinstance(table, DataValue)
        else DataValue(call.get_lineage())
    )


@register_transfer("row-wise", "view")
def _transfer_annotation_view(call: LibraryCall) -> AbstractValue:
    """Return a view of an AnnData annotation table, whose entries are columns of the parent."""
    receiver, table = (
        call.get_argument("data"),
        ensure_axis_count(call.state, call.get_lineage(), 2),
    )
    axes = table.axes[::-1] if call.entry.axis == 1 else table.axes
    view = table._replace(axes=axes, kind="frame", schema=None)
    if call.has_trait("layers") and (matrix := table.columns.get(FEATURE_MATRIX)):
        view = view.drop_columns([FEATURE_MATRIX])
        view = view._replace(dependencies=view.dependencies - matrix.dependencies)
    return DataValue(view, (receiver, None) if isinstance(receiver, DataValue) else None)


@register_transfer("row-wise", "product")
def _transfer_matrix_product(call: LibraryCall) -> AbstractValue:
    other = get_lineage(call.state, call.get_argument("other"))
    return DataValue(multiply_matrices(call.state, call.get_lineage(), other, call.span))


@register_transfer("row-wise", "outer")
def _transfer_outer_product(call: LibraryCall) -> AbstractValue:
    a, b = (ensure_axis_count(call.state, call.get_lineage(side), 1) for side in ("data", "other"))
    return DataValue(
        merge_lineages([a, b])._replace(axes=(a.rows, b.rows), kind="array").clear_value_tags()
    )
