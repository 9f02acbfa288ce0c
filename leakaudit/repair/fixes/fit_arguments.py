"""Restricts the fit arguments of a step to the training rows; its transform input is unchanged."""

from collections.abc import Callable, Mapping

import libcst as cst

from leakaudit.repair.analysis.invariants import require_invariants
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, walk_tree
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.row_alignment import is_column_labels, is_row_independent
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_identifier,
    get_method_name,
    get_receiver,
    has_starred_argument,
)
from leakaudit.repair.fixes.divisors import guard_divisors, guard_statistic
from leakaudit.repair.fixes.empty_columns import guard_imputer

TrainingRowFormatter = Callable[[cst.Name], str | None]

_PER_ROW_ATTRIBUTES = ("labels_", "embedding_", "oob_decision_function_", "oob_prediction_")


def resolve_filter_call(context: RepairContext) -> RepairContext:
    """Return `context`, relocated to the call site if its step is in a selection function."""
    code, scope = context.code, context.statement.scope
    application_node = context.find_related_node("applied")
    if not context.finding.rule.endswith("filter") or not scope or not application_node:
        return context
    application_statement = code.statement_by_node[application_node]
    calls = [
        (item, call)
        for item in code.statements
        if item.scope is application_statement.scope
        and item.index <= application_statement.index
        and application_statement.scope is not scope
        for call in item.calls
        if code.find_node_definition(call.func) is scope
    ]
    if len(calls) != 1:
        return context
    statement, call = calls[0]
    target, value = statement.assignment
    if (
        value is not call
        or not get_identifier(target)
        or not _is_pure_function(code, call, statement)
    ):
        raise UnsafeRepairError(
            "the function that learns does more than choose from what it is given"
        )
    return RepairContext(code, context.finding, call, context.model_nodes)


def _is_pure_function(code: AnalyzedProgram, call: cst.Call, statement: Statement) -> bool:
    """Return whether the callee of `call` reads only its arguments and has no side effects."""
    body = code.find_callee_body(call)
    local_names = {use.node.value for use in code.uses[body[0].ancestors[0]] if use.is_binding}
    local_names |= {name for item in body for name in code.get_bound_names(item)}
    free_names = (
        name
        for item in body
        for name in code.find_read_names(item.node)
        if name.value not in local_names
    )
    has_no_free_tables = all(
        is_setting(code, n) or not code.find_bindings(n.value, code.statement_by_node[n])
        for n in free_names
    )
    expressions = (item.node.value for item in body if isinstance(item.node, cst.Expr))
    has_no_side_effects = all(
        not isinstance(e, cst.Call) or get_method_name(e) in ("fit", "append", "sort")
        for e in expressions
    )
    return has_no_free_tables and has_no_side_effects and not code.get_mutated_names(statement)


def _get_fit_inputs(context: RepairContext) -> list[Expression]:
    """Return the expressions on which the step in `context` is fitted."""
    code, call = context.code, context.require_step_call()
    arguments = [item.value for item in call.args]
    if has_starred_argument(call):
        raise UnsafeRepairError("the arguments of the step are not written out")
    if get_method_name(call) == "fit_transform":
        code.require_inductive_transformer(get_receiver(call))
    elif get_method_name(call) == "fit":
        if not code.has_role_or_form(code.find_constructor(get_receiver(call)), "learns"):
            raise UnsafeRepairError(
                "it is not known how the step treats rows that it was not fitted on"
            )
        code.require_unknown_values_accepted(get_receiver(call))
        if code.identifiers.intersection(_PER_ROW_ATTRIBUTES):
            raise UnsafeRepairError("the step may keep a result for each row that it is fitted on")
    elif code.find_statistic_input(call):
        if (code.get_callee_name(call, "numpy") or get_method_name(call)).endswith("sum"):
            raise UnsafeRepairError(
                "a sum over fewer rows would be held against the same threshold"
            )
        return arguments if code.get_qualified_name(call) else [get_receiver(call), *arguments]
    elif not (
        code.find_callee_body(call)
        or code.has_role_or_form(call, "association")
        or code.has_role_or_form(call, "two-sample")
        or get_method_name(call) == "fit_on_texts"
    ):
        raise UnsafeRepairError("the step is not a fit or a plain statistic")
    return arguments


def find_fit_tables(context: RepairContext) -> list[cst.Name]:
    """Return the variables with per-row data on which the step in `context` is fitted."""
    code, arguments = context.code, _get_fit_inputs(context)
    if any(
        get_method_name(item) == "fit_transform" for node in arguments for item in walk_tree(node)
    ):
        raise UnsafeRepairError("one step is fitted inside the call of another")
    return [
        name
        for node in arguments
        for name in code.find_read_names(node)
        if not is_setting(code, name)
    ]


def build_training_replacements(
    context: RepairContext,
    format_training_rows: TrainingRowFormatter,
    renamed: Mapping[cst.CSTNode, str] | None = None,
) -> dict[cst.CSTNode, str]:
    """Return the node replacements that fit the step in `context` on the training rows.

    `format_training_rows` returns the training rows of a table, and `renamed` holds the
    replacements that already apply.
    """
    code, call = context.code, context.require_step_call()
    replacements: dict[cst.CSTNode, str] = {}
    for name in find_fit_tables(context):
        if (text := format_training_rows(name)) is None:
            raise UnsafeRepairError(f"`{name.value}` is not known to hold the rows that are split")
        replacements[name] = text
    if not replacements:
        raise UnsafeRepairError("the step is given no table that is split")
    require_invariants(
        code, call, is_filter=context.finding.rule.endswith("filter"), is_moved=False
    )
    if code.find_statistic_input(call):
        text = guard_statistic(code, call, {**(renamed or {}), **replacements})
        statistic: dict[cst.CSTNode, str] = {call: text}
        divisors = guard_divisors(code, call, {**(renamed or {}), **statistic})
        return (
            divisors
            if divisors.keys() & {call, *code.iterate_ancestors(call)}
            else statistic | divisors
        )
    imputer = guard_imputer(code, call)
    if get_method_name(call) != "fit_transform":
        return replacements | imputer
    table = find_argument(call, 0, "X")
    if table is None:
        raise UnsafeRepairError("the arguments of the step are not written out")
    assert isinstance(call.func, cst.Attribute)
    fit = code.get_source(
        call, {**(renamed or {}), **replacements, **imputer, call.func.attr: "fit"}
    )
    external_replacements = {
        node: text for node, text in imputer.items() if call not in code.iterate_ancestors(node)
    }
    return external_replacements | {call: f"{fit}.transform({code.get_source(table, renamed)})"}


def is_setting(code: AnalyzedProgram, name: cst.Name) -> bool:
    """Return whether the variable `name` in a step's call is a setting rather than row data.

    A list of strings is a setting only as a key, because it may hold the outcomes.
    """
    parent = code.parents[name]
    element = code.parents.get(parent)
    if isinstance(parent, cst.Arg) and get_identifier(parent.keyword) == "columns":
        return True
    if isinstance(parent, cst.Index) and element:
        table = code.parents[element]
        return (
            isinstance(table, cst.Subscript) and element is not table.slice[0]
        ) or is_row_independent(code, name)
    is_key = any(
        isinstance(item, cst.Index) or get_method_name(item) == "drop"
        for item in code.iterate_ancestors(name)
    )
    is_list = is_column_labels(code, name) and evaluate_literal(code.resolve_value(name)) is None
    return is_row_independent(code, name) and (is_key or not is_list)
