"""Replaces a refit on held-out rows by the state that was learned from the training rows."""

from collections.abc import Iterator, Sequence

import libcst as cst

from leakaudit.catalogue.estimator_methods import SKLEARN_FIT_METHODS
from leakaudit.heuristics.variable_names import are_train_test_counterparts
from leakaudit.repair.analysis.invariants import require_invariants
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.syntax import (
    Expression,
    find_argument,
    find_root_name,
    get_identifier,
    get_method_name,
    get_receiver,
    is_same_expression,
    normalize_source,
)
from leakaudit.repair.editing.patch import SourcePatch

_NO_TRAINING_FIT_REASON = "no earlier statement is seen to learn the same from the training rows"


def reuse_training_fit(context: RepairContext) -> SourcePatch:
    call = context.require_step_call()
    require_invariants(context.code, call, is_filter=False, is_moved=True)
    if get_method_name(call) in ("fit", "fit_transform"):
        return _replace_refit(context, call)
    if context.code.find_statistic_input(call):
        return _replace_statistic(context, call)
    raise UnsafeRepairError("the step is not a fit or a plain statistic")


def _are_partition_equivalents(
    code: AnalyzedProgram, training: cst.CSTNode | None, held_out: cst.CSTNode | None
) -> bool:
    """Return whether `training` and `held_out` differ only in the partition that they read."""
    if training is None or held_out is None or is_same_expression(training, held_out):
        return False
    pairs = {
        test: train for item in code.holdout_splits for train, test in item.partitions.values()
    }
    replacements: dict[cst.CSTNode, str] = {
        n: pairs.get(n.value, n.value) for n in code.find_read_names(held_out)
    }
    if "".join(code.get_source(held_out, replacements).split()) == "".join(
        code.get_source(training).split()
    ):
        return True
    return are_train_test_counterparts(normalize_source(training), normalize_source(held_out))


def _iterate_earlier_calls(context: RepairContext) -> Iterator[cst.Call]:
    """Yield the calls that precede the step in `context` within its scope, nearest first."""
    code, step_statement = context.code, context.statement
    for item in reversed(code.statements[: step_statement.index + 1]):
        calls = (
            item.calls[: item.calls.index(context.require_step_call())]
            if item is step_statement
            else item.calls
        )
        if item.scope is step_statement.scope:
            yield from reversed(calls)


def _select_training_call(code: AnalyzedProgram, training_calls: Sequence[cst.Call]) -> cst.Call:
    """Return the nearest of `training_calls`, preferring a statistic that is assigned to a name.

    Raise `UnsafeRepairError` if the training partition changes between them, which is ambiguous.
    """
    if not training_calls:
        raise UnsafeRepairError(_NO_TRAINING_FIT_REASON)
    first, last = (
        code.statement_by_node[training_calls[-1]],
        code.statement_by_node[training_calls[0]],
    )
    table = find_root_name(
        code.find_statistic_input(training_calls[0]) or find_argument(training_calls[0], 0, "X")
    )
    if code.find_writers(get_identifier(table), first, last):
        raise UnsafeRepairError(
            "the same is learned from the training part twice, at different stages"
        )
    assigned_calls = (
        item for item in training_calls if code.statement_by_node[item].assignment[1] is item
    )
    return (
        next(assigned_calls, training_calls[0])
        if code.find_statistic_input(training_calls[0])
        else training_calls[0]
    )


def _require_dominating_call(
    code: AnalyzedProgram, training_call: cst.Call, call: cst.Call
) -> Statement:
    """Return the statement of `training_call`, which must always execute before `call`.

    Raise `UnsafeRepairError` if it may not, or if a variable that both read changes between them.
    """
    training_statement, step_statement = (
        code.statement_by_node[training_call],
        code.statement_by_node[call],
    )
    is_conditional = any(
        isinstance(n, cst.Lambda | cst.BaseComp | cst.IfExp)
        for n in code.iterate_ancestors(training_call)
    )
    if is_conditional or not (
        training_statement is step_statement
        or training_statement.dominates_statement(step_statement)
    ):
        raise UnsafeRepairError(_NO_TRAINING_FIT_REASON)
    training_names = {name.value for name in code.find_read_names(training_call)}
    for name in code.find_read_names(call):
        is_shared = (
            name.value in training_names
            and not code.is_imported(name)
            and name is not find_root_name(call)
        )
        if is_shared and code.find_writers(name.value, training_statement, step_statement):
            raise UnsafeRepairError(f"`{name.value}` changes between the two steps")
    return training_statement


def _replace_refit(context: RepairContext, call: cst.Call) -> SourcePatch:
    code, step, table = context.code, get_receiver(call), find_argument(call, 0, "X")
    patch = SourcePatch(code, "applied the fitted step to the held-out rows")
    if table is None:
        raise UnsafeRepairError("the arguments of the step are not written out")
    name = (
        code.get_source(step)
        if _is_fitted_by_other_method(context, step)
        else _get_fitted_transformer_name(context, patch, table)
    )
    if get_method_name(call) == "fit_transform":
        patch.replace_node(call, f"{name}.transform({code.get_source(table)})")
    elif (
        isinstance(context.statement.node, cst.Expr)
        and context.statement.node.value is call
        and name == code.get_source(step)
    ):
        patch.remove_statement(context.statement)
    else:
        patch.replace_node(call, name)
    return patch


