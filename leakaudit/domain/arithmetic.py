"""Arithmetic, comparisons and reductions on lineage."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeGuard

from leakaudit.domain import row_selectors
from leakaudit.domain.column_patterns import compute_name_selector
from leakaudit.domain.concatenation import union_rows
from leakaudit.domain.evaluations import record_class_comparison, record_outcome_comparison
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import (
    Dependencies,
    Dependency,
    Fields,
    Lineage,
    RowSelector,
    apply_effect,
    merge_comparisons,
)
from leakaudit.domain.model_selection import get_score_steps
from leakaudit.domain.numeric_columns import infer_numeric_operands
from leakaudit.domain.pooling import unmarked
from leakaudit.domain.recorder import ColumnCondition, PendingOperation, WindowExtent
from leakaudit.domain.score_comparisons import ORDERING_OPERATORS, build_score_comparisons
from leakaudit.domain.table_conversion import get_column_names, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    SequenceValue,
    get_string,
    is_table,
)
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Effect, Partition, PartitionKind, Rows

COMPARISON_OPERATORS = frozenset(["==", "!=", "<", "<=", ">", ">=", "in", "not in", "is", "is not"])
_LOGICAL_OPERATORS = frozenset(["&", "|", "and", "or", "==", "!=", "is", "is not"])
_REFLECTED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def combine_elementwise(
    state: InterpreterState, a: Lineage, b: Lineage, effect: Effect, span: SourceSpan
) -> Lineage:
    """Return the lineage of an element-wise operation on `a` and `b`.

    If one operand is a summary statistic, it is applied to the other with `effect`.
    """
    if b.is_data_independent or a.is_data_independent:
        return (a if b.is_data_independent else b).clear_value_tags()
    for score, setting in ((a, b), (b, a)):
        if score.is_summary and _is_configuration_value(setting) and get_score_steps(state, score):
            return score.clear_value_tags()
    main, other = (a, b) if _get_broadcast_priority(a) >= _get_broadcast_priority(b) else (b, a)
    same_table = bool(other.columns) and other.columns.keys() == main.columns.keys()
    if not (same_table and all(other.columns[n] == c for n, c in main.columns.items())):
        other = other.flatten_columns()
    predictions = main.predictions | other.predictions
    if (
        other.is_summary
        and (not main.is_summary or main.rank > other.rank)
        and not _is_gram_matrix(main)
    ):
        dependencies = apply_effect(other.dependencies - main.dependencies, effect, span, main.rows)
        if not main.axes:  # a score combined with a scalar remains a score
            dependencies |= frozenset(map(Dependency, get_score_steps(state, other)))
        return (
            main.add_dependencies(dependencies)
            ._replace(predictions=predictions, is_random=False)
            .clear_value_tags()
        )
    axes = main.axes
    if axes and len(other.axes) == len(axes) and not (other.is_random or other.buffer_depth):
        axes = (row_selectors.align_rows(axes[0], other.axes[0]), *axes[1:])
    fields = main.fields if other.buffer_depth else main.fields | other.fields
    is_noisy = (
        (a.is_random or b.is_random) and a.axes and b.axes and not (a.is_summary or b.is_summary)
    )
    # Random rows that are repeated and then perturbed are simulated specimens, not copies.
    dependencies, is_simulated = (
        main.dependencies | other.dependencies,
        is_noisy and a.is_random and b.is_random,
    )
    if not axes:
        main = locate_in_cell(main, other)
    return main._replace(
        axes=axes,
        element_rows=main.element_rows or other.element_rows,
        # A simulation creates a new column by adding noise to data.
        fields=frozenset([("drawn", state.intern_key(a.key, b.key))]) if is_noisy else fields,
        dependencies=frozenset(
            dependency for dependency in dependencies if dependency.effect != "resample"
        )
        if is_simulated
        else dependencies,
        predictions=predictions,
        outcome=main.outcome | other.outcome,
        is_random=main.is_random and other.is_random,
    ).clear_value_tags()


def locate_in_cell(value: Lineage, other: Lineage) -> Lineage:
    """Return the scalar `value` at the position of `other`, if only `other` is a table's cell."""
    if value.cell_rows or not other.cell_rows:
        return value
    return value._replace(element_rows=other.element_rows, cell_rows=other.cell_rows)


