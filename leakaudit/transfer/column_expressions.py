"""Transfer functions for pandas and polars column expressions and the methods that accept them."""

from leakaudit.domain.arithmetic import evaluate_binary_operation
from leakaudit.domain.assignment import compute_assigned_lineage
from leakaudit.domain.column_patterns import compute_name_selector, find_rejected_names
from leakaudit.domain.concatenation import make_composite_field
from leakaudit.domain.expression_binding import UNBOUND_ROWS, evaluate_expression, is_expression
from leakaudit.domain.indexing import index_axis, read_column
from leakaudit.domain.lineage import Lineage, apply_effect, sort_dependencies
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_column_names, get_lineage
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    ConstantValue,
    DataValue,
    LibraryReference,
    PartialFunction,
    SequenceState,
    SequenceValue,
    get_elements,
    is_none,
    is_table,
    make_tuple,
)
from leakaudit.transfer.library_call import LibraryCall, register_transfer

_FILTER_OPTIONS = frozenset(["items", "like", "regex", "axis", "cond", "na"])


@register_transfer("source", "expression")
def _transfer_column_expression(call: LibraryCall) -> AbstractValue:
    state, arguments = call.state, call.get_all_arguments()
    state.has_expressions = True
    names = [name for value in arguments for name in get_column_names(value) or ()]
    if call.has_trait("negates"):  # all columns but these
        names = []
    fields = make_composite_field(state, frozenset(names)) or frozenset([("all", UNBOUND_ROWS)])
    label = names[0] if len(names) == 1 else None
    dependencies = frozenset().union(
        *(get_lineage(state, value).dependencies for value in arguments)
    )
    key = state.create_unique_key()
    if label:
        state.column_names[key] = label
    column = DataValue(Lineage((UNBOUND_ROWS,), "frame", key, fields, dependencies, label=label))
    if call.has_trait("shorthand"):
        return state.call_method(column, call.entry.name, [], {}, call.span)
    return column


@register_transfer("harmless", "aggregation")
def _transfer_named_aggregation(call: LibraryCall) -> AbstractValue:
    return make_tuple(call.get_argument("column") or NONE, call.get_argument("function") or NONE)


@register_transfer("row-wise", "alias")
def _transfer_alias(call: LibraryCall) -> AbstractValue:
    value, name = call.get_lineage(), get_concrete_string(call.get_argument("name"))
    if call.has_trait("affix"):
        affixes = (name, value.label) if call.entry.name == "prefix" else (value.label, name)
        name = "".join(filter(None, affixes)) if all(affixes) else None
    return DataValue(value._replace(label=name))


@register_transfer("row-wise", "over")
def _transfer_window_expression(call: LibraryCall) -> AbstractValue:
    recorder, value = call.state.recorder, call.get_lineage()
    groups = frozenset(get_column_names(call.get_argument("by")) or ())
    dependencies = (
        dependency._replace(step=recorder.record_grouped_step(dependency.step, groups))
        for dependency in sort_dependencies(value.dependencies)
    )
    return DataValue(value._replace(dependencies=frozenset(dependencies)))


def get_expression_arguments(call: LibraryCall) -> list[tuple[str | None, AbstractValue]]:
    positional = [
        v for a in call.args[1:] for v in (a.state.values if isinstance(a, SequenceValue) else [a])
    ]
    return [*((None, value) for value in positional), *call.keywords.items()]


@register_transfer("row-wise", "expressions")
def _transfer_expression_method(call: LibraryCall) -> AbstractValue:
    table = ensure_axis_count(call.state, call.get_lineage(), 2)
    if call.has_trait("filters"):
        return DataValue(_filter_table(call, table))
    is_computed = call.keywords or any(
        is_expression(call.state, v) for _, v in get_expression_arguments(call)
    )
    if call.has_trait("selects") and not is_computed:
        return DataValue(_select_by_names(call, table))
    return DataValue(_assign_computed_columns(call, table))