def _get_fitted_transformer_name(
    context: RepairContext, patch: SourcePatch, table: Expression
) -> str:
    """Return the name of the transformer fitted on the training counterpart of `table`.

    If it is anonymous, `patch` assigns it to a new variable.
    """
    code, call, step_statement = context.code, context.require_step_call(), context.statement
    step = get_receiver(call)
    code.require_inductive_transformer(step)
    constructor = code.find_constructor(step)
    fits = [
        item
        for item in _iterate_earlier_calls(context)
        if get_method_name(item) in SKLEARN_FIT_METHODS
    ]
    equivalent_fits = (
        item
        for item in fits
        if is_same_expression(code.find_constructor(get_receiver(item)), constructor)
    )
    training_call = _select_training_call(
        code,
        [
            c
            for c in equivalent_fits
            if _are_partition_equivalents(code, find_argument(c, 0, "X"), table)
        ],
    )
    training_statement, fitted = (
        _require_dominating_call(code, training_call, call),
        get_receiver(training_call),
    )
    patch.affected_statements.add(training_statement)
    if (
        get_identifier(step)
        and not is_same_expression(step, fitted)
        and code.find_readers(get_identifier(step), step_statement)
    ):
        raise UnsafeRepairError(f"other code reads `{get_identifier(step)}` too")
    target, value = training_statement.assignment
    name = get_identifier(fitted) or (
        get_identifier(target)
        if value is training_call and get_method_name(training_call) == "fit"
        else ""
    )
    if not name:
        name = patch.allocate_name(code.suggest_step_name(fitted))
        patch.insert_before_statement(training_statement, [f"{name} = {code.get_source(fitted)}"])
        patch.replace_node(fitted, name)
    elif set(code.find_writers(name, training_statement, step_statement)) - {
        training_statement,
        step_statement,
    }:
        raise UnsafeRepairError(f"`{name}` is fitted again or replaced between the two steps")
    return name


def _is_fitted_by_other_method(context: RepairContext, step: Expression) -> bool:
    """Return whether the attribute `step` is also fitted by the method that trains the model."""
    code, method_scope = context.code, context.statement.scope
    if (
        not isinstance(step, cst.Attribute)
        or get_identifier(step.value) != "self"
        or not method_scope
    ):
        return False
    class_statements = [
        item for item in code.statements if item.scope and item.scope.scope is method_scope.scope
    ]
    fits = [
        c
        for s in class_statements
        for c in s.calls
        if get_method_name(c) in SKLEARN_FIT_METHODS and is_same_expression(get_receiver(c), step)
    ]
    assignments = [
        item for item in class_statements if is_same_expression(item.assignment[0], step)
    ]
    if len(fits) != 2 or len(assignments) != 1 or assignments[0].scope is method_scope:
        raise UnsafeRepairError(_NO_TRAINING_FIT_REASON)
    code.require_inductive_transformer(assignments[0].assignment[1] or step)
    (training_call,) = (item for item in fits if item is not context.step_node)
    fit_statement = code.statement_by_node[training_call]
    trains_model = any(
        code.statement_by_node[model].scope is fit_statement.scope for model in context.model_nodes
    )
    has_named_inputs = all(get_identifier(find_argument(item, 0, "X")) for item in fits)
    if (
        fit_statement.scope is method_scope
        or fit_statement.parent is not fit_statement.scope
        or not trains_model
        or not has_named_inputs
    ):
        raise UnsafeRepairError(_NO_TRAINING_FIT_REASON)
    return True


def _replace_statistic(context: RepairContext, call: cst.Call) -> SourcePatch:
    code = context.code
    statistics = (
        item for item in _iterate_earlier_calls(context) if code.find_statistic_input(item)
    )
    training_calls = [item for item in statistics if _are_partition_equivalents(code, item, call)]
    training_call = _select_training_call(
        code,
        [
            item
            for item in training_calls
            if code.statement_by_node[item].assignment[0]
            or code.get_mutated_names(code.statement_by_node[item])
        ],
    )
    training_statement = _require_dominating_call(code, training_call, call)
    patch = SourcePatch(code, "used the statistic of the training rows")
    patch.affected_statements.add(training_statement)
    target, value = training_statement.assignment
    name = get_identifier(target) if value is training_call else ""
    if not name or set(code.find_writers(name, training_statement, context.statement)) != {
        training_statement
    }:
        statistic = code.get_callee_name(training_call, "numpy") or get_method_name(training_call)
        name = patch.allocate_name(f"train_{statistic}")
        patch.insert_before_statement(
            training_statement, [f"{name} = {code.get_source(training_call)}"]
        )
        patch.replace_node(training_call, name)
    patch.replace_node(call, name)
    return patch