def _is_configuration_value(value: Lineage) -> bool:
    """Return whether `value` may be a setting, such as a fold count from the command line."""
    return value.kind in ("unknown", "scalar") and not (value.dependencies or value.predictions)


def _is_gram_matrix(value: Lineage) -> bool:
    """Return whether `value` is a feature-by-feature statistic, such as `X.T @ X`."""
    return value.is_summary and len(value.axes) == 2 and value.axes[0] == value.axes[1]


def _get_broadcast_priority(value: Lineage) -> tuple[bool, int, bool, bool, int]:
    """Return a sort key; the operand with the larger key determines the result's shape.

    An unknown operand has low priority, because it is usually a setting.
    """
    is_data = not value.buffer_depth and (value.kind != "unknown" or bool(value.dependencies))
    rank = value.rank if is_data or value.element_rows else min(value.rank, 1)
    return (
        not value.buffer_depth,
        rank,
        not value.is_summary,
        is_data and not value.is_random,
        len(value.axes),
    )


def evaluate_binary_operation(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> Lineage:
    a, b = get_lineage(state, left), get_lineage(state, right)
    key = state.intern_key(op, state.get_value_key(left), state.get_value_key(right))
    if op == "@":
        return multiply_matrices(state, a, b, span)._replace(key=key)
    if not (a.is_data_independent or b.is_data_independent) and _may_compute_metric(
        state, op, a, b
    ):
        scored = record_outcome_comparison(state, a, b, span)
        a, b = a.add_dependencies(scored), b.add_dependencies(scored)
    elif op in _REFLECTED_OPERATORS and a.predictions and a.axes:
        a = a.add_dependencies(record_class_comparison(state, a, span))
    if (
        op in ("==", "!=")
        and get_string(right) is not None
        and (scores := get_score_steps(state, a))
    ):
        # A value that is compared with a string is a name, not a score.
        a = a._replace(
            dependencies=frozenset(
                dependency for dependency in a.dependencies if dependency.step not in scores
            )
        )
    if op in ("in", "not in"):
        b = b._replace(axes=(), element_rows=None, is_summary=True)
    result = combine_elementwise(
        state, a, b, "encode" if op in COMPARISON_OPERATORS else "scale", span
    )._replace(key=key)
    if (a.axes or b.axes) and get_string(left) is get_string(right) is None:
        infer_numeric_operands(state, op, (a, b), result)
    if op in ("*", "/", "//") and any(
        operand.counted_rows or operand.tag == "share" for operand in (a, b)
    ):
        return result._replace(tag="" if result.axes else "share")  # as in `0.8 * len(X)`
    if (
        op in ("+", "-")
        and a.is_data_independent
        and b.is_data_independent
        and a.key in state.loop_variant_keys
    ):
        state.offsets[key] = 1 if op == "+" else -1
    if op in ORDERING_OPERATORS and state.recorder.evaluations_by_score:
        result = result._replace(comparisons=build_score_comparisons(state, left, right, span))
    elif op in _LOGICAL_OPERATORS and (a.comparisons or b.comparisons):
        result = result._replace(comparisons=merge_comparisons((a, b)))
    if op in COMPARISON_OPERATORS:
        return result._replace(
            selector=_compute_comparison_selector(state, op, left, right), is_random=False
        )
    if op in ("&", "|", "and", "or") or (op == "*" and a.selector and b.selector):
        if a.is_data_independent or b.is_data_independent:
            return result._replace(selector=a.selector or b.selector)
        combine = (
            row_selectors.union_selectors
            if op in ("|", "or")
            else row_selectors.intersect_selectors
        )
        return result._replace(
            selector=combine(row_selectors.get_mask_selector(a), row_selectors.get_mask_selector(b))
        )
    return result


def _may_compute_metric(state: InterpreterState, op: str, a: Lineage, b: Lineage) -> bool:
    """Return whether `a op b` may compare predictions with outcomes.

    This includes products, such as true positive counts, overlaps and likelihoods.
    """
    if op in ("==", "!=", "-"):
        return True
    if op not in ("&", "and", "*") or bool(a.predictions) == bool(b.predictions):
        return False
    predicted, observed = (a, b) if a.predictions else (b, a)
    targets = (
        state.recorder.pending_operations[step].target
        for operand in predicted.predictions
        for step in operand.models
    )
    return bool(a.selector and b.selector) or observed.fields in targets


def _compute_comparison_selector(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue
) -> RowSelector | None:
    if op in ("in", "not in"):
        selector = (
            compute_name_selector("contains", get_lineage(state, right), left)
            if not is_table(right)
            else None
        )
        selector = selector or compute_membership_selector(state, get_lineage(state, left), right)
        return selector if op == "in" else row_selectors.negate_selector(selector)
    if _get_broadcast_priority(get_lineage(state, left)) < _get_broadcast_priority(
        get_lineage(state, right)
    ) or isinstance(left, ConstantValue):
        left, right, op = right, left, _REFLECTED_OPERATORS.get(op, op)
    column, bound = get_lineage(state, left), state.get_value_key(right)
    if column.is_data_independent:
        if (
            op not in ("==", "!=")
            or column.key not in state.loop_variant_keys
            or bound not in state.loop_variant_keys
        ):
            return None
        bound = min(
            column.key, bound, key=state.loop_variant_keys.__getitem__
        )  # `j != i`, in a loop over j
        column = Lineage((row_selectors.POSITION_AXIS,), index_kind="positions")
    if op in ("==", "!=", "is", "is not"):
        if column.selector is not None and bound in (0, 1):
            selector = column.selector if bound else row_selectors.negate_selector(column.selector)
        elif column.index_kind == "positions" and column.axes:
            selector = row_selectors.make_position_selector(state, column.rows, bound)
        else:
            selector = row_selectors.make_condition_selector("equals", column.fields, side=bound)
            if op == "==":
                selector = row_selectors.intersect_selectors(
                    _compute_iterated_ids_selector(state, column, get_lineage(state, right)),
                    selector,
                )
        return selector if op in ("==", "is") else row_selectors.negate_selector(selector)
    if isinstance(bound, int) and op in ("<=", ">"):
        bound += 1
    if column.index_kind == "positions" and column.axes:
        below = row_selectors.make_slice_selector(column.rows, None, bound)
    else:
        test = ColumnCondition("by chance" if column.is_random else "below", column.fields)
        below = row_selectors.make_selector(Partition(PartitionKind.POSITION, test, bound))
    return below if op in ("<", "<=") else row_selectors.negate_selector(below)


def _compute_iterated_ids_selector(
    state: InterpreterState, column: Lineage, value: Lineage
) -> RowSelector:
    """Return an upper bound on the rows that `column == value` selects.

    If `value` iterates over a list of identifiers, the bound is `column.isin` of that list.
    """
    if (
        not value.element_rows
        or value.axes
        or not state.recorder.get_iteration_partitions(value.element_rows)
    ):
        return row_selectors.ALL_ROWS
    id_rows = row_selectors.widen_over_iterations(state, value.element_rows, Lineage(), -1)
    is_from_file = any(block.source[0] in state.recorder.files for block in id_rows.blocks)
    if not (row_selectors.get_random_partitions(id_rows) or is_from_file):
        return row_selectors.ALL_ROWS
    return row_selectors.compute_index_selector(
        Lineage((id_rows,), index_kind="labels"), column.rows
    )


def compute_membership_selector(
    state: InterpreterState, column: Lineage, values: AbstractValue
) -> RowSelector:
    """Return the selector for the rows where `column` is in `values`."""
    if isinstance(values, SequenceValue) and values.state.is_exact and len(values.state.values) < 5:
        items = values.state.values
        if items and not any(get_lineage(state, item).axes for item in items):
            sides = (
                row_selectors.make_condition_selector(
                    "equals", column.fields, side=state.get_value_key(i)
                )
                for i in items
            )
            return tuple(partitions for side in sides for partitions in side)
    candidates = get_lineage(state, values)
    if names := get_column_names(values):
        return row_selectors.make_condition_selector("among", column.fields, frozenset(names))
    if candidates.axes:
        return row_selectors.compute_index_selector(
            candidates._replace(selector=None, index_kind="labels"), column.rows
        )
    return row_selectors.make_condition_selector("in", column.fields, state.get_value_key(values))


def record_statistic(state: InterpreterState, pending: PendingOperation) -> Dependencies:
    """Record the statistic `pending`, and return the dependencies of its result.

    Resampling and row filters are properties of the rows, so they are not propagated.
    """
    retained = frozenset(
        dependency
        for dependency in pending.dependencies
        if dependency.effect != "resample" and not state.recorder.is_same_axis_filter(dependency)
    )
    return retained | {Dependency(state.recorder.record_step(pending))}


def reduce_axes(
    state: InterpreterState,
    table: Lineage,
    axes: Sequence[int],
    name: str,
    span: SourceSpan,
    **attributes: Any,
) -> Lineage:
    """Record a statistic of `table` over `axes`, and return its lineage."""
    if table.unmasked_selector is not None and table.axes:
        table = (
            row_selectors.restrict_axis(table, 0, table.unmasked_selector) if 0 in axes else table
        )
    reduced_axes = [rows for axis, rows in enumerate(table.axes) if axis in axes]
    if not reduced_axes:
        return table.clear_value_tags()
    rows, remaining = (
        union_rows(reduced_axes),
        [r for axis, r in enumerate(table.axes) if axis not in axes],
    )
    groups = table.group_fields or frozenset()
    if table.group_fields is not None:
        remaining.insert(0, make_group_axis(rows, groups))
    dependencies = unmarked(state, table.dependencies) if 0 in axes else table.dependencies
    # each group's series is reduced to one row
    if 0 in axes and (groups or state.groupby_depth):
        dependencies = frozenset(
            dependency for dependency in dependencies if not _is_backward_window(state, dependency)
        )
    pending = PendingOperation(
        name,
        span,
        state.apply_path_condition(rows),
        dependencies,
        table.fields,
        None,
        "by-product",
        **attributes,
    )
    return table._replace(
        axes=tuple(remaining),
        kind=table.kind if remaining else "scalar",
        dependencies=record_statistic(state, pending.add_group_fields(groups)),
        is_summary=True,
        group_fields=None,
        is_random=False,
        schema=None,
    ).clear_value_tags()


def _is_backward_window(state: InterpreterState, dependency: Dependency) -> bool:
    marker = state.recorder.pending_operations[dependency.step].marker
    return isinstance(marker, WindowExtent) and marker.lookahead <= 0


def make_group_axis(rows: Rows, groups: Fields) -> Rows:
    """Return an axis with one row per group: a new source with the partitions of `rows`."""
    blocks = (
        block._replace(
            source=(("groups", groups, block.source[0]), *block.source[1:]),
            joined_sources=frozenset(),
        )
        for block in rows.blocks
    )
    return Rows(tuple(blocks), rows.is_stacked)


def is_group_source(origin: Hashable) -> TypeGuard[tuple[str, Fields, Hashable]]:
    """Return whether `origin` is a `("groups", fields, source)` tuple from `make_group_axis`."""
    return isinstance(origin, tuple) and origin[0] == "groups"


def has_group_source(rows: Rows) -> bool:
    return any(map(is_group_source, rows.get_root_sources()))


def multiply_matrices(state: InterpreterState, a: Lineage, b: Lineage, span: SourceSpan) -> Lineage:
    """Return the lineage of `a @ b`, which sums over the shared axis."""
    if not (a.axes and b.axes):
        return combine_elementwise(state, a, b, "scale", span)
    a, b = a.flatten_columns(), b.flatten_columns()
    remaining = (*a.axes[:-1], *b.axes[1:])[:3]
    dependencies = a.dependencies | b.dependencies
    weights, table = (b, a) if _get_broadcast_priority(a) >= _get_broadcast_priority(b) else (a, b)
    # such as initial network weights
    is_weights = weights.is_summary or (weights.is_random and not table.is_random)
    is_projection = is_weights and (not table.is_summary or table.rank > weights.rank)
    if is_projection:
        dependencies = table.dependencies | apply_effect(
            weights.dependencies, "reduce", span, table.rows
        )
    fields = table.fields if is_projection or weights.buffer_depth else a.fields | b.fields
    shared = row_selectors.align_rows(a.axes[-1], b.axes[0])
    pending = PendingOperation(
        "@",
        span,
        state.apply_path_condition(shared),
        dependencies,
        a.fields | b.fields,
        mixing="by-product",
    )
    return Lineage(
        axes=remaining,
        kind="array" if remaining else "scalar",
        fields=fields,
        dependencies=record_statistic(state, pending),
        predictions=a.predictions | b.predictions,
        element_rows=a.element_rows or b.element_rows,
        # Samples that are projected on learned axes are still a table of samples.
        is_summary=not (is_projection and table is a and not a.is_summary and len(remaining) == 2),
    )
