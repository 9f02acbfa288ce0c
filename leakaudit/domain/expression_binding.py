"""Binding of column expressions (`pandas.col`, polars) to the table that evaluates them."""

from leakaudit.catalogue.entries import CatalogueEntry
from leakaudit.domain import row_selectors
from leakaudit.domain.concatenation import union_rows
from leakaudit.domain.indexing import read_column
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependency, Fields, Lineage, get_field_names, sort_dependencies
from leakaudit.domain.values import AbstractValue, Closure, DataValue, SequenceValue
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Rows

UNBOUND_ROWS = Rows.from_source("expression")
_MAX_DEPTH = 2
"""The nesting limit: `case_when` receives its expressions in a list of pairs."""


def is_expression(state: InterpreterState, value: AbstractValue | None) -> bool:
    """Return whether `value` has unbound rows or depends on a statistic of unbound rows."""
    if not (state.has_expressions and isinstance(value, DataValue)):
        return False
    training_rows = (
        state.recorder.pending_operations[dependency.step].rows
        for dependency in value.state.dependencies
    )
    return any(map(UNBOUND_ROWS.shares_source, (value.state.rows, *training_rows)))


def bind_expression(state: InterpreterState, expression: Lineage, table: Lineage) -> Lineage:
    """Return `expression` with its columns read from, and its statistics learned on, `table`."""
    recorder = state.recorder

    def read_source_columns(fields: Fields) -> list[Lineage]:
        names = sorted(get_field_names(recorder.expand_fields(fields)))
        return [read_column(state, table, name) for name in names]

    def add_source_fields(fields: Fields) -> Fields:
        return fields.union(
            *(
                source_column.fields
                for source_column in read_source_columns(fields)
                if source_column.fields & fields
            )
        )

    def bind_dependency(dependency: Dependency) -> Dependency:
        step, pending = dependency.step, recorder.pending_operations[dependency.step]
        if pending.rows.shares_source(UNBOUND_ROWS):
            rows = state.apply_path_condition(_bind_rows(pending.rows, table))
            step = recorder.record_step_variant(
                step, rows=rows, inputs=add_source_fields(pending.inputs)
            )
            if table.group_fields is not None:
                step = recorder.record_grouped_step(step, table.group_fields)
        return dependency._replace(
            step=step, rows=dependency.rows and _bind_rows(dependency.rows, table)
        )

    read_columns = read_source_columns(expression.fields)
    dependencies = frozenset(map(bind_dependency, sort_dependencies(expression.dependencies)))
    return expression._replace(
        axes=tuple(_bind_rows(rows, table) for rows in expression.axes),
        fields=add_source_fields(expression.fields),
        dependencies=dependencies.union(
            *(source_column.dependencies for source_column in read_columns)
        ),
        predictions=expression.predictions.union(
            *(source_column.predictions for source_column in read_columns)
        ),
    )


def _bind_rows(rows: Rows, table: Lineage) -> Rows:
    """Return `rows` with the unbound source replaced by the rows of `table`.

    Restrictions such as `col("age").filter(col("is_train"))` are preserved.
    """
    if not rows.shares_source(UNBOUND_ROWS):
        return rows
    if table.rows.count_rows() is not None:  # the tracer cannot observe the filtered rows
        return table.rows
    return union_rows(
        row_selectors.restrict_rows(table.rows, (block.partitions,)) for block in rows.blocks
    )


def bind_value(
    state: InterpreterState, value: AbstractValue, table: Lineage, depth: int = 0
) -> AbstractValue:
    """Return the argument or key `value` with its column expressions bound to `table`."""
    if not state.has_expressions or table.rows.shares_source(UNBOUND_ROWS):
        return value
    if isinstance(value, DataValue) and is_expression(state, value):
        return DataValue(bind_expression(state, value.state, table))
    if isinstance(value, SequenceValue) and depth < _MAX_DEPTH:
        items = tuple(bind_value(state, item, table, depth + 1) for item in value.state.values)
        if items != value.state.values:
            return SequenceValue(value.state._replace(values=items), value.is_tuple)
    return value


def evaluate_expression(
    state: InterpreterState, value: AbstractValue, table: Lineage, span: SourceSpan
) -> AbstractValue:
    """Return `value` bound to `table`, or the result of `value(table)` if it is a function."""
    if isinstance(value, Closure):
        return state.call_value(value, [DataValue(table)], {}, span)
    return bind_value(state, value, table)


def should_bind_arguments(method: CatalogueEntry, table: Lineage) -> bool:
    """Return whether the caller must bind the arguments of `method` to `table`.

    The excluded transfer functions bind each argument themselves, and `pipe` passes them unchanged.
    """
    binds_itself = method.form in ("assign", "expressions", "aggregate", "apply")
    return len(table.axes) > 1 and not binds_itself
