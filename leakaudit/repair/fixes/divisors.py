"""Keeps a divisor non-zero when its statistic is computed from the training rows alone."""

from collections.abc import Mapping

import libcst as cst

from leakaudit.repair.analysis.consumers import ConsumingOperation, trace_operations
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.syntax import (
    evaluate_literal,
    find_argument,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
)
from leakaudit.repair.fixes.empty_columns import guard_fill_values

_DIVISION_METHODS = ("div", "divide", "truediv", "true_divide")
_ZERO_PRESERVING_METHODS = (
    "sqrt",
    "abs",
    "reshape",
    "to_numpy",
    "astype",
    "array",
    "asarray",
    "float",
    "item",
)


def guard_statistic(
    code: AnalyzedProgram,
    statistic: cst.Call,
    replacements: Mapping[cst.CSTNode, str],
    *,
    is_assigned: bool = False,
) -> str:
    """Return the source of `statistic` with `replacements` applied, guarded for constant columns.

    A standard deviation that is used solely as a divisor gets 1 added for a constant column. The
    guard compares the extremes, because rounding leaves such a deviation slightly above 0. If
    `is_assigned`, the result becomes the value of an assignment and needs no parentheses.
    """
    if not _is_std_divisor(code, statistic):
        return guard_fill_values(code, statistic, replacements)
    table, axis = code.find_statistic_input(statistic), code.find_axis_argument(statistic)
    assert table
    settings = [f"axis={code.get_source(axis)}"] if axis else []
    arguments = get_keyword_arguments(statistic)
    settings += [
        f"{k}={code.get_source(arguments[k])}"
        for k in ("keepdims", "numeric_only")
        if k in arguments
    ]
    if code.get_qualified_name(statistic):
        settings.insert(0, code.get_source(table, replacements))
    receiver = code.get_source(get_receiver(statistic), replacements)
    prefix = f"{receiver}.{get_method_name(statistic).removesuffix('std')}"
    maximum, minimum = (f"{prefix}{name}({', '.join(settings)})" for name in ("max", "min"))
    text = f"{code.get_source(statistic, replacements)} + ({maximum} == {minimum})"
    is_assigned |= code.statement_by_node[statistic].assignment[1] is statistic
    return text if is_assigned else f"({text})"


def guard_divisors(
    code: AnalyzedProgram, statistic: cst.Call, replacements: Mapping[cst.CSTNode, str]
) -> dict[cst.CSTNode, str]:
    """Return a replacement, with 1 in place of 0, for each divisor derived from `statistic`."""
    uses = [] if _is_std_divisor(code, statistic) else _list_uses(code, statistic)
    texts = {
        use.operand: code.get_source(use.operand, replacements)
        for use in uses
        if _is_division(code, use)
    }
    return {item: f"({text} + ({text} == 0))" for item, text in texts.items()}


def _is_std_divisor(code: AnalyzedProgram, statistic: cst.Call) -> bool:
    """Return whether `statistic` is a standard deviation that is used solely as a divisor."""
    # Without an axis, `np.std` reduces a DataFrame by column and `np.max` reduces all of it.
    is_ambiguous = (
        bool(code.get_qualified_name(statistic)) and code.find_axis_argument(statistic) is None
    )
    if get_method_name(statistic) not in ("std", "nanstd") or is_ambiguous:
        return False
    uses = list(trace_operations(code, [statistic], lambda _: False))
    return bool(uses) and all(_is_division(code, item) for item in uses)


def _list_uses(code: AnalyzedProgram, statistic: cst.Call) -> list[ConsumingOperation]:
    """Return the operations on `statistic` and on the values that are 0 whenever it is 0."""

    def may_return_zero(operation: ConsumingOperation) -> bool:
        match operation.node:
            case cst.BinaryOperation(operator=cst.Add(), right=offset):
                return not (
                    isinstance(offset, cst.Comparison)
                    or evaluate_literal(code.resolve_value(offset))
                )
            case cst.BinaryOperation(operator=cst.Subtract(), left=left, right=right):
                return all(_is_statistic(code, item) for item in (left, right))
            case cst.BinaryOperation(operator=cst.Multiply() | cst.Power(), left=left, right=right):
                return any(evaluate_literal(item) is not None for item in (left, right))
            case cst.Subscript(value=value):
                return value is operation.operand
            case cst.Attribute(attr=attribute):
                return attribute.value in ("values", "T", "loc", "iloc")
        return get_method_name(operation.node) in _ZERO_PRESERVING_METHODS

    return list(trace_operations(code, [statistic], may_return_zero))


def _is_statistic(code: AnalyzedProgram, node: cst.BaseExpression) -> bool:
    """Return whether `node` is a statistic, or an item of one."""
    value = code.resolve_value(node)
    if isinstance(value, cst.Subscript | cst.Attribute):
        return _is_statistic(code, value.value)
    definition = code.find_node_definition(value)  # `low, high = np.percentile(...)`
    return code.find_statistic_input(definition.assignment[1] if definition else value) is not None


def _is_division(code: AnalyzedProgram, operation: ConsumingOperation) -> bool:
    """Return whether the operand of `operation` is its divisor."""
    match operation.node:
        case cst.BinaryOperation(operator=cst.Divide(), right=divisor):
            return divisor is operation.operand
        case cst.AugAssign(operator=cst.DivideAssign(), value=divisor):
            return divisor is operation.operand
        case cst.Call() as call if get_method_name(call) in _DIVISION_METHODS:
            return (
                find_argument(call, int(bool(code.get_qualified_name(call))), "other")
                is operation.operand
            )
    return False
