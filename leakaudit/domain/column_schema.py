"""Tracks the named columns that a table is known to contain, to list a model's predictors."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from leakaudit.domain.groupings import record_person_and_visit_columns
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.known_literals import record_column_names
from leakaudit.domain.lineage import ColumnLineage, ColumnSchema, Lineage, get_field_names
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    SequenceValue,
    get_elements,
)
from leakaudit.ir.nodes import SourceSpan

_COMPLEMENT_DTYPE = {"numbers": "others", "others": "numbers"}


def record_column_reads(state: InterpreterState, table: Lineage, names: Collection[str]) -> None:
    record_person_and_visit_columns(state, table, names, are_used=True)
    record_column_names(state.recorder, table, names)
    if table.is_random:
        state.recorder.random_columns.update(names)
    if table.schema and table.schema.open_sources:
        read_names = state.recorder.columns_read.setdefault(table.schema.open_sources, set())
        read_names.update(name for name in names if name not in table.schema.assigned_columns)


def initialize_schema(state: InterpreterState, table: DataValue) -> None:
    """Give `table` an open schema if it has none, to track later column reads and assignments."""
    current = table.state
    is_frame = (
        current.kind in ("frame", "unknown") and len(current.axes) == 2 and not current.element_rows
    )
    if current.schema is None and is_frame and not current.is_pairwise:
        state.heap.set_state(
            table,
            current._replace(
                schema=ColumnSchema(open_sources=frozenset([state.create_unique_key()]))
            ),
        )


def get_literal_column_names(key: AbstractValue) -> list[str]:
    """Return the literal names in the column list `key`, which may also contain unknown names."""
    if isinstance(key, DataValue):
        names = key.state
        return list(names.schema.names) if names.tag == "names" and names.schema else []
    if isinstance(key, SequenceValue):
        return [name for item in get_elements(key) if (name := get_concrete_string(item))]
    return []


def select_schema(
    state: InterpreterState,
    table: Lineage,
    key: AbstractValue,
    names: Sequence[str],
    span: SourceSpan,
) -> ColumnSchema:
    """Return the schema that results from selecting the columns `names` of `table`."""
    record_column_reads(state, table, names)
    is_exact = not isinstance(key, SequenceValue) or key.state.is_exact
    return ColumnSchema(
        names,
        assigned_columns={
            **(table.schema.assigned_columns if table.schema else {}),
            **table.columns,
        },
        span=span,
        is_certain=is_exact and all(isinstance(item, ConstantValue) for item in get_elements(key)),
    )


def add_schema_columns(
    schema: ColumnSchema | None, columns: dict[str, ColumnLineage]
) -> ColumnSchema | None:
    """Return `schema` updated with the assigned `columns`."""
    if schema is None:
        return None
    existing = set(schema.names)
    added = [name for name in columns if name not in existing]
    return replace(
        schema,
        names=[*schema.names, *added] if added else schema.names,
        dropped=schema.dropped.difference(columns),
        assigned_columns={**schema.assigned_columns, **columns},
    )


def concatenate_schemas(tables: Sequence[Lineage], span: SourceSpan | None) -> ColumnSchema | None:
    schemas = [
        entry for table in tables if (entry := table.schema or _infer_vector_schema(table, span))
    ]
    if not schemas:
        return None
    is_complete = len(schemas) == len(tables) and all(entry.is_complete for entry in schemas)
    dtype_subsets = {(entry.open_sources, entry.dtype_filter) for entry in schemas}
    is_dtype_subset = any(
        dtype_filter and (sources, _COMPLEMENT_DTYPE[dtype_filter]) not in dtype_subsets
        for sources, dtype_filter in dtype_subsets
    )
    if is_dtype_subset:
        schemas = [entry for entry in schemas if entry.dtype_filter != "others"]
    names = dict.fromkeys(n for entry in schemas for n in entry.names if n not in entry.dropped)
    return ColumnSchema(
        names,
        frozenset().union(*(entry.open_sources for entry in schemas)),
        frozenset().union(*(entry.dropped for entry in schemas)).difference(names),
        {name: column for entry in schemas for name, column in entry.assigned_columns.items()},
        span,
        is_certain=all(entry.is_certain for entry in schemas),
        is_complete=is_complete and not is_dtype_subset,
        dtype_filter="numbers"
        if is_dtype_subset and any(entry.dtype_filter for entry in schemas)
        else None,
    )


def _infer_vector_schema(table: Lineage, span: SourceSpan | None) -> ColumnSchema | None:
    """Return a one-column schema for the vector `table`, named after its source columns."""
    names = sorted(get_field_names(table.fields))
    if len(table.axes) != 1 or table.is_summary or not names:
        return None
    name = " and ".join(names)
    return ColumnSchema(
        [name],
        assigned_columns={
            name: ColumnLineage(frozenset(), table.fields, frozenset(), None, True, span)
        },
    )


def intersect_schemas(tables: Sequence[Lineage]) -> ColumnSchema | None:
    """Return the schema common to all `tables`, or None if their schemas are not comparable."""
    first, *others = (table.schema for table in tables)
    if first is None or all(other is first for other in others):
        return first
    if not all(
        other
        and (other.open_sources, other.dtype_filter) == (first.open_sources, first.dtype_filter)
        for other in others
    ):
        return None
    schemas = [first, *filter(None, others)]
    names = set(first.names).intersection(*(entry.names for entry in schemas))
    dropped = frozenset().union(*(entry.dropped for entry in schemas))
    is_same = all(len(entry.names) == len(names) and entry.dropped == dropped for entry in schemas)
    is_complete = is_same and all(entry.is_complete for entry in schemas)
    return replace(first, names=names, dropped=dropped, is_complete=is_complete)
