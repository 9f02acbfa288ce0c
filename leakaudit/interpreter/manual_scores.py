"""Recognises a score that is computed without a library, for a model that was not recognised."""

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.values import AbstractValue, DataValue
from leakaudit.ir.nodes import SourceSpan


def record_manual_score(
    state: InterpreterState, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> None:
    """Record a possible model if `left == right` may compare a prediction with its outcome.

    That is so if each is one row's value of the same column, and a statistic selected one of them.
    """
    if not (isinstance(left, DataValue) and isinstance(right, DataValue)):
        return
    first, second = left.state, right.state
    is_same_column = bool(first.fields) and first.fields == second.fields
    are_elements = bool(first.element_rows and second.element_rows)
    if is_same_column and are_elements and first.dependencies != second.dependencies:
        state.recorder.record_possible_model(
            span, "this comparison may score a model that was not recognised"
        )
