"""Prefixes the parameter names of a hyperparameter search whose estimator becomes a Pipeline."""

from collections.abc import Sequence

import libcst as cst

from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_elements,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_subscript_keys,
    has_starred_argument,
)
from leakaudit.repair.editing.patch import SourcePatch

MODEL_STEP_NAME = "model"
"""The name of the estimator in the Pipeline."""

_SUMMARY_KEY_PREFIXES = ("mean_", "std_", "rank_", "split")


def rename_grid_parameters(patch: SourcePatch, search: cst.Call) -> None:
    code = patch.code
    grid_argument = find_argument(search, 1, "param_grid", "param_distributions")
    if (
        grid_argument is None
        or has_starred_argument(search)
        or _may_be_callable(code, get_keyword_arguments(search).get("refit"))
    ):
        raise UnsafeRepairError("the settings of the search are not written out")
    grid, definition = code.resolve_value(grid_argument), code.find_node_definition(grid_argument)
    is_unshared = definition is None or (
        definition.assignment[1] is grid
        and len(code.find_readers(get_identifier(grid_argument), definition)) == 1
    )
    if is_unshared:
        for item in get_elements(grid) or [grid or grid_argument]:
            _rename_keys(patch, item)
    elif isinstance(grid, cst.Dict):
        key = f"{patch.quote_string(f'{MODEL_STEP_NAME}__')} + key"
        patch.replace_node(
            grid_argument,
            f"{{{key}: values for key, values in {code.get_source(grid_argument)}.items()}}",
        )
    else:
        raise UnsafeRepairError("other code reads the grid too")


def _may_be_callable(code: AnalyzedProgram, refit: Expression | None) -> bool:
    return refit is not None and evaluate_literal(code.resolve_value(refit)) is None


def _rename_keys(patch: SourcePatch, grid: Expression | None) -> None:
    match grid:
        case cst.Dict(elements=items) if all(isinstance(i, cst.DictElement) for i in items):
            for item in items:
                assert isinstance(item, cst.DictElement)
                _prefix_parameter_name(patch, item.key)
        case cst.Call(func=cst.Name(value="dict")) if len(get_keyword_arguments(grid)) == len(
            grid.args
        ):
            for argument_node in grid.args:
                assert argument_node.keyword
                patch.wrap_node(argument_node.keyword, prefix=f"{MODEL_STEP_NAME}__")
        case _:
            raise UnsafeRepairError("the keys of the grid are not written out")


def _prefix_parameter_name(patch: SourcePatch, key: cst.CSTNode, key_prefix: str = "") -> None:
    if not isinstance(key, cst.SimpleString):
        raise UnsafeRepairError("the name of a parameter is not written out")
    opening = key.prefix + key.quote + key_prefix
    patch.replace_node(key, f"{opening}{MODEL_STEP_NAME}__{key.value[len(opening) :]}")


def rename_result_lookups(
    patch: SourcePatch, uses: Sequence[VariableUse], *, keeps_attributes: bool
) -> None:
    """Add edits to `patch` that preserve the meaning of each of the `uses` of a fitted search."""
    for use in uses:
        parent = patch.code.parents[use.node]
        name = parent.attr.value if isinstance(parent, cst.Attribute) else ""
        if name in ("best_score_", "best_index_", "n_splits_", "refit_time_", "scorer_"):
            continue
        if name in ("best_params_", "cv_results_"):
            _rename_lookups(patch, parent, is_table=name == "cv_results_")
        elif (
            name == "best_estimator_"
            and keeps_attributes
            and _is_fitted_attribute_read(patch.code, parent)
        ):
            patch.wrap_node(parent, suffix="[-1]")
        elif not _is_only_printed(patch.code, parent if name == "best_estimator_" else use.node):
            raise UnsafeRepairError(
                f"`{use.node.value}` is used later in a way that a Pipeline would change"
            )


def _is_fitted_attribute_read(code: AnalyzedProgram, model: cst.CSTNode) -> bool:
    parent = code.parents[model]
    return isinstance(parent, cst.Attribute) and parent.attr.value.endswith("_")


def _rename_lookups(patch: SourcePatch, results: cst.CSTNode, *, is_table: bool) -> None:
    code = patch.code
    parent, statement = code.parents[results], code.statement_by_node[results]
    name = next((name for name, value in statement.assigned_values if value is results), "")
    if isinstance(parent, cst.Subscript) and parent.value is results:
        key = get_subscript_keys(parent)[0]
        text = str(evaluate_literal(key))
        if not is_table:
            _prefix_parameter_name(patch, key)
        elif text.startswith("param_"):
            _prefix_parameter_name(patch, key, "param_")
        elif not text.startswith(_SUMMARY_KEY_PREFIXES) and not _is_only_printed(code, parent):
            raise UnsafeRepairError(
                "the results of the search are read by the names of its parameters"
            )
    elif name:
        for use in code.find_readers(name, statement):
            if code.find_node_definition(use.node) is not statement:
                raise UnsafeRepairError("the results of the search share a variable with others")
            _rename_lookups(patch, use.node, is_table=is_table)
    elif not _is_only_printed(code, results):
        raise UnsafeRepairError("the results of the search are read by the names of its parameters")


def _is_only_printed(code: AnalyzedProgram, node: cst.CSTNode) -> bool:
    """Return whether the value of `node` is only displayed, without being indexed or unpacked."""
    formatting = (cst.BaseFormattedStringContent, cst.FormattedString, cst.ConcatenatedString)
    for parent in code.iterate_ancestors(node):
        if isinstance(parent, cst.Call):
            if (
                get_identifier(parent.func) not in ("print", "str", "display")
                and get_method_name(parent) != "format"
            ):
                return False
        elif isinstance(parent, cst.Arg):
            if parent.star:
                return False
        elif not isinstance(parent, (*formatting, cst.Tuple, cst.Element, cst.BinaryOperation)):
            return isinstance(parent, cst.Expr)
    return False
