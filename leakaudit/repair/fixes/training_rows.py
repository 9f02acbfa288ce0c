"""Fits a step in its current position on the training rows of an earlier or later split."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import libcst as cst

from leakaudit.repair.analysis.external_reads import find_fitted_names, require_no_external_reads
from leakaudit.repair.analysis.library_calls import AnalyzedProgram, HoldoutSplit
from leakaudit.repair.analysis.program import (
    Statement,
    UnsafeRepairError,
    find_outermost_loop,
    walk_tree,
)
from leakaudit.repair.analysis.repair_context import RepairContext, find_path_statements
from leakaudit.repair.analysis.row_alignment import trace_row_lineage
from leakaudit.repair.analysis.row_selectors import (
    IndexedTable,
    TrainingRowKey,
    build_training_row_key,
    find_partition_uses,
    find_training_keys,
    format_hoisted_expression,
)
from leakaudit.repair.analysis.syntax import (
    evaluate_literal,
    get_identifier,
    get_keyword_arguments,
    is_same_expression,
)
from leakaudit.repair.editing.patch import PatchFactory, SourcePatch
from leakaudit.repair.fixes.fit_arguments import (
    TrainingRowFormatter,
    build_training_replacements,
    find_fit_tables,
    resolve_filter_call,
)
from leakaudit.repair.fixes.fold_loops import move_into_fold_loop

_SUMMARY = "fitted the step on the training rows"


def propose_training_row_patches(context: RepairContext) -> Iterator[PatchFactory]:
    context = resolve_filter_call(context)
    step_statement = context.statement
    find_fit_tables(context)
    holdouts = [item for item in context.code.holdout_splits if _is_related_split(context, item)]
    yield from (
        partial(_fit_on_training_partition, context, h)
        for h in holdouts
        if h.statement.dominates_statement(step_statement)
    )
    yield from (partial(_fit_on_selected_rows, context, key) for key in find_training_keys(context))
    yield from (
        partial(_fit_on_precomputed_indices, context, h)
        for h in holdouts
        if step_statement.index < h.statement.index
    )


def _is_related_split(context: RepairContext, holdout: HoldoutSplit) -> bool:
    """Return whether some statement depends on both `holdout` and the step in `context`."""
    split = holdout.statement
    if split.scope is not context.statement.scope:
        return False
    return split is context.split_statement or not context.forward_slice.isdisjoint(
        context.code.compute_forward_slice([split])
    )


def _restrict_fit_arguments(
    context: RepairContext, patch: SourcePatch, format_training_rows: TrainingRowFormatter
) -> SourcePatch:
    for node, text in build_training_replacements(context, format_training_rows).items():
        patch.replace_node(node, text)
    return patch


def _find_split_table(context: RepairContext, row_key: TrainingRowKey) -> cst.Name:
    tables = (
        name for name in find_fit_tables(context) if row_key.find_aligned_table(context.code, name)
    )
    if table := next(tables, None):
        return table
    raise UnsafeRepairError("rows may be dropped or reordered between the step and the split")


def _fit_on_training_partition(context: RepairContext, holdout: HoldoutSplit) -> SourcePatch:
    """Return a patch that fits the step on the training partition of the earlier `holdout`."""
    code, split, step_statement = context.code, holdout.statement, context.statement

    def get_training_partition(name: cst.Name) -> str | None:
        train = next(
            (
                pair[0]
                for table, pair in holdout.partitions.items()
                if is_same_expression(table, name)
            ),
            "",
        )
        is_intact = not code.find_writers(name.value, split, step_statement)
        return (
            train
            if is_intact and code.find_writers(train, split, step_statement) == [split]
            else None
        )

    patch = _restrict_fit_arguments(context, SourcePatch(code, _SUMMARY), get_training_partition)
    partition_names = {name for pair in holdout.partitions.values() for name in pair}
    if not partition_names & code.get_written_names(step_statement):
        later_nodes = (item.node for item in code.statements[step_statement.index + 1 :])
        sinks = [
            node
            for node in later_nodes
            if partition_names & {name.value for name in code.find_read_names(node)}
        ]
        require_no_external_reads(context, sinks)
    return patch


def _fit_on_selected_rows(context: RepairContext, key: cst.CSTNode) -> SourcePatch:
    """Return a patch that fits the step on the rows of the index, mask or slice `key`."""
    code, step_statement = context.code, context.statement
    row_key, sinks = (
        build_training_row_key(code, key),
        find_partition_uses(code, key, step_statement),
    )
    table = _find_split_table(context, row_key)
    if any(is_same_expression(item, key) for item in walk_tree(context.step_node)):
        raise UnsafeRepairError("the step already learns from these rows")
    definitions = filter(None, map(code.find_node_definition, code.find_read_names(key)))
    last = max(definitions, key=lambda item: item.index, default=step_statement)
    if (
        last.index > step_statement.index
        and last.controlling_loops - step_statement.enclosing_loops
    ):
        return move_into_fold_loop(context, row_key, last, sinks)
    row_key = replace(row_key, text=format_hoisted_expression(code, key, step_statement, table))
    require_no_external_reads(context, sinks)
    if step_statement.enclosing_loops and any(
        _has_loop_carried_dependency(code, item)
        for item in find_path_statements(code, [step_statement], sinks)
    ):
        raise UnsafeRepairError("a table is changed anew in each fold")
    return _restrict_fit_arguments(
        context, SourcePatch(code, _SUMMARY), partial(row_key.format_training_rows, code)
    )


def _has_loop_carried_dependency(code: AnalyzedProgram, statement: Statement) -> bool:
    """Return whether `statement` overwrites a table that the next fold iteration reads."""
    reads = {name.value for name in code.find_read_names(statement.node)} - find_fitted_names(
        statement
    )
    definitions = (
        code.find_definition(name, statement) for name in reads & code.get_written_names(statement)
    )
    is_per_fold = any(code.find_splitter_call(loop) for loop in statement.enclosing_loops)
    return any(item is None or (is_per_fold and not item.enclosing_loops) for item in definitions)


def _fit_on_precomputed_indices(context: RepairContext, holdout: HoldoutSplit) -> SourcePatch:
    """Return a patch that precomputes the training indices of `holdout` with the same seed."""
    code, step_statement, arguments = (
        context.code,
        context.statement,
        get_keyword_arguments(holdout.call),
    )
    has_seed = isinstance(evaluate_literal(code.resolve_value(arguments.get("random_state"))), int)
    if not has_seed and evaluate_literal(arguments.get("shuffle")) is not False:
        raise UnsafeRepairError(
            "the split has no seed, so its rows are not known before it is made"
        )
    row_key = TrainingRowKey("", tuple(map(IndexedTable, holdout.partitions)), is_positional=True)
    table = _find_split_table(context, row_key)
    first = (
        find_outermost_loop(step_statement.enclosing_loops - holdout.statement.enclosing_loops)
        or step_statement
    )
    if code.find_definition(table.value, first) is not code.find_node_definition(table):
        raise UnsafeRepairError("the step runs under a condition or in a loop of its own")
    require_no_external_reads(context, [*holdout.partitions, *arguments.values()])
    patch = SourcePatch(code, _SUMMARY)
    settings = "".join(
        f", {k}={format_hoisted_expression(code, v, first, table)}" for k, v in arguments.items()
    )
    split = patch.ensure_import("sklearn.model_selection.train_test_split", first)
    name = _find_precomputed_indices(code, f"{settings})[0]", step_statement, table)
    if name is None:
        name = patch.allocate_name("train_rows")
        assignment = f"{name} = {split}(range({table.value}.shape[0]){settings})[0]"
        patch.insert_before_statement(
            first, ["# The rows that the split below trains on.", assignment]
        )
    return _restrict_fit_arguments(
        context, patch, partial(replace(row_key, text=name).format_training_rows, code)
    )


def _find_precomputed_indices(
    code: AnalyzedProgram, suffix: str, step_statement: Statement, table: cst.Name
) -> str | None:
    """Return the variable in which an earlier repair stored the training indices of `table`."""
    rows = set(trace_row_lineage(code, table))
    for item in code.statements[: step_statement.index]:
        target, value = item.assignment
        if (
            value is None
            or code.find_definition(get_identifier(target), step_statement) is not item
        ):
            continue
        for name in code.find_read_names(value):
            expected_source = f"train_test_split(range({name.value}.shape[0]){suffix}"
            if code.get_source(value).endswith(expected_source) and rows & set(
                trace_row_lineage(code, name)
            ):
                return get_identifier(target)
    return None
