"""Moves a step from before a user-written cross-validation loop into the loop body."""

from collections.abc import Mapping, Sequence

import libcst as cst

from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.external_reads import (
    find_external_reads,
    find_fitted_names,
    make_external_read_error,
)
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, find_outermost_loop
from leakaudit.repair.analysis.repair_context import RepairContext, find_path_statements
from leakaudit.repair.analysis.row_alignment import trace_row_lineage
from leakaudit.repair.analysis.row_selectors import TrainingRowKey
from leakaudit.repair.analysis.syntax import find_argument
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.fit_arguments import build_training_replacements, find_fit_tables


def move_into_fold_loop(
    context: RepairContext, row_key: TrainingRowKey, start: Statement, sinks: Sequence[cst.CSTNode]
) -> SourcePatch:
    """Return a patch that moves the step in `context` and its dependents into the fold loop.

    `start` is the statement that binds the row indices of each fold.
    """
    code, step_statement = context.code, context.statement
    loop = find_outermost_loop(start.controlling_loops - step_statement.enclosing_loops)
    assert loop

    def is_inside_loop(statement: Statement) -> bool:
        return (
            start.dominates_statement(statement)
            and start.controlling_loops <= statement.enclosing_loops
        )

    sinks = [node for node in sinks if is_inside_loop(code.statement_by_node[node])]
    path_statements = find_path_statements(code, [step_statement], sinks)
    moved = [item for item in path_statements if item.index < loop.index]
    if step_statement not in moved or not all(
        _can_move_statement(item, step_statement, loop) for item in moved
    ):
        raise UnsafeRepairError("the step runs under a condition or in a loop of its own")
    patch = SourcePatch(code, "moved the step into the loop over folds")
    raw_replacements = _alias_raw_inputs(patch, moved, loop)
    for use in find_external_reads(code, moved, sinks):
        if not (use.statement in path_statements and is_inside_loop(use.statement)):
            patch.replace_node(use.node, _find_splitter_input(context, use, raw_replacements))

    def format_training_rows(name: cst.Name) -> str | None:
        text = row_key.format_training_rows(code, name)
        return text and raw_replacements.get(name, name.value) + text.removeprefix(name.value)

    replacements = raw_replacements | build_training_replacements(
        context, format_training_rows, raw_replacements
    )
    for node in [node for node in replacements if code.statement_by_node[node] not in moved]:
        patch.replace_node(node, replacements[node])
    lines = [
        line
        for item in moved
        for line in patch.extract_statement(item, [code.get_source(item.node, replacements)])
    ]
    if isinstance(start.node, cst.For):
        patch.insert_before_statement(code.statements[start.index + 1], lines)
    else:
        patch.insert_after_statement(start, lines)
    return patch


def _can_move_statement(statement: Statement, step: Statement, loop: Statement) -> bool:
    is_simple = isinstance(statement.node, cst.Assign | cst.Expr)
    return (
        is_simple
        and statement.dominates_statement(loop)
        and statement.enclosing_loops == step.enclosing_loops
    )


def _alias_raw_inputs(
    patch: SourcePatch, moved: Sequence[Statement], loop: Statement
) -> dict[cst.CSTNode, str]:
    """Alias each input table that `moved` overwrites, and return the replacements of its reads.

    Each iteration of `loop` must start from the raw table.
    """
    code = patch.code
    body = [item for item in code.statements if loop in item.ancestors]
    estimator_names = {name for item in moved for name in find_fitted_names(item)}
    written = {name for item in moved for name in code.get_written_names(item)} - estimator_names
    if conflicts := written & {
        name for item in (loop, *body) for name in code.get_written_names(item)
    }:
        raise UnsafeRepairError(f"`{min(conflicts)}` is changed in the loop too")
    names: dict[str, str] = {}
    replacements: dict[cst.CSTNode, str] = {}
    for item in moved:
        for name in code.find_read_names(item.node):
            if code.find_node_definition(name) in moved or code.is_imported(name):
                continue
            if set(code.find_writers(name.value, item, body[0])) - set(moved):
                raise UnsafeRepairError(f"`{name.value}` changes between the step and the folds")
            if name.value in code.get_mutated_names(item) - estimator_names:
                raise UnsafeRepairError(
                    "a table is changed in place, which cannot be done in each fold"
                )
            if name.value in written:
                if name.value not in names:
                    names[name.value] = patch.allocate_name(f"{name.value}_raw")
                replacements[name] = names[name.value]
    if names:
        patch.insert_before_statement(loop, [f"{new} = {old}" for old, new in names.items()])
    return replacements


def _find_splitter_input(
    context: RepairContext, use: VariableUse, raw_replacements: Mapping[cst.CSTNode, str]
) -> str:
    """Return the raw table that replaces `use`, which must be the table argument of a splitter.

    A splitter reads only the row count of its table.
    """
    code = context.code
    splitter, rows = code.find_splitter_call(use.statement), set(trace_row_lineage(code, use.node))
    table = next(
        (name for name in find_fit_tables(context) if rows & set(trace_row_lineage(code, name))),
        None,
    )
    if not splitter or table is None or use.node is not find_argument(splitter, 0, "X"):
        raise make_external_read_error(use)
    return raw_replacements.get(table, table.value)
