"""Infers which columns are numeric, so that selection by dtype can be resolved."""

from collections.abc import Sequence

from leakaudit.domain.interpreter_state import InterpreterState
from leakaudit.domain.lineage import DtypeFilter, Lineage
from leakaudit.domain.table_conversion import get_lineage
from leakaudit.domain.values import (
    AbstractValue,
    ConstantValue,
    LibraryReference,
    get_elements,
    get_string,
)

_NUMERIC_OPERATORS = frozenset(["-", "*", "/", "//", "**"])
"""Operators that imply numeric operands. `+` is excluded because it also concatenates strings."""
_SAME_TYPE_OPERATORS = frozenset(["+", "<", "<=", ">", ">="])
_NUMERIC_FUNCTIONS = frozenset(
    ["mean", "median", "std", "quantile", "log", "log1p", "log2", "cut", "qcut"]
)
NUMERIC_EVIDENCE_FUNCTIONS = _NUMERIC_FUNCTIONS | {"astype"}


def _mark_numeric(state: InterpreterState, value: Lineage) -> None:
    state.numeric_keys.add(value.key)
    if name := state.column_names.get(value.key):
        state.recorder.numeric_columns.add(name)


def infer_numeric_operands(
    state: InterpreterState, op: str, operands: tuple[Lineage, Lineage], result: Lineage
) -> None:
    """Mark `operands` and `result` as numeric if `op` implies it. No operand may be a
    known string.
    """
    has_number = any(
        item.key in state.numeric_keys or item.is_data_independent for item in operands
    )
    if op in _NUMERIC_OPERATORS or (op in _SAME_TYPE_OPERATORS and has_number):
        for value in (*operands, result) if op in _NUMERIC_OPERATORS or op == "+" else operands:
            _mark_numeric(state, value)


def infer_numeric_call(
    state: InterpreterState, name: str, arguments: Sequence[AbstractValue], result: Lineage
) -> None:
    if not arguments:
        return
    if name in _NUMERIC_FUNCTIONS:
        _mark_numeric(state, get_lineage(state, arguments[0]))
    is_cast = name == "astype" and any(
        word in _format_type_names(arguments[-1]) for word in ("int", "float")
    )
    if is_cast or name not in ("astype", "cut", "qcut"):
        _mark_numeric(state, result)


def record_column_dtype(state: InterpreterState, name: str, value: Lineage) -> None:
    if value.key in state.numeric_keys:
        state.recorder.numeric_columns.add(name)
    else:
        state.recorder.numeric_columns.discard(name)


def _format_type_names(types: AbstractValue | None) -> str:
    names = (
        item.path if isinstance(item, LibraryReference) else get_string(item)
        for item in get_elements(types)
    )
    return " ".join(filter(None, names)).lower()


def get_dtype_filter(
    include: AbstractValue | None, exclude: AbstractValue | None
) -> DtypeFilter | None:
    """Return whether `select_dtypes` selects all numeric or all other columns; None if neither."""
    if include is not None and exclude is not None:
        return None
    type_names = _format_type_names(include or exclude)
    is_numbers = "number" in type_names or ("int" in type_names and "float" in type_names)
    is_others = "object" in type_names or ConstantValue("O") in get_elements(include or exclude)
    if is_numbers == is_others:
        return None
    return "numbers" if is_numbers == (exclude is None) else "others"
