"""Indexing that reads a statistic or a prediction instead of selecting rows."""

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import is_group_source, reduce_axes
from leakaudit.domain.evaluations import record_prediction
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import Dependency, Fields, Lineage, apply_effect, sort_dependencies
from leakaudit.domain.recorder import PendingOperation
from leakaudit.domain.values import AbstractValue, ConstantValue, DataValue
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Block, Rows
from leakaudit.records.rows import are_partitions_disjoint


def match_order_statistic(
    state: InterpreterState, table: Lineage, key: AbstractValue, span: SourceSpan
) -> Lineage | None:
    """Return the statistic that `table[key]` computes, or None.

    `ordered[len(ordered) // 2]` is a median, and `value_counts().index[0]` is a mode.
    """
    if table.tag == "sorted" and isinstance(key, DataValue) and key.state.tag == "share":
        return reduce_axes(state, table, [0], "quantile", span)
    if (
        key == ConstantValue(0)
        and ("labels", 0) in table.fields
        and (counts := state.value_counts.get(table.rows))
    ):
        return counts._replace(axes=(), kind="scalar", key=state.create_unique_key())
    return None


def is_statistic_lookup(indexer: Lineage, table: Lineage) -> bool:
    """Return whether `indexer` maps each sample's group or rank to a statistic in `table`."""
    if indexer.is_summary or indexer.selector is not None:
        return False
    if len(indexer.axes) > 1 and indexer.kind == "array":
        return True
    if indexer.index_kind or not indexer.fields:
        return False
    is_column = bool(indexer.axes) and all(isinstance(field, str) for field in indexer.fields)
    is_of_codes = is_column and table.kind == "array" and not indexer.rows.shares_source(table.rows)
    return is_of_codes or _get_group_fields(table.rows) is not None


def is_class_label_lookup(indexer: Lineage, classes: Lineage) -> bool:
    """Return whether `classes[indexer]` only relabels predictions, like `model.classes_[codes]`."""
    if not indexer.predictions or indexer.selector is not None or indexer.index_kind == "labels":
        return False
    is_listed = classes.tag == "constants" or classes.index_kind == "labels"
    is_distinct = is_listed and classes.fields.isdisjoint([("labels", 0), ("labels", 1)])
    return classes.is_data_independent or (is_distinct and len(classes.axes) == 1)


def look_up_statistic(statistic: Lineage, indexer: Lineage, span: SourceSpan) -> Lineage:
    """Return the lineage of the entry of `statistic` for each row of `indexer`."""
    return indexer.add_dependencies(
        apply_effect(statistic.dependencies, "encode", span, indexer.rows)
    ).clear_value_tags()


def _get_group_fields(axis: Rows) -> Fields | None:
    """Return the grouping columns if `axis` is a group axis, or else None."""
    origin = axis.blocks[0].source[0] if axis.blocks else None
    return origin[1] if is_group_source(origin) else None


def restrict_statistics_to_group(
    state: InterpreterState, table: Lineage, key: AbstractValue
) -> Lineage:
    """Return `table` with its per-group statistics restricted to the rows of the group `key`."""
    groups = _get_group_fields(table.rows)
    if not (groups and table.is_summary and isinstance(key, ConstantValue)):
        return table
    selector, recorder = (
        row_selectors.make_condition_selector("equals", groups, side=state.get_value_key(key)),
        state.recorder,
    )

    def restrict_dependency(dependency: Dependency) -> Dependency:
        pending = recorder.pending_operations[dependency.step]
        if dependency.effect or not groups <= pending.inputs:
            return dependency
        return dependency._replace(
            step=recorder.record_step_variant(
                dependency.step, rows=row_selectors.restrict_rows(pending.rows, selector)
            )
        )

    return table._replace(
        dependencies=frozenset(map(restrict_dependency, sort_dependencies(table.dependencies)))
    )


def is_neighbour_index(indexer: Lineage, table: Lineage) -> bool:
    """Return whether `indexer` lists positions in `table` computed for a row outside `table`."""
    if not (indexer.element_rows and indexer.is_summary) or table.is_summary:
        return False
    return are_partitions_disjoint(
        row_selectors.get_common_partitions(table.rows),
        row_selectors.get_common_partitions(indexer.element_rows),
    )


def predict_from_neighbours(
    state: InterpreterState, outcomes: Lineage, indexer: Lineage, span: SourceSpan
) -> Lineage:
    row = indexer._replace(axes=())
    source = Rows(tuple(Block(block.source) for block in row.rows.blocks))
    rows = state.apply_path_condition(row_selectors.align_rows(outcomes.rows, source))
    pending = PendingOperation(
        "nearest neighbours",
        span,
        rows,
        row.dependencies,
        row.fields,
        "model",
        target=outcomes.fields,
    )
    prediction = record_prediction(state, (state.recorder.record_step(pending),), row, span)
    return prediction._replace(
        axes=(state.create_axis(),) if indexer.axes else (), element_rows=indexer.element_rows
    )