def _filter_table(call: LibraryCall, table: Lineage) -> Lineage:
    """Return `table` with rows filtered by conditions or, in pandas, columns filtered by name."""
    state, span = call.state, call.span
    conditions = [
        item
        for item in (*call.args[1:], call.get_argument("cond"))
        if item and _is_filter_condition(call, item)
    ]
    masks = [
        evaluate_expression(state, item, table, span)
        for condition in conditions
        for item in get_elements(condition)
    ]
    for name, value in call.keywords.items():
        if name not in _FILTER_OPTIONS:  # polars' `filter(site="A")`
            masks.append(
                DataValue(
                    evaluate_binary_operation(
                        state, "==", DataValue(read_column(state, table, name)), value, span
                    )
                )
            )
    if masks:
        for mask in masks:
            table = index_axis(state, table, min(call.get_axis(table), 1), mask, span)
        return table
    if items := call.get_argument("items") or next(iter(call.args[1:]), None):
        return index_axis(state, table, min(call.get_axis(table, 1), 1), items, span)
    labels = Lineage(fields=frozenset([("labels", 1)]))
    selector = (
        compute_name_selector(
            "contains", labels, call.get_argument("like") or call.get_argument("regex")
        )
        or ()
    )
    removed = find_rejected_names(
        (partition for partitions in selector for partition in partitions), table.columns
    )
    return table.drop_columns(removed)._replace(schema=None)


def _is_filter_condition(call: LibraryCall, value: AbstractValue) -> bool:
    if isinstance(value, Closure) or value is call.get_argument("cond"):
        return True
    is_mask = get_lineage(call.state, value).selector is not None
    return is_mask or any(is_expression(call.state, item) for item in get_elements(value))


def _select_by_names(call: LibraryCall, table: Lineage) -> Lineage:
    state, arguments = call.state, call.args[1:]
    if len(arguments) == 1 and not get_concrete_string(arguments[0]):
        is_mask = get_lineage(state, arguments[0]).selector is not None
        return index_axis(state, table, 0 if is_mask else 1, arguments[0], call.span)
    names = SequenceValue(
        SequenceState(tuple(value for _, value in get_expression_arguments(call)))
    )
    return index_axis(state, table, 1, names, call.span) if arguments else table


def _assign_computed_columns(call: LibraryCall, table: Lineage) -> Lineage:
    """Return `table` with the expression arguments of `call` assigned as columns.

    Polars evaluates each expression on the original table; pandas' `select` exposes new columns
    immediately.
    """
    state, span = call.state, call.span
    original = visible = table
    names: list[AbstractValue] = []
    results: list[Lineage] = []
    for name, value in get_expression_arguments(call):
        if name is None and get_concrete_string(value):
            names.append(value)
            continue
        results.append(
            result := get_lineage(state, evaluate_expression(state, value, visible, span))
        )
        names.append(
            ConstantValue(label) if (label := name or result.label) else state.make_scalar()
        )
        assigned = result._replace(
            dependencies=apply_effect(result.dependencies, "encode", span, table.rows)
        )
        table = compute_assigned_lineage(
            state, table, names[-1], DataValue(assigned), span, rows_first=False
        )
        if name is not None and name not in result.fields and call.has_trait("selects"):
            visible = table
    if not call.has_trait("selects"):
        return table
    if len(results) == len(names) and all(result.is_summary for result in results):
        dependencies = frozenset().union(*(result.dependencies for result in results))
        return original._replace(
            axes=(state.create_axis(), original.axes[1]), dependencies=dependencies, is_summary=True
        )
    selected = SequenceValue(SequenceState(tuple(names)))
    return (
        index_axis(state, table, 1, selected, span)
        if get_column_names(selected)
        else table._replace(schema=None)
    )


@register_transfer("harmless", "selector")
def _transfer_column_selector(call: LibraryCall) -> AbstractValue:
    """Evaluate a column selector, which returns column names by dtype and by name pattern."""
    state, span, entry = call.state, call.span, call.entry
    table = call.args[0] if call.args else None
    if table is None or not is_table(table):
        settings = {**call.keywords, "pattern": call.get_argument("pattern") or NONE}
        return PartialFunction(LibraryReference(f"{entry.library}.{entry.name}"), (), settings)
    if types := {
        name: value for name in ("include", "exclude") if (value := call.get_argument(name))
    }:
        table = state.call_method(table, "select_dtypes", [], types, span)
    if not is_none(pattern := call.keywords.get("pattern", NONE)):
        table = state.call_method(table, "filter", [], {"regex": pattern}, span)
    return state.get_attribute(table, "columns", span)
