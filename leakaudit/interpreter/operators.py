"""Evaluates Python's operators on constants, strings and containers, and otherwise on tables."""

import math
import operator
from collections.abc import Callable, Hashable
from typing import Any

from leakaudit.domain import row_selectors
from leakaudit.domain.arithmetic import COMPARISON_OPERATORS, evaluate_binary_operation
from leakaudit.domain.column_schema import get_literal_column_names
from leakaudit.domain.concatenation import concatenate_rows
from leakaudit.domain.indexing import drop_from_axis, index_axis
from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import ColumnSchema
from leakaudit.domain.model_selection import get_score_steps
from leakaudit.domain.symbolic_strings import is_concrete_constant
from leakaudit.domain.table_conversion import get_column_names, get_dependencies, get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    DataValue,
    DictValue,
    LibraryReference,
    SequenceState,
    SequenceValue,
    UnionValue,
    get_string,
    is_none,
    is_table,
)
from leakaudit.interpreter.iteration import get_known_items
from leakaudit.interpreter.manual_scores import record_manual_score
from leakaudit.interpreter.sequences import remove_items
from leakaudit.interpreter.strings import format_string, join_strings
from leakaudit.ir.nodes import SourceSpan
from leakaudit.records import Partition, PartitionKind

_CONSTANT_OPERATORS: dict[str, Callable[[Any, Any], object]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "//": operator.floordiv, "%": operator.mod, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "is": operator.eq, "is not": operator.ne,
    "in": lambda a, b: a in b, "not in": lambda a, b: a not in b,
}  # fmt: skip
_EQUALITY_OPERATORS = {"==": True, "is": True, "!=": False, "is not": False}
_MAX_CONSTANT_MAGNITUDE = 1e18
_MAX_LIST_LENGTH = 200_000


def get_truth_value(value: AbstractValue) -> bool | None:
    """Return the truth value of `value`, or None if it is not statically known."""
    if isinstance(value, ConstantValue):
        return bool(value.value)
    if isinstance(value, SequenceValue) and value.state.is_exact and value.state.values:
        return True
    return None


def is_infinity(value: AbstractValue | None) -> bool:
    return isinstance(value, LibraryReference) and value.path.lower().endswith(
        (".inf", ".infty", ".maxsize")
    )


def evaluate_unary_operator(
    state: InterpreterState, op: str, value: AbstractValue
) -> AbstractValue:
    if op == "not" and (truth_value := get_truth_value(value)) is not None:
        return ConstantValue(not truth_value)
    if is_infinity(value) and op == "-":
        return ConstantValue(-math.inf)
    if isinstance(value, ConstantValue) and isinstance(value.value, (int, float)) and op in "+-":
        return ConstantValue(-value.value if op == "-" else value.value, (value,))
    table = get_lineage(state, value)
    key = state.intern_key(op, state.get_value_key(value))
    if op == "not":
        state.condition_branches[key] = state.get_branch_partition(
            state.get_value_key(value)
        ).get_complement()
    if op in ("~", "not") or (op == "-" and table.selector):
        mask = row_selectors.get_mask_selector(table._replace(key=state.get_value_key(value)))
        return DataValue(
            table._replace(key=key, selector=row_selectors.negate_selector(mask), index_kind="")
        )
    return DataValue(table.clear_value_tags()._replace(key=key))


