"""Checks whether later code depends on a step being fitted on all rows.

A step that is fitted on the training rows alone may map held-out values outside the former range,
and may select other columns. A repair is declined if later code can depend on either.
"""

# ruff: noqa: SIM905

from collections.abc import Iterator
from functools import partial

import libcst as cst

from leakaudit.catalogue.estimator_methods import SKLEARN_FIT_METHODS
from leakaudit.repair.analysis.consumers import (
    VALUE_INDEPENDENT_OPERATIONS,
    ConsumingOperation,
    find_estimator,
    get_operation_name,
    propagates_table,
    trace_operations,
)
from leakaudit.repair.analysis.estimators import has_unknown_component, list_components
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import UnsafeRepairError, walk_tree
from leakaudit.repair.analysis.selected_columns import require_selection_independent
from leakaudit.repair.analysis.syntax import (
    evaluate_literal,
    find_argument,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
    is_same_expression,
)

_PARTIAL_FUNCTIONS = frozenset(
    "log log2 log10 log1p sqrt power float_power pow arcsin arccos arctanh arccosh asin acos atanh"
    " logit boxcox boxcox1p ppf ndtri gmean hmean entropy cut bincount".split()
)
_RANGE_DEPENDENT_SETTINGS = frozenset("box-cox additive_chi2 jensenshannon".split())
_TOTAL_FUNCTIONS = frozenset(
    "abs absolute add append array asarray assign astype clip column_stack concat concatenate copy"
    " DataFrame dot drop dropna exp expand_dims fillna flatten float from_numpy hstack join list"
    " max maximum mean median merge min minimum mul multiply nan_to_num ravel rename reset_index"
    " reshape round sample Series set_index sort_values square squeeze stack std sub sum tanh"
    " tensor Tensor FloatTensor to_frame to_numpy toarray tolist train_test_split transpose var"
    " vstack where zip enumerate inverse_transform".split()
)
_LABEL_ATTRIBUTES = frozenset("columns index".split())
_NON_NEGATIVE_FUNCTIONS = frozenset("abs absolute square exp norm std var".split())
_MIN_TRAINING_ROWS = 10
"""The number of rows that a training set is assumed to have."""


def require_invariants(
    code: AnalyzedProgram, step: cst.Call, *, is_filter: bool, is_moved: bool
) -> None:
    """Raise `UnsafeRepairError` if later code may depend on `step` being fitted on all rows.

    `is_filter` is true if `step` selects columns. `is_moved` is true if the steps between `step`
    and the split are moved with it.
    """
    constructor = (
        _find_constructor(code, get_receiver(step))
        if get_method_name(step) in SKLEARN_FIT_METHODS
        else None
    )
    entry = code.find_entry(constructor)
    if entry and entry.role == "resamples":
        return
    components = list_components(code, constructor) if constructor else []
    is_bounded = bool(code.find_statistic_input(step)) and code.has_call_trait(
        step, "bounded-range"
    )
    is_bounded |= any(
        isinstance(item, cst.Call)
        and _is_bounded_scaler(code, item)
        and not evaluate_literal(get_keyword_arguments(item).get("clip"))
        for item in components
    )
    is_filter |= entry is not None and entry.step == "filter"
    keeps_range = is_filter or code.has_trait(get_operation_name(code, constructor), "keeps-range")
    if is_bounded or not keeps_range:
        _require_range_independent(code, step, is_bounded=is_bounded, is_moved=is_moved)
    require_selection_independent(code, step, constructor, is_filter=is_filter)
    _require_bounded_component_count(code, components)


def _is_bounded_scaler(code: AnalyzedProgram, call: cst.Call) -> bool:
    """Return whether `call` constructs a class, not a statistic, that has a bounded range."""
    name = get_operation_name(code, call)
    return code.has_trait(name, "bounded-range") and not code.has_trait(name, "column-statistic")


def _find_constructor(code: AnalyzedProgram, step: cst.BaseExpression) -> cst.Call | None:
    """Return the call that constructs `step`, which may be an attribute such as `self.scaler`."""
    assignments = (item.assignment for item in code.statements if isinstance(step, cst.Attribute))
    return code.find_constructor(
        next((value for key, value in assignments if is_same_expression(key, step)), step)
    )


def _propagates_range(
    code: AnalyzedProgram, is_bounded: bool, operation: ConsumingOperation
) -> bool:
    node, operand = operation
    name = get_operation_name(code, node)
    if name == "fillna" and isinstance(node, cst.Call) and operand is not get_receiver(node):
        return False  # a fill value lies within the range of its column
    if not is_bounded:
        is_square = _get_exponent(node) == 2
        if is_square or name in _NON_NEGATIVE_FUNCTIONS or isinstance(node, cst.Comparison):
            return False
    return name not in _LABEL_ATTRIBUTES and propagates_table(code, operation)


