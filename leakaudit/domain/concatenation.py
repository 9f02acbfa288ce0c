"""Union, column-wise concatenation and row-wise concatenation of tables."""

from collections.abc import Iterable, Sequence
from functools import reduce

from leakaudit.domain.column_schema import concatenate_schemas, intersect_schemas
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    EMPTY_LINEAGE,
    ColumnLineage,
    Dependency,
    Fields,
    Lineage,
    apply_effect,
    get_field_names,
    merge_comparisons,
)
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.row_selectors import (
    align_rows,
    limit_block_count,
    replace_axis,
    widen_over_iterations,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import PartitionKind, Rows


def make_composite_field(state: InterpreterState, fields: Fields) -> Fields:
    """Return one field that represents `fields` as adjacent columns, not as their product."""
    if len(fields) < 2:
        return fields
    field_key = ("several", state.intern_key(fields))
    state.recorder.field_sources[field_key] = fields
    return frozenset([field_key])


def union_rows(rows: Iterable[Rows]) -> Rows:
    row_sets = list(rows)
    if row_sets and row_sets.count(row_sets[0]) == len(row_sets):
        return row_sets[0]
    distinct = list(dict.fromkeys(row_sets))
    blocks = dict.fromkeys(block for row_set in distinct for block in row_set.blocks)
    return limit_block_count(Rows(tuple(blocks), any(row_set.is_stacked for row_set in distinct)))


def merge_lineages(operands: Sequence[Lineage]) -> Lineage:
    """Return the lineage of a value that is any one of `operands`, or contains all of them."""
    operands = [operand for operand in operands if operand is not EMPTY_LINEAGE] or [EMPTY_LINEAGE]
    if len(operands) == 1:
        return operands[0]
    populated = [p for p in operands if not (p.buffer_depth or p.is_data_independent)] or operands
    main = max(populated, key=lambda operand: (operand.kind != "unknown", len(operand.axes)))
    same_rank = [operand for operand in populated if len(operand.axes) >= len(main.axes)]
    columns: dict[str, ColumnLineage] = {}
    for operand in operands:
        if not columns or operand.columns is columns:
            columns = dict(operand.columns)
            continue
        for name, column in operand.columns.items():
            existing = columns.setdefault(name, column)
            if existing is not column:
                columns[name] = existing._replace(
                    dependencies=existing.dependencies | column.dependencies,
                    fields=existing.fields | column.fields,
                    predictions=existing.predictions | column.predictions,
                )
    element_rows = [operand.element_rows for operand in populated if operand.element_rows]
    masks = {operand.selector for operand in populated}
    return main._replace(
        axes=tuple(map(union_rows, zip(*[operand.axes for operand in same_rank], strict=False))),
        element_rows=union_rows(element_rows) if element_rows else None,
        fields=frozenset().union(*[operand.fields for operand in populated]),
        dependencies=frozenset().union(*[operand.dependencies for operand in operands]),
        predictions=frozenset().union(*[operand.predictions for operand in operands]),
        outcome=frozenset().union(*[operand.outcome for operand in operands]),
        comparisons=merge_comparisons(operands),
        columns=columns,
        is_summary=all(operand.is_summary for operand in populated),
        selector=masks.pop() if len(masks) == 1 else None,
        schema=intersect_schemas(populated),
    )


def concatenate_columns(
    state: InterpreterState, operands: Sequence[Lineage], span: SourceSpan | None = None
) -> Lineage:
    """Return the column-wise concatenation of the row-aligned `operands`.

    If `span` is set, summary operands are applied to the other operands at that span.
    """
    tables = [operand for operand in operands if operand.axes and not operand.buffer_depth]
    if not tables:
        result = merge_lineages(operands).clear_value_tags()
        return (
            result._replace(fields=make_composite_field(state, result.fields))
            if len(operands) > 1
            else result
        )
    main = next((table for table in tables if not table.is_summary), tables[0])
    rows = reduce(
        align_rows, (t.axes[0] for t in tables if main.is_summary or not t.is_summary), main.rows
    )
    result = merge_lineages(
        [
            operand._replace(dependencies=apply_effect(operand.dependencies, "encode", span, rows))
            if span and operand.is_summary and not main.is_summary
            else operand
            for operand in operands
        ]
    )
    column_axes = [table.axes[1] if len(table.axes) > 1 else table.element_rows for table in tables]
    columns = union_rows(
        widen_over_iterations(state, axis, EMPTY_LINEAGE) for axis in column_axes if axis
    )
    return result._replace(
        axes=(rows, columns if columns.blocks else state.create_axis()),
        kind="frame" if any(table.kind == "frame" for table in tables) else "array",
        fields=make_composite_field(state, result.fields),
        element_rows=None,
        is_summary=main.is_summary,
        is_random=False,
        schema=concatenate_schemas(tables, span),
    ).clear_value_tags()


def concatenate_rows(
    state: InterpreterState, operands: Sequence[Lineage], name: str, span: SourceSpan
) -> Lineage:
    """Return the row-wise concatenation of `operands`, recording repeated rows as copies."""
    tables = [
        promote_to_table(state, operand)
        for operand in operands
        if not (operand.buffer_depth or operand.is_data_independent)
    ]
    result = merge_lineages(
        [
            *tables,
            *(operand._replace(buffer_depth=1) for operand in operands if operand.buffer_depth),
        ]
    )
    if not tables or not result.axes:
        return result
    for later, table in enumerate(tables[:_MAX_COMPARED_TABLES]):
        for earlier in tables[:later]:
            if _has_duplicate_rows(state, earlier, table):
                smaller = table if earlier.rows.is_superset(table.rows) else earlier
                result = record_row_copies(state, result, smaller.rows, name, span)
    is_accumulating = any(operand.buffer_depth for operand in operands)
    rows = widen_over_iterations(state, result.rows, result, -1 if is_accumulating else None)
    return replace_axis(result, 0, rows._replace(is_stacked=len(rows.blocks) > 1))._replace(
        fields=make_composite_field(state, result.fields),
        element_rows=None,
        selector=None,
        is_random=False,
    )


_MAX_COMPARED_TABLES = 8


def _has_duplicate_rows(state: InterpreterState, a: Lineage, b: Lineage) -> bool:
    if (
        min(len(a.axes), len(b.axes)) < 2
        or a.is_summary
        or b.is_summary
        or (a.is_random and b.is_random)
    ):
        return False
    if any(dependency.effect == "resample" for dependency in a.dependencies ^ b.dependencies):
        return False  # the copies are already recorded
    if a.axes[1].get_partitions() != b.axes[1].get_partitions() or _are_columns_disjoint(
        state, a.fields, b.fields
    ):
        return False  # different columns of the same rows, as in wide-to-long
    if a.kind == b.kind == "unknown" and a.key != b.key:
        return False  # an opaque function may return any subset of its input
    if any(
        partition.kind is PartitionKind.OPAQUE
        for partition in a.rows.get_partitions() | b.rows.get_partitions()
    ):
        return False
    same_source = {x.source for x in a.rows.blocks} & {x.source for x in b.rows.blocks}
    return bool(same_source) and (a.rows.is_superset(b.rows) or b.rows.is_superset(a.rows))


def _are_columns_disjoint(state: InterpreterState, a: Fields, b: Fields) -> bool:
    left, right = (get_field_names(state.recorder.expand_fields(side)) for side in (a, b))
    is_by_position = all(isinstance(field, tuple) and field[0] == "at" for field in a | b)
    return a != b if is_by_position else bool(left and right) and left.isdisjoint(right)


def record_row_copies(
    state: InterpreterState,
    table: Lineage,
    rows: Rows,
    name: str,
    span: SourceSpan,
    *,
    preserves_row_ids: bool = False,
) -> Lineage:
    """Return `table` with a resampling step that records copies or synthetic variants of `rows`."""
    pending = PendingOperation(
        name,
        span,
        state.apply_path_condition(rows),
        frozenset(),
        frozenset(),
        role="resample",
        preserves_row_ids=preserves_row_ids,
    )
    return table.add_dependencies(
        [Dependency(state.recorder.record_step(pending), "resample", span, rows)]
    )


def promote_to_table(state: InterpreterState, value: Lineage) -> Lineage:
    """Return a single sample as a one-row table, and any other `value` unchanged."""
    if value.element_rows is None or len(value.axes) > 1:
        return value
    return value._replace(axes=(value.element_rows, *value.axes), element_rows=None)