def evaluate_binary_operator(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> AbstractValue:
    if op in COMPARISON_OPERATORS:
        if (truth_value := _evaluate_static_comparison(state, op, left, right)) is not None:
            return ConstantValue(truth_value)
    elif (text := _evaluate_string_operation(state, op, left, right)) is not None:
        return text
    elif isinstance(left, ConstantValue) and isinstance(right, ConstantValue):
        number = (
            _fold_constants(op, left.value, right.value)
            if get_string(left) is get_string(right) is None
            else None
        )
        if isinstance(number, (int, float)) and abs(number) < _MAX_CONSTANT_MAGNITUDE:
            return ConstantValue(number, (left, right))
    elif (container := _evaluate_container_operation(state, op, left, right, span)) is not None:
        return container
    if op in _EQUALITY_OPERATORS:
        record_manual_score(state, left, right, span)
    result = evaluate_binary_operation(state, op, left, right, span)
    if (
        op in _EQUALITY_OPERATORS
        and isinstance(right, ConstantValue)
        and is_concrete_constant(right)
    ):
        _record_equality_test(
            state,
            result.key,
            state.get_value_key(left),
            state.get_value_key(right),
            is_equal=_EQUALITY_OPERATORS[op],
        )
    return DataValue(result)


def _record_equality_test(
    state: InterpreterState,
    key: Hashable,
    operand_key: Hashable,
    constant_key: Hashable,
    *,
    is_equal: bool,
) -> None:
    """Record the branch arm that the comparison `key` selects, unless its operand varies in a loop.

    A loop-invariant operand has one value, so all comparisons of it with constants are correlated.
    """
    if operand_key is not None and operand_key not in state.loop_variant_keys:
        state.condition_branches[key] = Partition(
            PartitionKind.BRANCH, ("value of", operand_key), constant_key, negated=not is_equal
        )


def _fold_constants(op: str, a: object, b: object) -> object:
    try:
        return _CONSTANT_OPERATORS[op](a, b)
    except KeyError, TypeError, ArithmeticError:
        return None


def _evaluate_static_comparison(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue
) -> bool | None:
    if (
        isinstance(left, ConstantValue)
        and isinstance(right, ConstantValue)
        and is_concrete_constant(left)
        and is_concrete_constant(right)
    ):
        folded = _fold_constants(op, left.value, right.value)
        return folded if isinstance(folded, bool) else None
    if op in ("is", "is not") and is_none(right):
        may_be_none = isinstance(left, DataValue) and left.state.kind in ("unknown", "scalar")
        if (
            isinstance(left, DataValue)
            and left.state.is_summary
            and not get_score_steps(state, left.state)
        ):
            # a fitted statistic, passed as an argument to avoid refitting
            may_be_none = False
        return (
            None
            if may_be_none or isinstance(left, (UnionValue, LibraryReference))
            else op == "is not"
        )
    if op in ("in", "not in") and is_concrete_constant(left):
        items = get_known_items(state, right)
        if items and all(map(is_concrete_constant, items)):
            return (left in items) == (op == "in")
    return None


def _evaluate_string_operation(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue
) -> AbstractValue | None:
    template = get_string(left)
    if op == "%" and template is not None:
        arguments = (
            (get_known_items(state, right) or right.state.values)
            if isinstance(right, SequenceValue)
            else [right]
        )
        return format_string(state, template, arguments, {})
    if op in ("+", "/") and (template is not None or get_string(right) is not None):
        is_column = any(
            isinstance(v, DataValue) and v.state.axes and v.state.kind != "unknown"
            for v in (left, right)
        )
        return None if is_column else join_strings(state, [left, right], "/" if op == "/" else "")
    return None


def _evaluate_container_operation(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> AbstractValue | None:
    if isinstance(left, DictValue) and isinstance(right, DictValue):
        return DictValue(left.state._replace(pairs={**left.state.pairs, **right.state.pairs}))
    if isinstance(left, SequenceValue):
        left_items = left.state
        if op == "*" and not is_table(right):
            return SequenceValue(left_items._replace(is_exact=False))
        if op in ("+", "|") and isinstance(right, SequenceValue):
            values = (left_items.values + right.state.values)[:_MAX_LIST_LENGTH]
            exact = left_items.is_exact and right.state.is_exact and len(values) < _MAX_LIST_LENGTH
            return SequenceValue(
                SequenceState(values, exact, left_items.dependencies | right.state.dependencies),
                left.is_tuple,
            )
        if op == "-" and get_column_names(left):
            return SequenceValue(remove_items(state, left, right))
        if op == "&" and get_column_names(left):
            return SequenceValue(
                SequenceState(
                    left_items.values,
                    is_exact=False,
                    dependencies=left_items.dependencies | get_dependencies(state, right),
                )
            )
    return _evaluate_row_list_operation(state, op, left, right, span)


def _evaluate_row_list_operation(
    state: InterpreterState, op: str, left: AbstractValue, right: AbstractValue, span: SourceSpan
) -> AbstractValue | None:
    """Evaluate `op` on lists or sets of names, positions or samples, or return None.

    `+` and `|` concatenate the operands instead of adding them; `-` and `&` select a subset.
    """
    left_table, right_table = get_lineage(state, left), get_lineage(state, right)
    has_list = isinstance(left, SequenceValue) or isinstance(right, SequenceValue)
    if not (
        left_table.axes
        and right_table.axes
        and (has_list or (left_table.index_kind and right_table.index_kind))
    ):
        return None
    if op in ("+", "|"):
        tables = [table for table in (left_table, right_table) if table.tag != "constants"]
        concatenation = concatenate_rows(state, tables, "+", span).add_dependencies(
            left_table.dependencies | right_table.dependencies
        )
        if len(tables) < 2:  # with constant names added, it no longer indexes one axis
            schema = ColumnSchema(
                [*get_literal_column_names(left), *get_literal_column_names(right)]
            )
            concatenation = concatenation._replace(
                columns={}, index_kind="", tag="names", schema=schema
            )
        return DataValue(concatenation._replace(key=state.create_unique_key()))
    if op in ("-", "&") and (left_table.index_kind or right_table.index_kind):
        return DataValue(
            (drop_from_axis if op == "-" else index_axis)(
                state, left_table, 0, right, span
            )._replace(key=state.create_unique_key())
        )
    return None