def _get_exponent(node: cst.CSTNode) -> object:
    """Return the literal exponent of the power `node`, NaN if not literal, or None if no power."""
    match node:
        case (
            cst.BinaryOperation(operator=cst.Power(), right=exponent)
            | cst.AugAssign(operator=cst.PowerAssign(), value=exponent)
        ):
            return evaluate_literal(exponent) or float("nan")
    return None


def _require_range_independent(
    code: AnalyzedProgram, step: cst.Call, *, is_bounded: bool, is_moved: bool
) -> None:
    for operation in trace_operations(code, [step], partial(_propagates_range, code, is_bounded)):
        description = _describe_partial_operation(code, operation)
        if is_bounded and not description:
            description = _describe_unverified_call(code, operation.node, is_moved=is_moved)
        if description:
            raise UnsafeRepairError(
                f"held-out values may leave the range that {description} relies on"
            )


def _describe_partial_operation(code: AnalyzedProgram, operation: ConsumingOperation) -> str:
    """Return a description of `operation` if it is a partial function, or else `""`."""
    node = operation.node
    statement, name = code.statement_by_node[node], get_operation_name(code, node)
    if isinstance(node, cst.Comparison) or "close" in name or name.startswith("assert"):
        body = code.statements[statement.index + 1 : statement.index + 2]
        is_check = isinstance(statement.node, cst.Assert) or name.startswith("assert")
        raises = any(isinstance(s.node, cst.Raise) and s.parent is statement for s in body)
        return "an assertion" if is_check or raises else ""
    if not isinstance(_get_exponent(node), int | None):
        return "a fractional power"
    operand = operation.operand
    source = code.resolve_value(operand) if isinstance(operand, cst.Name) else operand
    if not isinstance(node, cst.Call) or (
        name == "sqrt" and get_method_name(source) in ("var", "nanvar")
    ):
        return ""
    # The function may be an argument, as in `df.apply(np.log)`.
    callbacks: list[cst.CSTNode] = [
        item.value for item in node.args if isinstance(item.value, cst.Attribute)
    ]
    callbacks += [
        n for a in node.args if isinstance(a.value, cst.Lambda) for n in _iterate_calls(a)
    ]
    names = [name, *(get_operation_name(code, item) for item in callbacks)]
    return next((f"`{item}`" for item in names if item in _PARTIAL_FUNCTIONS), "")


def _iterate_calls(node: cst.CSTNode) -> Iterator[cst.Call]:
    return (item for item in walk_tree(node) if isinstance(item, cst.Call))


def _describe_unverified_call(code: AnalyzedProgram, node: cst.CSTNode, *, is_moved: bool) -> str:
    """Return a description of `node` if it is a call with an unknown domain, or else `""`."""
    if not isinstance(node, cst.Call):
        return ""
    name = get_operation_name(code, node)
    if estimator := find_estimator(code, node):
        # chi2 checks only the rows that it is fitted on, which a move makes the training rows.
        unsafe = _RANGE_DEPENDENT_SETTINGS | (set() if is_moved else {"chi2"})
        for item in list_components(code, estimator):
            label = get_operation_name(code, item) or get_identifier(item) or evaluate_literal(item)
            if label in unsafe or code.has_trait(str(label), "restricted-domain"):
                return f"`{label}`"
        return "a custom estimator" if has_unknown_component(code, estimator) else ""
    is_plot = code.get_qualified_name(node).partition(".")[0] in ("matplotlib", "seaborn")
    is_total = name in _TOTAL_FUNCTIONS | VALUE_INDEPENDENT_OPERATIONS or code.has_role_or_form(
        node, "metric"
    )
    if name == "astype":  # an integer type wraps around, or gives an index out of bounds
        is_total = "float" in code.get_source(node.args[0].value) if node.args else False
    return "" if is_plot or is_total else f"`{name or 'a call'}`"


def _require_bounded_component_count(code: AnalyzedProgram, components: list[cst.CSTNode]) -> None:
    """Raise `UnsafeRepairError` if `n_components` in `components` may exceed the training rows."""
    for call in (item for item in components if isinstance(item, cst.Call)):
        if code.has_trait(get_operation_name(code, call), "rank-limited"):
            setting = code.resolve_value(find_argument(call, 0, "n_components"))
            count = evaluate_literal(setting)
            is_too_large = isinstance(count, int) and count > _MIN_TRAINING_ROWS
            if is_too_large or (setting and count is None and get_identifier(setting) != "None"):
                raise UnsafeRepairError("`n_components` may exceed the number of training rows")
