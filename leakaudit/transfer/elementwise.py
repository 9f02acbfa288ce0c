"""Transfer functions that compute each row from that row and from statistics passed as
arguments.
"""

from functools import reduce

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import (
    combine_elementwise,
    compute_membership_selector,
    evaluate_binary_operation,
    has_group_source,
    make_group_axis,
    record_statistic,
    reduce_axes,
)
from leakaudit.domain.column_patterns import compute_name_selector
from leakaudit.domain.groupings import record_identifier_grouping
from leakaudit.domain.lineage import Dependencies, Lineage, apply_effect, apply_filter_effect
from leakaudit.domain.model_selection import get_score_steps
from leakaudit.domain.pooling import as_one_row
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import (
    drop_columns_by_key,
    ensure_axis_count,
    get_dependencies,
    get_lineage,
)
from leakaudit.domain.values import (
    NONE,
    AbstractValue,
    Closure,
    ConstantValue,
    DatasetValue,
    DataValue,
    DictValue,
    LazySequence,
    LibraryMethod,
    LibraryReference,
    PartialFunction,
    get_elements,
    is_true,
)
from leakaudit.records import Effect
from leakaudit.transfer.groupby import apply_along_axis
from leakaudit.transfer.library_call import LibraryCall, register_transfer
from leakaudit.transfer.subsetting import transfer_nonzero
from leakaudit.transfer.time_series import (
    BACKWARD_FILL_METHODS,
    FORWARD_FILL_METHODS,
    transfer_neighbour_fill,
)

_OPERATORS = {
    "add": "+", "sub": "-", "subtract": "-", "mul": "*", "multiply": "*", "div": "/",
    "divide": "/", "truediv": "/", "true_divide": "/", "eq": "==", "equal": "==", "ne": "!=",
    "not_equal": "!=", "lt": "<", "less": "<", "le": "<=", "gt": ">", "greater": ">", "ge": ">=",
    "less_equal": "<=", "greater_equal": ">=", "logical_and": "&", "logical_or": "|",
}  # fmt: skip
_STATISTICS = ("mean", "median", "min", "max", "mode")


@register_transfer("row-wise")
def transfer_row_wise(call: LibraryCall) -> AbstractValue:
    if call.args and isinstance(call.args[0], DatasetValue):
        return call.args[0]
    return call.make_result(combine_row_wise(call))


def combine_row_wise(call: LibraryCall) -> Lineage:
    """Return the lineage of a value that is computed from the aligned arguments of `call`."""
    result = _combine_arguments(call, "encode")
    if call.has_trait("vector") and result.kind == "unknown":  # such as a directory listing
        result = result._replace(axes=result.axes[:1])
    # An uncatalogued method, or a function with options, may select columns.
    is_cellwise = not call.is_method and len(call.get_all_arguments()) == 1
    return result if is_cellwise else result._replace(schema=None)


def _combine_arguments(call: LibraryCall, effect: Effect) -> Lineage:
    state = call.state
    operands = [
        get_lineage(state, value)
        for value in call.get_all_arguments()
        if not isinstance(value, ConstantValue)
    ]
    result = operands[0] if operands else Lineage()
    for other in operands[1:]:
        if other.kind != "unknown" or other.dependencies:
            result = combine_elementwise(state, result, other, effect, call.span)
    if not operands and not call.is_method:
        return state.make_unknown_value().state._replace(label=call.entry.name)
    return result.clear_value_tags()


