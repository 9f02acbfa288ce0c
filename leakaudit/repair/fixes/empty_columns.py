"""Keeps an imputation complete when a column has no observed value in the training rows."""

from collections.abc import Mapping

import libcst as cst

from leakaudit.repair.analysis.consumers import trace_operations
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.row_alignment import infer_container_type, is_column_labels
from leakaudit.repair.analysis.syntax import (
    evaluate_literal,
    get_elements,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
    get_subscript_keys,
    has_starred_argument,
)
from leakaudit.repair.editing.patch import append_argument

_DIMENSION_PRESERVING_METHODS = (
    "copy",
    "astype",
    "replace",
    "sample",
    "reset_index",
    "set_index",
    "dropna",
)


def guard_fill_values(
    code: AnalyzedProgram, statistic: cst.Call, replacements: Mapping[cst.CSTNode, str]
) -> str:
    """Return the source of `statistic` with `replacements` applied, and 0 for an empty column."""
    text, name = code.get_source(statistic, replacements), get_method_name(statistic)
    if code.get_qualified_name(statistic) or name not in ("mean", "median", "min", "max"):
        return text
    uses = list(trace_operations(code, [statistic], lambda _: False))
    if not uses or any(get_method_name(item.node) != "fillna" for item in uses):
        return text
    table = get_receiver(statistic)
    if _is_data_frame(code, table) or "numeric_only" in get_keyword_arguments(statistic):
        return f"{text}.fillna(0)"
    at_statement = code.statement_by_node[statistic]
    aliases = [
        e.name
        for e in code.imports
        if e.path == "numpy" and e.statement.dominates_statement(at_statement)
    ]
    if aliases and _is_column(code, table):
        return f"{aliases[0]}.nan_to_num({text})"
    # This form is valid for a Series and for a DataFrame.
    quote = code.quote_character
    return f"{code.get_source(table, replacements)}.agg([{quote}{name}{quote}]).fillna(0).iloc[0]"


def _is_column(code: AnalyzedProgram, table: cst.BaseExpression) -> bool:
    """Return whether `table` is known to be one column, so that its mean is a scalar."""
    if isinstance(table, cst.Attribute):
        return infer_container_type(code, table.value) == "frame" and table.attr.value != "T"
    key = get_subscript_keys(table)[-1] if isinstance(table, cst.Subscript) else None
    definition = code.find_node_definition(key)
    if key and definition and isinstance(definition.node, cst.For):
        return is_column_labels(code, key) and not any(
            map(get_elements, get_elements(definition.node.iter))
        )
    return isinstance(evaluate_literal(key), str)


def _is_data_frame(code: AnalyzedProgram, table: cst.BaseExpression) -> bool:
    """Return whether `table` is known to have two dimensions, so that its mean is a Series."""
    value = code.resolve_value(table)
    if isinstance(value, cst.Subscript):
        key = get_subscript_keys(value)[-1]
        columns = code.resolve_value(key) if isinstance(key, cst.Name) else key
        if len(get_subscript_keys(value)) == 2 and isinstance(key, cst.Slice):
            return True
        is_list = isinstance(
            columns, cst.List | cst.ListComp | cst.Attribute | cst.Call | cst.BinaryOperation
        )
        return is_list and is_column_labels(code, key)
    if not isinstance(value, cst.Call):
        return False
    if name := code.get_callee_name(value, "pandas"):
        return name in ("DataFrame", "get_dummies", "merge", "read_csv", "read_table", "read_excel")
    if get_method_name(value) in _DIMENSION_PRESERVING_METHODS:
        return _is_data_frame(code, get_receiver(value))
    drops_columns = (
        "columns" in get_keyword_arguments(value)
        or evaluate_literal(get_keyword_arguments(value).get("axis")) == 1
    )
    return get_method_name(value) == "select_dtypes" or (
        get_method_name(value) == "drop" and drops_columns
    )


def guard_imputer(code: AnalyzedProgram, fit: cst.Call) -> dict[cst.CSTNode, str]:
    """Return a replacement constructor for the imputer in `fit` that retains empty columns."""
    constructor = code.find_constructor(get_receiver(fit))
    if constructor is None or not code.has_trait(
        code.get_callee_name(constructor, "sklearn"), "drops-empty-columns"
    ):
        return {}
    if "keep_empty_features" in get_keyword_arguments(constructor) or has_starred_argument(
        constructor
    ):
        return {}
    return {constructor: append_argument(code, constructor, "keep_empty_features=True")}
