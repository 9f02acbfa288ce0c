"""Ordering comparisons of scores, as values that carry their operands to a later branch."""

from collections.abc import Hashable

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import ComparisonOperand, ScoreComparison
from leakaudit.domain.model_selection import get_score_steps
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import AbstractValue, ConstantValue
from leakaudit.ir.nodes import SourceSpan

ORDERING_OPERATORS = frozenset(["<", "<=", ">", ">="])
_SCALAR_OPERATIONS = frozenset(["+", "-", "*", "/", "abs", "float", "round", "min", "max"])
_MAX_TERM_DEPTH = 4


def build_score_comparisons(
    state: InterpreterState, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> tuple[ScoreComparison, ...]:
    """Return the comparison of `left` with `right`, or `()` if neither derives from a score."""
    if not (get_value_scores(state, left) or get_value_scores(state, right)):
        return ()
    first, second = (
        ComparisonOperand(get_value_scores(state, value), _collect_terms(state, value))
        for value in (left, right)
    )
    return (ScoreComparison(first, second, span),)


def get_value_scores(state: InterpreterState, value: AbstractValue) -> frozenset[int]:
    """Return the score steps that `value` derives from."""
    return get_score_steps(state, get_lineage(state, value))


def is_term_of(state: InterpreterState, value: AbstractValue, operand: ComparisonOperand) -> bool:
    """Return whether `operand` is `value`, or is computed from it by scalar arithmetic."""
    return state.get_value_key(value) in operand.terms or _ObjectIdentity(value) in operand.terms


class _ObjectIdentity:
    """Compares `value` by identity, to distinguish a stored constant from an equal literal."""

    def __init__(self, value: AbstractValue) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ObjectIdentity) and other.value is self.value


def _collect_terms(
    state: InterpreterState, value: AbstractValue, depth: int = 0
) -> frozenset[Hashable]:
    if not isinstance(value, ConstantValue):
        return _collect_key_terms(state, state.get_value_key(value), depth)
    operands = value.operands if depth < _MAX_TERM_DEPTH else ()
    return frozenset[Hashable]([_ObjectIdentity(value)]).union(
        *(_collect_terms(state, operand, depth + 1) for operand in operands)
    )


def _collect_key_terms(state: InterpreterState, key: Hashable, depth: int) -> frozenset[Hashable]:
    operation, *operands = state.key_components.get(key) or (None,)
    if depth >= _MAX_TERM_DEPTH or operation not in _SCALAR_OPERATIONS:
        return frozenset([key])
    return frozenset([key]).union(
        *(_collect_key_terms(state, operand, depth + 1) for operand in operands)
    )
