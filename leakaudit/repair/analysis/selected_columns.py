"""Checks whether later code depends on the identity or number of a step's output columns."""

from functools import partial

import libcst as cst

from leakaudit.repair.analysis.consumers import (
    ConsumingOperation,
    find_estimator,
    get_operation_name,
    propagates_table,
    trace_operations,
)
from leakaudit.repair.analysis.estimators import list_components
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError, walk_tree
from leakaudit.repair.analysis.row_alignment import contains_literal, is_data_frame_call
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_elements,
    get_keyword_arguments,
    get_method_name,
    get_subscript_keys,
)

_MISSING_TESTS = ("isna", "isnull", "notna", "notnull", "isnan", "isfinite")
_MISSING_HANDLERS = ("fillna", "dropna", "nan_to_num", "interpolate")
_PER_COLUMN_ATTRIBUTES = ("coef_", "feature_importances_", "importances_mean")
_INPUT_WIDTH_SETTINGS = ("input_dim", "input_shape", "in_features")


def require_selection_independent(
    code: AnalyzedProgram, step: cst.Call, constructor: cst.Call | None, *, is_filter: bool
) -> None:
    """Raise `UnsafeRepairError` if later code depends on columns that `step` may drop."""
    if not is_filter and not _has_variable_width(code, constructor):
        return
    uses = _trace_tables(code, [step])
    _require_missing_values_handled(code, step, uses)
    selections = [
        node
        for node, operand in uses
        if get_method_name(node) in ("transform", "drop")
        or (isinstance(node, cst.Subscript) and operand in get_subscript_keys(node))
    ]
    operations = (
        uses if get_method_name(step) == "fit_transform" else _trace_tables(code, selections)
    )
    if any(_is_named_lookup(code, item) for item in operations):
        raise UnsafeRepairError("later code names a column that may no longer be selected")
    has_threshold = any(isinstance(item.node, cst.Comparison) for item in uses)
    is_variable = _has_variable_width(code, constructor) or (is_filter and has_threshold)
    if is_variable and _assumes_column_count(code, step, operations):
        raise UnsafeRepairError("later code assumes a number of columns that may change")


def _trace_tables(code: AnalyzedProgram, sources: list[cst.CSTNode]) -> list[ConsumingOperation]:
    return list(trace_operations(code, sources, partial(propagates_table, code)))


def _has_variable_width(code: AnalyzedProgram, constructor: cst.Call | None) -> bool:
    """Return whether the output column count of `constructor` depends on the fitted rows."""
    components = list_components(code, constructor) if constructor else []
    for call in (item for item in components if isinstance(item, cst.Call)):
        name = get_operation_name(code, call)
        count = evaluate_literal(code.resolve_value(find_argument(call, 0, "n_components")))
        if code.has_trait(name, "variable-width") or (name == "PCA" and not isinstance(count, int)):
            return True
    return False


def _require_missing_values_handled(
    code: AnalyzedProgram, step: cst.Call, uses: list[ConsumingOperation]
) -> None:
    """Raise `UnsafeRepairError` if `step` filters on missing values and `uses` impute none.

    A column that is complete in the training rows may have missing held-out values.
    """
    table = code.resolve_value(code.find_statistic_input(step))
    if not table or not any(
        get_operation_name(code, n) in _MISSING_TESTS for n in walk_tree(table)
    ):
        return
    for node, _ in uses:
        estimator = find_estimator(code, node)
        components = list_components(code, estimator) if estimator else []
        has_imputer = any(get_operation_name(code, item).endswith("Imputer") for item in components)
        if has_imputer or get_operation_name(code, node) in _MISSING_HANDLERS:
            return
    raise UnsafeRepairError("the selected columns may have missing values in held-out rows")


def _is_named_lookup(code: AnalyzedProgram, operation: ConsumingOperation) -> bool:
    node, operand = operation
    if not isinstance(node, cst.Subscript) or operand is not node.value:
        return False
    key = get_subscript_keys(node)[-1]
    value = code.resolve_value(key) if isinstance(key, cst.Name) else key
    labels = [
        item
        for item in map(evaluate_literal, (value, *get_elements(value)))
        if isinstance(item, str)
    ]
    # A column that is dropped by name is the outcome or an identifier, and so not a candidate.
    return any(not _is_dropped_column(code, label) for label in labels)


def _is_dropped_column(code: AnalyzedProgram, label: str) -> bool:
    calls = (call for statement in code.statements for call in statement.calls)
    return any(get_method_name(call) == "drop" and contains_literal(call, label) for call in calls)


def _assumes_column_count(
    code: AnalyzedProgram, step: cst.Call, operations: list[ConsumingOperation]
) -> bool:
    dependents = code.compute_forward_slice([code.statement_by_node[step]])
    for node, _ in operations:
        if not isinstance(node, cst.Call):
            continue
        if get_method_name(node) in ("reshape", "view") and any(
            _is_constant_size(code, a.value) for a in node.args
        ):
            return True
        labels = find_argument(node, 2, "columns") if is_data_frame_call(code, node) else None
        if labels and _reads_independent_variable(code, labels, dependents):
            return True
    for statement in code.statements:
        for call in statement.calls:
            settings = (
                v for k, v in get_keyword_arguments(call).items() if k in _INPUT_WIDTH_SETTINGS
            )
            if any(_is_constant_size(code, item) for item in settings):
                return True
        attributes = (item for item in statement.nodes if isinstance(item, cst.Attribute))
        has_weights = any(item.attr.value in _PER_COLUMN_ATTRIBUTES for item in attributes)
        if has_weights and statement in dependents:
            operands = (item.value for call in statement.calls for item in call.args)
            if any(_reads_independent_variable(code, item, dependents) for item in operands):
                return True
    return False


def _is_constant_size(code: AnalyzedProgram, node: Expression) -> bool:
    """Return whether `node` is, or contains, a constant length above 1."""
    value = code.resolve_value(node)
    sizes = (evaluate_literal(code.resolve_value(item)) for item in (value, *get_elements(value)))
    return any(isinstance(size, int) and size > 1 for size in sizes)


def _reads_independent_variable(
    code: AnalyzedProgram, node: Expression, dependents: set[Statement]
) -> bool:
    """Return whether `node` supplies labels that no statement in `dependents` writes."""
    names = [
        name
        for name in code.find_read_names(node)
        if code.find_bindings(name.value, code.statement_by_node[name])
    ]
    variables = [name for name in names if not code.is_imported(name)]
    is_dependent = any(
        code.statement_by_node[name] in dependents
        and any(
            use.statement in dependents and name.value in code.get_written_names(use.statement)
            for use in code.get_variable_uses(name.value, code.statement_by_node[name])
        )
        for name in variables
    )
    return bool(variables or get_elements(node)) and not is_dependent
