"""Transfer functions for statistics, which reduce an axis of one or more tables."""

from functools import reduce

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import make_group_axis, record_statistic, reduce_axes
from leakaudit.domain.concatenation import merge_lineages, union_rows
from leakaudit.domain.evaluations import (
    record_metric_evaluations,
    record_score,
    record_stratified_evaluations,
)
from leakaudit.domain.expression_binding import bind_expression, is_expression
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependency, Lineage, get_field_names
from leakaudit.domain.model_selection import DISPERSION_FUNCTIONS, get_score_steps, record_selection
from leakaudit.domain.recorder import PendingOperation, SelectionMode, get_grouping_caveat
from leakaudit.domain.symbolic_strings import get_concrete_string
from leakaudit.domain.table_conversion import ensure_axis_count, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    Closure,
    ConstantValue,
    DataValue,
    DictValue,
    SequenceValue,
    is_false,
    make_tuple,
)
from leakaudit.heuristics.column_names import is_date_name
from leakaudit.records import Rows
from leakaudit.transfer.column_expressions import get_expression_arguments
from leakaudit.transfer.groupby import resolve_key_fields
from leakaudit.transfer.library_call import LibraryCall, register_transfer

_DISTINCT_COUNT_CAVEAT = (
    "It only counts distinct values, which often just tells the types of columns apart."
)
_DATE_RANGE_CAVEAT = (
    "The first or the last date often just stands for the start or the end of the study."
)


@register_transfer("reduces")
def _transfer_reduction(call: LibraryCall) -> AbstractValue:
    state, table = call.state, call.get_lineage()
    if table.tag == "window":
        return DataValue(table.clear_value_tags())
    if call.has_trait("extreme") and _has_candidate_scores(state, table):
        mode: SelectionMode = "pick" if call.has_trait("positions") else "value"
        scores, container = get_score_steps(state, table), call.get_argument("data")
        table = table.add_dependencies(
            record_selection(state, scores, call.entry.name, mode, call.span, container)
        )
    if (
        table.index_kind
        and not table.is_summary
        and table.kind != "unknown"
        and not call.has_trait("counts")
    ):
        return DataValue(Lineage(dependencies=table.dependencies, element_rows=table.element_rows))
    axes = call.get_axes(table)
    # By default a frame reduces axis 0, and an array reduces all axes.
    if axes is None:
        is_frame = table.kind != "array" and (call.is_method or table.kind == "frame")
        axes = [0] if is_frame or table.group_fields is not None else [0, 1, 2]
    elif 2 in axes and len(table.axes) == 2:
        table = ensure_axis_count(state, table, 3)
    if (weights := call.get_lineage("weights")).axes:
        table = table._replace(
            fields=table.fields | weights.fields, unmasked_selector=weights.selector
        )
    if 1 in axes:
        table = table.flatten_columns()
    is_filter_only, caveat = call.has_trait("positions"), _get_statistic_caveat(call, table)
    result = reduce_axes(
        state, table, axes, call.entry.name, call.span, caveat=caveat, is_filter_only=is_filter_only
    )
    if call.has_trait("counts") and table.axes:  # one entry for each distinct value
        result = result._replace(axes=(make_group_axis(table.rows, table.fields),), kind="frame")
        state.value_counts[result.rows] = result
    elif call.has_trait("table") and len(table.axes) > 1:
        result = result._replace(axes=(state.create_axis(), *result.axes[-1:]), kind="frame")
    if call.has_trait("mask") and len(table.axes) > 1:
        result = result._replace(selector=table.selector)
    if call.has_trait("positions"):
        result = result._replace(index_kind="positions" if table.is_summary else "")
    if call.has_trait("values-and-positions") and call.get_argument("axis") is not None:
        return make_tuple(DataValue(result), DataValue(result))
    return DataValue(result)


def _has_candidate_scores(state: InterpreterState, table: Lineage) -> bool:
    """Return whether `table` may hold candidates' scores, not dispersions or confusion matrix
    cells.
    """
    recorder = state.recorder
    names = {recorder.pending_operations[dependency.step].name for dependency in table.dependencies}
    if names & DISPERSION_FUNCTIONS and "mean" not in names:
        return False
    return bool(table.axes) or names != {"confusion_matrix"}


def _get_statistic_caveat(call: LibraryCall, table: Lineage) -> str | None:
    if call.has_trait("counts") and len(table.fields) == 1:
        return get_grouping_caveat(table.fields)
    named = get_field_names(table.fields)
    if (
        call.has_trait("extreme")
        and named
        and all(map(is_date_name, named))
        and not table.group_fields
    ):
        return _DATE_RANGE_CAVEAT
    return _DISTINCT_COUNT_CAVEAT if call.has_trait("types") else None


