"""Keeps a sampler and its folds valid when the rows are split before they are resampled."""

import libcst as cst

from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_keyword_arguments,
)
from leakaudit.repair.editing.patch import SourcePatch, append_argument

_DEFAULT_NEIGHBOR_COUNT = 5
_DEFAULT_FOLD_COUNT = 5
_SCORES_REQUIRING_ALL_CLASSES = ("auc", "log_loss")
"""Substrings of the names of scores that are NaN for a fold that lacks a class."""


def guard_sampler(
    patch: SourcePatch,
    sampler: Expression,
    labels: str,
    at_statement: Statement,
    *,
    is_in_folds: bool = False,
) -> str:
    """Return the source of `sampler`, with its neighbor count capped by the smallest class.

    `labels` is the source of the training labels. If `is_in_folds`, it is that of all labels, of
    which a stratified training fold has at least half.
    """
    code = patch.code
    constructor = code.find_constructor(sampler)
    if constructor is None:
        raise UnsafeRepairError("the settings of the sampler are not known")
    name, arguments = (
        code.get_qualified_name(constructor).rpartition(".")[2],
        get_keyword_arguments(constructor),
    )
    strategy = code.resolve_value(arguments.get("sampling_strategy"))
    if strategy is not None and evaluate_literal(strategy) is None:
        raise UnsafeRepairError("`sampling_strategy` may count rows that the training set lacks")
    if name in ("SMOTEENN", "SMOTETomek") or not ("SMOTE" in name or name == "ADASYN"):
        return code.get_source(sampler)
    parameter = "n_neighbors" if name == "ADASYN" else "k_neighbors"
    requested = (
        evaluate_literal(code.resolve_value(arguments.get(parameter)))
        if parameter in arguments
        else None
    )
    if parameter in arguments and not isinstance(requested, int):
        raise UnsafeRepairError(f"`{parameter}` may exceed the size of a class in the training set")
    smallest = _format_smallest_class_size(patch, labels, at_statement)
    limit = f"{smallest} // 2 - 1" if is_in_folds else f"{smallest} - 1"
    count = f"min({requested or _DEFAULT_NEIGHBOR_COUNT}, {limit})"
    if sampler is not constructor:
        return f"{code.get_source(sampler)}.set_params({parameter}={count})"
    if parameter in arguments:
        replacements: dict[cst.CSTNode, str] = {arguments[parameter]: count}
        return code.get_source(constructor, replacements)
    return append_argument(code, constructor, f"{parameter}={count}")


def guard_folds(patch: SourcePatch, call: cst.Call, labels: str) -> None:
    """Cap the fold count of `call` at the smallest class in `labels` for AUC or log loss."""
    code, arguments = patch.code, get_keyword_arguments(call)
    scoring, folds = (
        code.resolve_value(arguments.get("scoring")),
        code.resolve_value(arguments.get("cv")),
    )
    if (
        not scoring
        or not folds
        or not any(s in code.get_source(scoring) for s in _SCORES_REQUIRING_ALL_CLASSES)
    ):
        return
    name, at_statement = code.get_callee_name(folds, "sklearn"), code.statement_by_node[call]
    if isinstance(folds, cst.Call) and "Stratified" not in name:
        raise UnsafeRepairError("without resampled rows, an unstratified fold may lack a class")
    requested = find_argument(folds, 0, "n_splits") if isinstance(folds, cst.Call) else folds
    count = evaluate_literal(code.resolve_value(requested))
    is_small = isinstance(count, int) and count <= _DEFAULT_FOLD_COUNT
    if requested is None or is_small or name == "StratifiedShuffleSplit":
        return
    if any(
        code.find_writers(n.value, code.statement_by_node[folds], at_statement)
        for n in code.find_read_names(folds)
    ):
        raise UnsafeRepairError("the settings of the folds change before they are used")
    class_size = _format_smallest_class_size(patch, labels, at_statement)
    capped = f"min({code.get_source(requested)}, {class_size})"
    patch.replace_node(arguments["cv"], code.get_source(folds, {requested: capped}))


def _format_smallest_class_size(patch: SourcePatch, labels: str, at_statement: Statement) -> str:
    unique = patch.ensure_import("numpy.unique", at_statement)
    return f"{unique}({labels}, return_counts=True)[1].min()"
