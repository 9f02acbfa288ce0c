"""Traces a value forward to the operations that consume it, and classifies them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from leakaudit.catalogue.estimator_methods import PREDICTION_METHODS, SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, memoize_query, walk_tree
from leakaudit.repair.analysis.row_alignment import reads_only_unmodified_columns
from leakaudit.repair.analysis.syntax import (
    find_argument,
    find_root_name,
    get_identifier,
    get_method_name,
    get_receiver,
    is_same_expression,
)

_OPERATORS = (cst.Attribute, cst.Subscript, cst.BinaryOperation, cst.Comparison, cst.AugAssign)
_OPERAND_WRAPPERS = (cst.Arg, cst.Index, cst.SubscriptElement, cst.ComparisonTarget)
VALUE_INDEPENDENT_OPERATIONS = {
    *("shape", "size", "ndim", "dtype", "dtypes", "len", "split", "isna", "isnull", "isnan"),
    *("isfinite", "print", "display", "format", "info", "head", "tail", "describe", "corr"),
    *("to_csv", "save", "savetxt", "dump", "hist", "plot"),
}
"""The operations that accept any values and do not propagate them to a model."""
_ESTIMATOR_METHODS = (*SKLEARN_FIT_METHODS, *PREDICTION_METHODS, "score", "transform", "evaluate")


class ConsumingOperation(NamedTuple):
    """A call, operator, subscript or attribute access, and its operand that holds the value."""

    node: cst.CSTNode
    operand: cst.CSTNode


def trace_operations(
    code: AnalyzedProgram,
    sources: Iterable[cst.CSTNode],
    propagates: Callable[[ConsumingOperation], bool],
) -> Iterator[ConsumingOperation]:
    """Yield each operation on the value of `sources` or on a value derived from it.

    The trace passes through assignments, containers, `train_test_split` and user-defined functions.
    It continues with the result of an operation if `propagates` returns true.
    """
    pending = list(sources)
    visited = set(pending)
    while pending:
        value = pending.pop()
        statement, consumer = code.statement_by_node[value], _find_consumer(code, value)
        successors: Iterable[cst.CSTNode]
        if consumer is None:
            successors = _find_later_reads(code, statement, code.get_written_names(statement))
        elif names := _find_assigned_names(code, statement, value):
            successors = _find_later_reads(code, statement, names)
        elif isinstance(consumer, cst.Call) and (functions := _find_callees(code, consumer)):
            successors = [
                read for item in functions for read in _find_parameter_reads(code, item, value)
            ]
        elif isinstance(consumer, (cst.Call, *_OPERATORS)):
            yield (operation := ConsumingOperation(consumer, value))
            successors = [consumer] if propagates(operation) else []
        elif isinstance(consumer, cst.CompFor):
            targets = {get_identifier(item) for item in walk_tree(consumer.target)} - {""}
            successors = [item for item in statement.nodes if get_identifier(item) in targets]
        else:
            successors = [consumer]
        unvisited = [item for item in dict.fromkeys(successors) if item not in visited]
        visited.update(unvisited)
        pending += unvisited


def _find_consumer(code: AnalyzedProgram, value: cst.CSTNode) -> cst.CSTNode | None:
    """Return the node that consumes `value`. For the receiver of a method, that is the call."""
    for node in code.iterate_ancestors(value):
        parent = code.parents[node]
        is_method = isinstance(parent, cst.Call) and parent.func is node
        if not (is_method or isinstance(node, _OPERAND_WRAPPERS)):
            return node
    return None


def _find_assigned_names(
    code: AnalyzedProgram, statement: Statement, value: cst.CSTNode
) -> set[str]:
    """Return the variables that receive `value`, if `statement` assigns several."""
    for holdout in code.holdout_splits:
        if holdout.statement is statement and value in holdout.partitions:
            return {
                name for key, pair in holdout.partitions.items() if key is value for name in pair
            }
    return {
        name
        for name, item in statement.assigned_values
        if item is value and len(statement.assigned_values) > 1
    }


def _find_later_reads(
    code: AnalyzedProgram, statement: Statement, names: set[str]
) -> Iterator[cst.CSTNode]:
    if isinstance(statement.node, cst.Return) and statement.scope:
        calls = (call for item in code.statements for call in item.calls)
        yield from (call for call in calls if statement.scope in _find_callees(code, call))
    target, _ = statement.assignment
    if isinstance(target, cst.Attribute) and get_identifier(find_root_name(target)) == "self":
        yield from (node for node in code.statement_by_node if is_same_expression(node, target))
        return
    for name in sorted(names):
        for use in code.find_readers(name, statement):
            if not reads_only_unmodified_columns(code, use.node, [statement]):
                yield use.node


@memoize_query
def _find_callees(code: AnalyzedProgram, call: cst.Call) -> list[Statement]:
    """Return the user-defined functions that `call` may invoke. Methods are matched by name."""
    definition = code.find_node_definition(call.func)
    if definition and isinstance(definition.node, cst.FunctionDef):
        return [definition]
    is_constructor = definition is not None and isinstance(definition.node, cst.ClassDef)
    name = "__init__" if is_constructor else get_method_name(call)
    if isinstance(call.func, cst.Attribute) and code.get_qualified_name(
        code.find_constructor(call.func.value)
    ):
        return []
    return [item for method_name, item in _list_methods(code) if method_name == name]


@memoize_query
def _list_methods(code: AnalyzedProgram) -> list[tuple[str, Statement]]:
    return [
        (item.node.name.value, item)
        for item in code.statements
        if isinstance(item.node, cst.FunctionDef)
        if item.scope and isinstance(item.scope.node, cst.ClassDef)
    ]


def _find_parameter_reads(
    code: AnalyzedProgram, function: Statement, value: cst.CSTNode
) -> list[cst.Name]:
    """Return the reads in `function` of the parameter that the argument `value` binds."""
    assert isinstance(function.node, cst.FunctionDef)
    names = [
        item.name.value for item in walk_tree(function.node.params) if isinstance(item, cst.Param)
    ]
    names = [name for name in names if name != "self"]
    argument = code.parents[value]
    call = code.parents[argument]
    if not isinstance(argument, cst.Arg) or not isinstance(call, cst.Call):
        return []
    if get_identifier(argument.keyword) in names:
        names = [get_identifier(argument.keyword)]
    elif not argument.keyword and not any(item.star for item in call.args):
        index = call.args.index(argument)
        names = names[index : index + 1] or names
    body = code.statements[function.index + 1]
    return [
        use.node
        for name in names
        for use in code.get_variable_uses(name, body)
        if not use.is_binding
    ]


def get_operation_name(code: AnalyzedProgram, node: cst.CSTNode | None) -> str:
    """Return the name of the function, method or attribute that `node` uses."""
    if isinstance(node, cst.Call):
        return (
            code.get_qualified_name(node).rpartition(".")[2]
            or get_method_name(node)
            or get_identifier(node.func)
        )
    return node.attr.value if isinstance(node, cst.Attribute) else ""


def find_estimator(code: AnalyzedProgram, node: cst.CSTNode) -> cst.BaseExpression | None:
    """Return the estimator that the call `node` fits, applies or cross-validates."""
    if not isinstance(node, cst.Call):
        return None
    if code.has_role_or_form(node, "cross-validate"):
        return find_argument(node, 0, "estimator")
    return get_receiver(node) if get_method_name(node) in _ESTIMATOR_METHODS else None


def propagates_table(code: AnalyzedProgram, operation: ConsumingOperation) -> bool:
    """Return whether the result of `operation` derives from its operand other than by a model."""
    name = get_operation_name(code, operation.node)
    if find_estimator(code, operation.node):
        return name.endswith(("transform", "resample"))
    return name not in VALUE_INDEPENDENT_OPERATIONS and not code.has_role_or_form(
        operation.node, "metric"
    )