@register_transfer("reduces", "einsum")
def _transfer_einsum(call: LibraryCall) -> AbstractValue:
    state, tables = (
        call.state,
        [get_lineage(call.state, value).flatten_columns() for value in call.args[1:]],
    )
    input_subscripts, _, output_subscripts = (
        (get_concrete_string(call.get_argument("data")) or "").replace(" ", "").partition("->")
    )
    axes: dict[str, Rows] = {}
    for letters, table in zip(input_subscripts.split(","), tables, strict=False):
        for letter, rows in zip(
            letters, ensure_axis_count(state, table, min(len(letters), 3)).axes, strict=False
        ):
            axes.setdefault(letter, rows)
    order = sorted(
        axes,
        key=lambda letter: (
            output_subscripts.find(letter)
            if letter in output_subscripts
            else len(output_subscripts)
        ),
    )
    combined = merge_lineages(tables)._replace(axes=tuple(axes[letter] for letter in order))
    summed = [n for n, letter in enumerate(order) if letter not in output_subscripts]
    return DataValue(reduce_axes(state, combined, summed, call.entry.name, call.span))


@register_transfer("reduces", "aggregate")
def _transfer_aggregate(call: LibraryCall) -> AbstractValue:
    state, table = call.state, call.get_lineage()
    arguments = [value for _, value in get_expression_arguments(call)]
    expressions = [get_lineage(state, value) for value in arguments if is_expression(state, value)]
    result = reduce_axes(state, table, [call.get_axis(table)], call.entry.name, call.span)
    if expressions:
        dependencies = merge_lineages(
            [bind_expression(state, item, table) for item in expressions]
        ).dependencies
        return DataValue(result._replace(dependencies=dependencies))
    for function in (value for value in arguments if isinstance(value, Closure)):
        state.call_value(function, [DataValue(table._replace(group_fields=None))], {}, call.span)
    named = _get_aggregated_columns(arguments)
    if named and table.group_fields is not None:
        fields = frozenset(named)
        result = reduce_axes(
            state, table.retain_columns(named)._replace(fields=fields), [0], "agg", call.span
        )
    return DataValue(result.flatten_columns())


def _get_aggregated_columns(arguments: list[AbstractValue]) -> list[str]:
    """Return the columns that `agg({"age": "mean"})` or `agg(old=("age", "max"))` reads."""
    keys: list[AbstractValue] = []
    for value in arguments:
        if isinstance(value, SequenceValue) and value.is_tuple:
            keys += value.state.values[:1]
        elif isinstance(value, DictValue):
            keys += [key for key, _ in value.state.pairs.values()]
    return [name for key in keys if (name := get_concrete_string(key))]


@register_transfer("reduces", "pivot")
def _transfer_pivot(call: LibraryCall) -> AbstractValue:
    state, table = call.state, ensure_axis_count(call.state, call.get_lineage(), 2)
    groups = resolve_key_fields(state, table, call.get_argument("index"), call.span)
    values = (
        resolve_key_fields(state, table, call.get_argument("values"), call.span) or table.fields
    )
    result = reduce_axes(
        state, table._replace(group_fields=groups, fields=values), [0], call.entry.name, call.span
    )
    return DataValue(
        result.flatten_columns()._replace(axes=(result.axes[0], state.create_axis()), kind="frame")
    )


def _get_test_operands(call: LibraryCall) -> list[Lineage]:
    """Return the table arguments of a statistical test, which `f_oneway(*groups)`
    passes as a list.
    """
    named = [call.get_argument(meaning) for meaning in ("data", "y") if "y" in call.entry.args]
    arguments = named or [v for v in call.get_all_arguments() if not isinstance(v, ConstantValue)]
    tables = [
        get_lineage(call.state, value).flatten_columns() for value in arguments if value is not None
    ]
    data_tables = [
        table for table in tables if table.axes and (table.kind != "unknown" or table.dependencies)
    ]
    return data_tables if len(data_tables) > 1 else [table for table in tables if table.axes][:2]


def _record_association(
    call: LibraryCall, operands: list[Lineage], pending: PendingOperation, axis: int
) -> Lineage:
    widest = max(operands, key=lambda table: len(table.axes))
    remaining = tuple(rows for item, rows in enumerate(widest.axes[:2]) if item != axis)
    return Lineage(
        axes=remaining if len(widest.axes) > 1 else (),
        kind="frame" if widest.kind == "frame" else "array",
        fields=widest.fields,
        dependencies=record_statistic(call.state, pending),
        element_rows=next((table.element_rows for table in operands if table.element_rows), None),
        is_summary=True,
    )