@register_transfer("row-wise", "first")
def _transfer_first_argument(call: LibraryCall) -> AbstractValue:
    """Propagate the first argument, preserving masks and indices; other arguments are options."""
    first = call.get_argument("data")
    if isinstance(first, DatasetValue):
        return first
    table = call.get_lineage()
    if call.entry.name == "get_dummies" and len(table.axes) == 1:
        table = ensure_axis_count(call.state, table, 2)._replace(kind="frame")
    if call.entry.name in ("flatten", "ravel"):
        table = as_one_row(call.state, table)
    if call.has_trait("negates"):
        table = table._replace(
            selector=row_selectors.negate_selector(row_selectors.get_mask_selector(table))
        )
    if call.has_trait("narrows"):
        table = drop_columns_by_key(table, call.get_argument("keys"))._replace(
            columns=table.columns
        )
    if call.has_trait("renumbers"):
        table = table._replace(renumbered=row_selectors.get_random_partitions(table.rows))
        if (
            has_group_source(table.rows)
            and len(table.axes) == 1
            and not is_true(call.get_argument("drop"))
        ):
            table = ensure_axis_count(call.state, table, 2)._replace(
                kind="frame"
            )  # the keys become a column
    result = call.make_result(table)
    return LazySequence(lambda _: DataValue(table)) if call.has_trait("several") else result


@register_transfer("row-wise", "operator")
def _transfer_operator(call: LibraryCall) -> AbstractValue:
    left, right = call.get_argument("data") or NONE, call.get_argument("other") or NONE
    op = _OPERATORS.get(call.entry.name.rstrip("_"), "*")
    return call.make_result(evaluate_binary_operation(call.state, op, left, right, call.span))


@register_transfer("row-wise", "fill")
def _transfer_fill(call: LibraryCall) -> AbstractValue:
    state, table, fill_value = call.state, call.get_lineage(), call.get_argument("value")
    if get_concrete_string(call.get_argument("method") or call.get_argument("strategy")) in (
        *BACKWARD_FILL_METHODS,
        *FORWARD_FILL_METHODS,
    ):
        return transfer_neighbour_fill(call)
    if (strategy := get_concrete_string(call.get_argument("strategy"))) in _STATISTICS:
        fill_value = DataValue(reduce_axes(state, table, [0], str(strategy), call.span))
    value = get_lineage(state, fill_value)
    if table.is_summary:
        return call.make_result(table.add_dependencies(value.flatten_columns().dependencies))

    def apply_imputation(dependencies: Dependencies) -> Dependencies:
        return apply_effect(dependencies - table.dependencies, "impute", call.span, table.rows)

    if len(table.axes) < 2:
        value = value.flatten_columns()
    elif isinstance(fill_value, DictValue):  # one value for each named column
        columns = dict(table.columns)
        for name, item in value.columns.items():
            existing = columns.get(
                name, item._replace(dependencies=frozenset(), fields=frozenset())
            )
            columns[name] = existing._replace(
                dependencies=existing.dependencies | apply_imputation(item.dependencies),
                is_new=False,
            )
        table = table._replace(columns=columns)
    return call.make_result(
        table.add_dependencies(apply_imputation(value.dependencies)).clear_value_tags()
    )


@register_transfer("row-wise", "where")
def _transfer_where(call: LibraryCall) -> AbstractValue:
    if len(call.get_all_arguments()) == 1:
        return transfer_nonzero(call)
    result = _combine_arguments(call, "impute")
    retained = get_lineage(call.state, call.get_argument("kept"))
    if (
        retained.selector is not None
        and len(retained.axes) == 1
        and len(call.get_all_arguments()) == 2
    ):
        return DataValue(
            result._replace(
                unmasked_selector=row_selectors.negate_selector(retained.selector)
                if call.has_trait("negates")
                else retained.selector
            )
        )
    if not call.is_method and all(isinstance(value, ConstantValue) for value in call.args[1:]):
        selector = call.get_lineage().selector  # `np.where(mask, 1, 0)` is equivalent to the mask.
        if [value == ConstantValue(1) for value in call.args[1:]] == [True, False]:
            result = result._replace(selector=selector)
    return call.make_result(result)


