"""Infers what an estimator requires of its input and of the code that wraps or scores it."""

from collections.abc import Iterator
from typing import Literal

import libcst as cst

from leakaudit.catalogue.estimator_methods import PREDICTION_METHODS
from leakaudit.heuristics.class_names import is_classifier_name, is_regressor_name
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import UnsafeRepairError, memoize_query
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    get_elements,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_positional_arguments,
)

_MULTILABEL_CLASSIFIERS = ("MultiOutputClassifier", "OneVsRestClassifier")


def list_components(code: AnalyzedProgram, estimator: Expression) -> list[cst.CSTNode]:
    """Return the nodes that construct `estimator`, or those of all estimators if unresolved."""
    constructor = code.find_constructor(estimator)
    if constructor is None or code.find_callee_body(constructor):
        return _list_all_components(code)
    return list(dict.fromkeys(_expand_components(code, constructor, set())))


def _expand_components(
    code: AnalyzedProgram, node: cst.CSTNode, visited: set[cst.CSTNode]
) -> Iterator[cst.CSTNode]:
    statement = code.statement_by_node[node]
    for item in (item for item in statement.nodes if node in (item, *code.iterate_ancestors(item))):
        yield item
        if not isinstance(item, cst.Name) or item in visited:
            continue
        visited.add(item)
        value, definition = code.resolve_value(item), code.find_node_definition(item)
        if value is not None and (get_elements(value) or _is_estimator_call(code, value)):
            yield from _expand_components(code, value, visited)
        elif definition and value is item and not code.is_imported(item):  # a parameter or item
            yield from _list_all_components(code)


@memoize_query
def _list_all_components(code: AnalyzedProgram) -> list[cst.CSTNode]:
    return [
        node
        for statement in code.statements
        if any(_is_estimator_call(code, call) for call in statement.calls)
        for node in statement.nodes
    ]


def _is_estimator_call(code: AnalyzedProgram, node: cst.CSTNode) -> bool:
    name = code.get_callee_name(node, "sklearn", "imblearn")
    is_factory = name.startswith("make_") and ".datasets." not in code.get_qualified_name(node)
    return (
        name[:1].isupper()
        or is_factory
        or code.has_role_or_form(node, "learns")
        or _is_custom_estimator(code, node)
    )


def _is_custom_estimator(code: AnalyzedProgram, node: cst.CSTNode) -> bool:
    """Return whether `node` constructs an estimator that runs user-defined code."""
    if not isinstance(node, cst.Call):
        return False
    definition = code.find_node_definition(node.func)
    is_user_class = definition is not None and isinstance(definition.node, cst.ClassDef)
    has_callback = any(
        isinstance(item, cst.Lambda) or _is_user_function(code, item)
        for name, item in get_keyword_arguments(node).items()
        if name in ("kernel", "metric")
    )
    return (
        is_user_class
        or has_callback
        or code.get_callee_name(node, "sklearn") == "FunctionTransformer"
    )


def _is_user_function(code: AnalyzedProgram, node: Expression) -> bool:
    definition = code.find_node_definition(node)
    return definition is not None and isinstance(definition.node, cst.FunctionDef)


def has_unknown_component(code: AnalyzedProgram, estimator: Expression) -> bool:
    """Return whether `estimator` may contain user-defined code or an uncatalogued class."""
    constructor = code.find_constructor(estimator)
    is_known = code.find_entry(constructor) or code.get_callee_name(
        constructor, "sklearn", "imblearn"
    )
    if code.get_qualified_name(constructor) and not is_known:
        return True
    return any(_is_custom_estimator(code, item) for item in list_components(code, estimator))


def infer_task(
    code: AnalyzedProgram, estimator: Expression
) -> Literal["classification", "regression"] | None:
    """Return the task of `estimator`, or None if its class names do not determine one."""
    calls = (item for item in list_components(code, estimator) if isinstance(item, cst.Call))
    names = [code.get_qualified_name(call).rpartition(".")[2] for call in calls]
    is_classifier = any(map(is_classifier_name, names))
    if is_classifier == any(map(is_regressor_name, names)) or set(names) & set(
        _MULTILABEL_CLASSIFIERS
    ):
        return None
    return "classification" if is_classifier else "regression"


def require_pipeline_compatible_scorer(code: AnalyzedProgram, call: cst.Call) -> None:
    """Raise `UnsafeRepairError` unless the `scoring` of `call` only calls prediction methods."""
    scoring = get_keyword_arguments(call).get("scoring")
    if len(get_positional_arguments(call)) > 3 or (
        scoring and not _is_prediction_only_scorer(code, scoring)
    ):
        raise UnsafeRepairError(
            "the scorer may read the model or its input, which a Pipeline would change"
        )


def _is_prediction_only_scorer(code: AnalyzedProgram, scoring: Expression) -> bool:
    definition, value = code.find_node_definition(scoring), code.resolve_value(scoring)
    match value:
        case cst.Dict(elements=items):
            return all(_is_prediction_only_scorer(code, item.value) for item in items)
        case cst.List() | cst.Tuple() | cst.Set():
            return all(_is_prediction_only_scorer(code, item.value) for item in value.elements)
        case cst.Call():
            return code.get_callee_name(value, "sklearn") in ("make_scorer", "get_scorer")
    match definition.node if definition else None:
        case cst.For(target=cst.Name(), iter=candidates):
            return _is_prediction_only_scorer(code, candidates)
        case cst.FunctionDef(name=name, params=cst.Parameters(params=[model, table, *_])):
            assert definition
            body = code.statements[definition.index + 1]
            uses = (
                use
                for item in (model, table)
                for use in code.get_variable_uses(item.name.value, body)
            )
            calls = (code.parents[code.parents[use.node]] for use in uses if not use.is_binding)
            is_scorer = name.value == get_identifier(scoring)
            return is_scorer and all(
                get_method_name(item) in (*PREDICTION_METHODS, "score") for item in calls
            )
    return isinstance(evaluate_literal(value), str) or get_identifier(value) == "None"
