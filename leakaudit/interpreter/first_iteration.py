"""Recognises tests such as `best is None`, which are constant only in a loop's first iteration."""

from collections.abc import Callable

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.score_comparisons import ORDERING_OPERATORS, get_value_scores
from leakaudit.domain.values import AbstractValue
from leakaudit.ir import nodes

_EXTREMUM_FUNCTIONS = (nodes.Name("max"), nodes.Name("min"))


def is_first_score(
    state: InterpreterState,
    test: nodes.ExpressionNode,
    evaluate_operand: Callable[[nodes.ExpressionNode], AbstractValue],
) -> bool:
    """Return whether `test` checks that a variable is set, and that variable now has a score."""
    if (variable := _get_tested_variable(test)) is None:
        return False
    match test:  # the compared value may be a statistic that is not a score, such as a p-value
        case nodes.BinaryOperation(op="or", right=nodes.BinaryOperation(op=op)) if (
            op in ORDERING_OPERATORS
        ):
            return True
        case nodes.BinaryOperation(op="or", right=nodes.CallExpression(args=[left, right])):
            if _is_pure(left) and _is_pure(right):
                return True
    return bool(
        state.recorder.evaluations_by_score and get_value_scores(state, evaluate_operand(variable))
    )


def is_running_best(node: nodes.ConditionalExpression) -> bool:
    """Return whether `node` has the form `score if best is None else max(best, score)`."""
    variable = _get_tested_variable(node.test)
    calls = (
        arm for arm in (node.then_value, node.else_value) if isinstance(arm, nodes.CallExpression)
    )
    return any(call.callee in _EXTREMUM_FUNCTIONS and variable in call.args for call in calls)


def _get_tested_variable(test: nodes.ExpressionNode) -> nodes.ExpressionNode | None:
    match test:
        case (
            nodes.BinaryOperation(op="or" | "and", left=first)
            | nodes.UnaryOperation(op="not", value=first)
        ):
            return _get_tested_variable(first)
        case nodes.BinaryOperation(op="is" | "is not" | "==" | "!=", left=left, right=nodes.NONE):
            test = left
    return test if _is_pure(test) and not isinstance(test, nodes.BinaryOperation) else None


def _is_pure(node: nodes.ExpressionNode) -> bool:
    """Return whether evaluating `node` has no side effect."""
    match node:
        case nodes.Attribute(owner=owner) | nodes.UnaryOperation(value=owner):
            return _is_pure(owner)
        case nodes.Subscript(owner=left, key=right) | nodes.BinaryOperation(left=left, right=right):
            return _is_pure(left) and _is_pure(right)
        case nodes.CallExpression(callee=nodes.Attribute(owner=owner, name="get"), args=args):
            return all(map(_is_pure, (owner, *args)))
        case nodes.SequenceLiteral(items=items):
            return all(map(_is_pure, items))
    return isinstance(node, (nodes.Name, nodes.Literal))
