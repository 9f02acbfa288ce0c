"""Transfer functions that operate on the named columns of a data frame."""

import re
from dataclasses import replace

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import evaluate_binary_operation
from leakaudit.domain.assignment import compute_assigned_lineage, replace_contents
from leakaudit.domain.concatenation import merge_lineages
from leakaudit.domain.expression_binding import evaluate_expression, is_expression
from leakaudit.domain.groupings import record_deduplication
from leakaudit.domain.indexing import index_axis, index_table, read_column
from leakaudit.domain.lineage import ColumnSchema, Fields, Lineage, apply_filter_effect
from leakaudit.domain.model_selection import record_top_rank_selection
from leakaudit.domain.symbolic_strings import get_concrete_string, make_placeholder
from leakaudit.domain.table_conversion import (
    drop_columns_by_key,
    ensure_axis_count,
    get_column_names,
    get_lineage,
)
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    ConstantValue,
    DataValue,
    DictValue,
    get_string,
    make_tuple,
)
from leakaudit.heuristics.column_names import infer_unit
from leakaudit.transfer.library_call import LibraryCall, register_transfer

_FORMULA_TERM = re.compile(r"[\w.]+")
_SIMPLE_QUERY = re.compile(
    r"""\s*`?([\w ]*\w)`?\s*(==|!=|<=|>=|<|>)\s*(@?[\w.\0]+|'[^']*'|"[^"]*")\s*"""
)


@register_transfer("row-wise", "assign")
def _transfer_assign(call: LibraryCall) -> AbstractValue:
    state, table = call.state, call.get_lineage()
    for name, value in call.keywords.items():
        value = evaluate_expression(state, value, table, call.span)
        table = compute_assigned_lineage(
            state, table, ConstantValue(name), value, call.span, rows_first=False
        )
    return call.make_result(table)


@register_transfer("row-wise", "insert")
def _transfer_insert(call: LibraryCall) -> AbstractValue:
    name, value = call.get_argument("name") or NONE, call.get_argument("value") or NONE
    table = call.get_lineage()._replace(kind="frame")
    return call.make_result(
        compute_assigned_lineage(call.state, table, name, value, call.span, rows_first=False)
    )


@register_transfer("row-wise", "pop")
def _transfer_pop(call: LibraryCall) -> AbstractValue:
    target, key = call.get_argument("data"), call.get_argument("name") or NONE
    popped = index_table(call.state, call.get_lineage(), key, call.span, rows_first=False)
    if isinstance(target, DataValue):
        replace_contents(call.state, target, drop_columns_by_key(target.state, key), call.span)
    return DataValue(popped)


@register_transfer("row-wise", "named-column")
def _transfer_named_column(call: LibraryCall) -> AbstractValue:
    return call.state.get_item(
        call.get_argument("data") or NONE, call.get_argument("name") or NONE, call.span
    )


@register_transfer("row-wise", "stored")
def _transfer_stored_result(call: LibraryCall) -> AbstractValue:
    """Return a per-feature result that an earlier call stored in the table."""
    table = ensure_axis_count(call.state, call.get_lineage(), 2)
    name = get_concrete_string(call.get_argument("key")) or call.entry.writes or ""
    axes = (table.axes[1], call.state.create_axis())
    return DataValue(read_column(call.state, table, name)._replace(axes=axes, is_summary=True))


@register_transfer("row-wise", "outcomes")
def _transfer_survival_outcome(call: LibraryCall) -> AbstractValue:
    """Combine event and time, passed as two vectors or two column names, into one outcome."""
    state = call.state
    table = merge_lineages(
        [get_lineage(state, value).flatten_columns() for value in call.get_all_arguments()]
    )
    names = [name for value in call.get_all_arguments() for name in get_column_names(value) or ()]
    return DataValue(table._replace(axes=table.axes[:1], fields=frozenset(names) or table.fields))