def _build_association_step(
    call: LibraryCall, operands: list[Lineage], axis: int, *, compares_groups: bool
) -> PendingOperation:
    reduced_axes = [table.axes[axis if len(table.axes) > 1 else 0] for table in operands]
    combined = merge_lineages(operands)
    fields = combined.fields | resolve_key_fields(
        call.state, operands[0], call.get_argument("label"), call.span
    )
    is_two_samples = (
        compares_groups and len({rows.get_canonical_rows() for rows in reduced_axes}) > 1
    )
    has_outcome = call.entry.supervised and len(operands) > 1
    return PendingOperation(
        call.entry.name,
        call.span,
        call.state.apply_path_condition(
            union_rows(reduced_axes)
            if compares_groups
            else reduce(row_selectors.align_rows, reduced_axes)
        ),
        combined.dependencies,
        fields,
        mixing="groups" if is_two_samples else "by-design",
        target=operands[1].fields if has_outcome else None,
    )


@register_transfer("reduces", "two-sample")
@register_transfer("reduces", "association")
def _transfer_association(call: LibraryCall) -> AbstractValue:
    """Evaluate a test or correlation: a metric if it receives predictions, or else a statistic."""
    state, operands = call.state, _get_test_operands(call)
    if not operands:
        return DataValue(
            merge_lineages([get_lineage(state, value) for value in call.get_all_arguments()])
        )
    compares_groups = call.entry.form == "two-sample"
    axis = min(call.get_axis(operands[0]), 1)
    result = _record_association(
        call,
        operands,
        _build_association_step(call, operands, axis, compares_groups=compares_groups),
        axis,
    )
    evaluations = []
    if call.has_trait("metric"):
        evaluations = record_metric_evaluations(
            state, operands[:2], call.entry.name, call.span, is_metric=False
        )
    if compares_groups and not evaluations:
        evaluations = record_stratified_evaluations(state, operands, call.entry.name, call.span)
    if evaluations:
        result = result.add_dependencies(
            record_score(state, evaluations, call.entry.name, call.span).dependencies
        )
    if call.has_trait("pair"):
        return make_tuple(DataValue(result), DataValue(result))
    return DataValue(result)


@register_transfer("reduces", "pairwise")
def _transfer_pairwise(call: LibraryCall) -> AbstractValue:
    if call.get_lineage("y").axes:
        return _transfer_association(call)
    state, table = (
        call.state,
        ensure_axis_count(call.state, call.get_lineage(), 2).flatten_columns(),
    )
    axis = 0 if is_false(call.get_argument("rowvar")) else call.get_axis(table)
    paired_axis = table.axes[1 - min(axis, 1)]
    scored = [table] if table.predictions else []
    evaluations = record_metric_evaluations(
        state, scored, call.entry.name, call.span, is_metric=False
    )
    pending = PendingOperation(
        call.entry.name,
        call.span,
        state.apply_path_condition(table.axes[min(axis, 1)]),
        table.dependencies,
        table.fields,
        is_pairwise=True,
    )
    dependencies = (
        record_statistic(state, pending)
        | record_score(state, evaluations, call.entry.name, call.span).dependencies
    )
    return DataValue(
        table._replace(
            axes=(paired_axis, paired_axis),
            dependencies=dependencies,
            is_summary=True,
            is_pairwise=True,
        ).clear_value_tags()
    )


@register_transfer("reduces", "decompose")
def _transfer_decomposition(call: LibraryCall) -> AbstractValue:
    """Evaluate a matrix decomposition.

    Each factor learns from the axis that it lacks; scores learn from both.
    """
    state, table = (
        call.state,
        ensure_axis_count(call.state, call.get_lineage(), 2).flatten_columns(),
    )
    rows, columns = table.axes[:2]
    components = state.create_axis()
    over_rows, over_columns = (
        reduce_axes(state, table, [axis], call.entry.name, call.span) for axis in (0, 1)
    )
    factor_dependencies = over_rows.dependencies | over_columns.dependencies

    def build_factor(*axes: Rows) -> AbstractValue:
        dependencies = frozenset(
            dependency
            if dependency.effect or dependency in table.dependencies
            else Dependency(dependency.step, "reduce", call.span)
            for dependency in factor_dependencies
        )
        return DataValue(over_rows._replace(axes=axes, dependencies=dependencies, kind="array"))

    if call.has_trait("inverse"):
        return build_factor(columns, rows)
    if call.has_trait("eigen"):
        return make_tuple(build_factor(components), build_factor(columns, components))
    return make_tuple(
        build_factor(rows, components), build_factor(components), build_factor(components, columns)
    )