@register_transfer("row-wise", "cases")
def _transfer_cases(call: LibraryCall) -> AbstractValue:
    """Evaluate a case expression, where each row takes the value of its first true condition."""
    items = (item for value in call.get_all_arguments() for item in get_elements(value))
    operands = (
        get_lineage(call.state, element) for item in items for element in get_elements(item)
    )
    result = reduce(
        lambda a, b: combine_elementwise(call.state, a, b, "encode", call.span), operands, Lineage()
    )
    return call.make_result(result._replace(schema=None))


@register_transfer("row-wise", "lookup")
def _transfer_lookup(call: LibraryCall) -> AbstractValue:
    state, table, mapping = call.state, call.get_lineage(), call.get_argument("mapping")
    if isinstance(mapping, (Closure, LibraryReference, PartialFunction, LibraryMethod)):
        return call.make_result(apply_along_axis(state, table, mapping, None, call.span))
    dependencies = frozenset().union(
        *(get_dependencies(state, value) for value in call.get_all_arguments()[1:])
    )
    value_groups = make_group_axis(table.rows, table.fields)
    if any(
        get_lineage(state, value).rows.shares_source(value_groups)
        for value in call.get_all_arguments()[1:]
    ):
        record_identifier_grouping(state, table.fields, table.rows, "within", call.span)
    mapped = table.add_dependencies(apply_effect(dependencies, "encode", call.span, table.rows))
    return call.make_result(mapped.clear_value_tags())


@register_transfer("row-wise", "member-of")
def _transfer_membership(call: LibraryCall) -> AbstractValue:
    table, values = call.get_lineage(), call.get_argument("values") or NONE
    dependencies = apply_effect(
        get_lineage(call.state, values).flatten_columns().dependencies,
        "encode",
        call.span,
        table.rows,
    )
    selector = compute_membership_selector(call.state, table, values)
    if call.get_argument("invert") is not None:
        selector = row_selectors.negate_selector(selector)
    return DataValue(
        table.add_dependencies(dependencies)
        .clear_value_tags()
        ._replace(selector=selector, columns={})
    )


@register_transfer("row-wise", "spelling")
def _transfer_string_predicate(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    selector = (
        None
        if call.keywords
        else compute_name_selector(call.entry.name, table, call.get_argument("text"))
    )
    return DataValue(table.clear_value_tags()._replace(selector=selector))


@register_transfer("row-wise", "missing")
def _transfer_missing_mask(call: LibraryCall) -> AbstractValue:
    table = call.get_lineage()
    missing = row_selectors.make_condition_selector("missing", table.fields)
    selector = row_selectors.negate_selector(missing) if call.has_trait("negates") else missing
    # Missingness depends neither on scaling steps nor on the value of a score.
    scores = get_score_steps(call.state, table)
    retained = frozenset(
        dependency
        for dependency in table.dependencies
        if dependency.effect != "scale" and dependency.step not in scores
    )
    return DataValue(table.clear_value_tags()._replace(selector=selector, dependencies=retained))


@register_transfer("row-wise", "drop-missing")
def _transfer_drop_missing(call: LibraryCall) -> AbstractValue:
    """Evaluate `dropna`, which filters one axis by a statistic computed over the other axis."""
    table = call.get_lineage()
    if len(table.axes) < 2:
        return call.make_result(table)
    axis = min(call.get_axis(table), 1)
    reduced_axis = ensure_axis_count(call.state, table, 2).axes[1 - axis]
    caveat = None
    if (
        call.get_argument("thresh") is None
        and get_concrete_string(call.get_argument("how")) == "all"
    ):
        caveat = "Only columns with no value at all are dropped, which seldom depends on the split."
    pending = PendingOperation(
        call.entry.name,
        call.span,
        call.state.apply_path_condition(reduced_axis),
        frozenset(),
        table.fields,
        caveat=caveat,
    )
    return call.make_result(
        table.add_dependencies(
            apply_filter_effect(record_statistic(call.state, pending), call.span, table.axes[axis])
        )
    )