def apply_formula(table: Lineage, formula: str) -> tuple[Lineage, Fields]:
    """Return `table` restricted to the predictors in `formula`, and the outcome fields."""
    left, _, right = formula.rpartition("~")
    if "\0" not in right:
        table = table.retain_columns(_FORMULA_TERM.findall(right))
    is_literal = "\0" not in right and table.schema
    schema = (
        ColumnSchema(
            _FORMULA_TERM.findall(right), assigned_columns=table.columns, is_complete=False
        )
        if is_literal
        else None
    )
    return table._replace(schema=schema), frozenset(_FORMULA_TERM.findall(left))


@register_transfer("row-wise", "formula")
def _transfer_formula(call: LibraryCall) -> AbstractValue:
    features, outcome = apply_formula(
        call.get_lineage(), get_string(call.get_argument("formula")) or make_placeholder("")
    )
    if not outcome:
        return DataValue(features)
    return make_tuple(DataValue(features._replace(fields=outcome)), DataValue(features))


def _rename_schema_columns(
    schema: ColumnSchema | None, renames: dict[str | None, str | None]
) -> ColumnSchema | None:
    """Return `schema` without the old names in `renames`; new names are recorded when read."""
    if schema is None or None in renames:
        return None
    return replace(schema, dropped=schema.dropped.union(filter(None, renames)), is_complete=False)


@register_transfer("row-wise", "deduplicate")
def _transfer_deduplicate(call: LibraryCall) -> AbstractValue:
    state, table, subset = call.state, call.get_lineage(), call.get_argument("subset")
    if subset is None:
        is_narrow = len(table.axes) < 2 or (table.schema and not table.schema.open_sources)
        if is_narrow:
            record_deduplication(state, table)
        return call.make_result(table)
    keys = get_column_names(subset) or ()
    keeps_multiple_rows = len(keys) > 1 and any(infer_unit(key) == "person" for key in keys)
    if not keeps_multiple_rows:
        record_deduplication(state, table)
    # Deduplication retains the first row of each group.
    return call.make_result(
        table.add_dependencies(record_top_rank_selection(state, table, table.rows, call.span))
    )


@register_transfer("row-wise", "rename")
def _transfer_rename(call: LibraryCall) -> AbstractValue:
    table, mapping = call.get_lineage(), call.get_argument("columns")
    if len(call.args) > 1 and is_expression(call.state, call.args[0]):
        return DataValue(table._replace(label=get_concrete_string(call.args[1])))
    if isinstance(mapping, DictValue):
        renames = {
            get_concrete_string(old): get_concrete_string(name)
            for old, name in mapping.state.pairs.values()
        }
        table = table._replace(columns={renames.get(n) or n: c for n, c in table.columns.items()})
        table = table._replace(schema=_rename_schema_columns(table.schema, renames))
    elif mapping is not None or len(call.get_all_arguments()) > 1:
        table = (table if mapping is None else table.flatten_columns())._replace(schema=None)
    return call.make_result(table)


@register_transfer("row-wise", "query")
def _transfer_query(call: LibraryCall) -> AbstractValue:
    state, table, query = (
        call.state,
        ensure_axis_count(call.state, call.get_lineage(), 1),
        call.get_argument("expression"),
    )
    text = get_string(query) or ""
    if simple := _SIMPLE_QUERY.fullmatch(text):
        name, op, bound = simple.groups()
        literal = int(bound) if bound.isdecimal() and len(bound) < 20 else bound.strip("'\"")
        other = state.read_variable(bound[1:]) if bound.startswith("@") else ConstantValue(literal)
        mask = evaluate_binary_operation(
            state, op, DataValue(read_column(state, table, name)), other, call.span
        )
        return call.make_result(index_axis(state, table, 0, DataValue(mask), call.span))
    filtered = row_selectors.restrict_axis(
        table,
        0,
        row_selectors.make_condition_selector("query", frozenset(), state.get_value_key(query)),
    )
    return call.make_result(
        filtered.add_dependencies(
            apply_filter_effect(table.flatten_columns().dependencies, call.span, table.rows)
        )
    )
