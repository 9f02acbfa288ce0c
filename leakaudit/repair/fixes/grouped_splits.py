"""Replaces a split by a grouped split, if the code or the declared target identifies the group."""

import re
from typing import NamedTuple

import libcst as cst

from leakaudit.repair.analysis.consumers import ConsumingOperation, trace_operations
from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.estimators import infer_task
from leakaudit.repair.analysis.external_reads import make_external_read_error
from leakaudit.repair.analysis.library_calls import AnalyzedProgram, HoldoutSplit
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.row_alignment import (
    contains_literal,
    find_table_version,
    infer_container_type,
    trace_row_lineage,
)
from leakaudit.repair.analysis.row_selectors import IndexedTable, TrainingRowKey
from leakaudit.repair.analysis.syntax import (
    Expression,
    evaluate_literal,
    find_argument,
    get_elements,
    get_identifier,
    get_keyword_arguments,
    get_method_name,
    get_receiver,
    get_subscript_keys,
    has_starred_argument,
    is_same_expression,
)
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.pipelines import CrossValidationCall, list_validation_calls

_SUMMARY = "kept each group on one side of the split"
_NO_EQUIVALENT_REASON = "the splitter has no grouped equal with the same settings"
_FACTORIZE_SUFFIX = ".factorize()[0]"
"""Assigns all rows with a missing ID to one group, because grouped splitters reject those."""


class _GroupLabels(NamedTuple):
    """The group label of each row, as passed to the split in `statement`."""

    group_count: str
    """The source of an expression that computes the number of groups."""
    variables: list[str]
    statement: Statement

    def format_fold_count(
        self, code: AnalyzedProgram, requested: Expression | None, at_statement: Statement
    ) -> str:
        """Return the `n_splits` argument for `requested` folds, valid in `at_statement`."""
        for name in self.variables if at_statement is not self.statement else ():
            if at_statement.scope is not self.statement.scope or code.find_writers(
                name, at_statement, self.statement
            ):
                raise UnsafeRepairError(f"`{name}` changes between the splitter and the split")
        return f"n_splits=min({code.get_source(requested) if requested else 5}, {self.group_count})"


def get_group_column(context: RepairContext) -> str:
    match = re.search(r"`(.+)`", context.finding.subject)
    return match[1] if match else ""


def split_by_group(context: RepairContext) -> SourcePatch:
    code, call = context.code, context.require_step_call()
    patch = SourcePatch(code, _SUMMARY)
    if has_starred_argument(call):
        raise UnsafeRepairError("the arguments of the split are not written out")
    if holdout := next((item for item in code.holdout_splits if item.call is call), None):
        _patch_holdout_split(context, patch, holdout)
    elif validation := next(
        (item for item in list_validation_calls(code) if item.call is call), None
    ):
        _patch_cross_validation(context, patch, validation)
    elif get_method_name(call) == "split" and (table := find_argument(call, 0, "X")):
        groups = _add_groups_argument(context, patch, table, find_argument(call, 2, "groups"))
        _require_fold_count_unused(code, code.resolve_value(get_receiver(call)))
        if others := _find_other_reads(code, get_receiver(call)):
            raise make_external_read_error(others[0])
        if (
            code.get_callee_name(code.resolve_value(get_receiver(call)), "sklearn")
            == "ShuffleSplit"
        ):
            _require_row_order_unused(code, call)
        _replace_splitter(patch, get_receiver(call), groups)
    else:
        raise UnsafeRepairError(_NO_EQUIVALENT_REASON)
    return patch


def _patch_cross_validation(
    context: RepairContext, patch: SourcePatch, validation: CrossValidationCall
) -> None:
    code, call, search = context.code, validation.call, validation.search
    search_calls = [
        item for item in list_validation_calls(code) if search and item.search is search
    ]
    if search_calls and (len(search_calls) > 1 or not validation.is_fit):
        raise UnsafeRepairError("the search is run in other folds, or on other rows too")
    groups = _add_groups_argument(
        context, patch, validation.table, get_keyword_arguments(call).get("groups")
    )
    owner = search or call
    if folds := get_keyword_arguments(owner).get("cv"):
        _replace_splitter(patch, folds, groups, validation.estimator)
    else:
        splitter = _format_grouped_splitter(
            patch, None, code.statement_by_node[owner], groups, validation.estimator
        )
        patch.add_argument(owner, f"cv={splitter}")


def _add_groups_argument(
    context: RepairContext, patch: SourcePatch, table: Expression, groups: Expression | None
) -> _GroupLabels:
    """Pass `groups` for `table` to the split, encoded so that no label is missing."""
    code = context.code
    if groups is None:
        text = _format_group_labels(context, patch, table)
        patch.add_argument(context.require_step_call(), f"groups={text}{_FACTORIZE_SUFFIX}")
        return _GroupLabels(f"{text}.nunique()", [text.partition("[")[0]], context.statement)
    text, value = code.get_source(groups), code.resolve_value(groups)
    is_column = isinstance(value, cst.Subscript) and isinstance(
        evaluate_literal(get_subscript_keys(value)[0]), str
    )
    if is_column and infer_container_type(code, groups) == "frame":
        patch.wrap_node(groups, suffix=_FACTORIZE_SUFFIX)
        count = f"{text}.nunique()"
    else:
        patch.wrap_node(
            groups, f"{patch.ensure_import('numpy.asarray', context.statement)}(", ", dtype=str)"
        )
        count = f"len(set(map(str, {text})))"
    return _GroupLabels(
        count, [name.value for name in code.find_read_names(groups)], context.statement
    )


def _require_fold_count_unused(code: AnalyzedProgram, folds: Expression | None) -> None:
    """Raise `UnsafeRepairError` if other code depends on the fold count of `folds`.

    A table with few groups gets fewer folds.
    """
    if not isinstance(folds, cst.Call) or not code.get_callee_name(folds, "sklearn").endswith(
        "KFold"
    ):
        return
    requested = find_argument(folds, 0, "n_splits")
    count = evaluate_literal(code.resolve_value(requested)) if requested else 5
    for node in code.statement_by_node:
        match node:
            case cst.BinaryOperation(operator=cst.Divide(), right=operand):
                operands = [operand]
            case cst.AugAssign(operator=cst.DivideAssign(), value=operand):
                operands = [operand]
            case cst.Call(args=[first, *_]) if get_method_name(node) in (
                "zeros",
                "empty",
                "ones",
                "full",
            ):
                operands = get_elements(first.value) or [first.value]
            case _:
                continue
        for item in operands:
            if is_same_expression(item, requested) or (
                count and evaluate_literal(code.resolve_value(item)) == count
            ):
                raise UnsafeRepairError(
                    "later code assumes the number of folds, which may exceed the groups"
                )


def _require_row_order_unused(code: AnalyzedProgram, split: cst.Call) -> None:
    """Raise `UnsafeRepairError` if later code depends on `split` shuffling the rows.

    `GroupShuffleSplit` returns each partition in table order.
    """

    def keeps_row_order(operation: ConsumingOperation) -> bool:
        return get_method_name(operation.node) not in ("fit", "score", "predict", "predict_proba")

    for node, operand in trace_operations(code, [split], keeps_row_order):
        key = (
            get_subscript_keys(node)[0]
            if isinstance(node, cst.Subscript) and operand is node.value
            else None
        )
        is_sliced = isinstance(key, cst.Slice) and bool(key.lower or key.upper)
        if is_sliced or (
            isinstance(node, cst.Call) and "validation_split" in get_keyword_arguments(node)
        ):
            raise UnsafeRepairError(
                "later code relies on shuffled rows, which a grouped split does not give"
            )


def _find_other_reads(code: AnalyzedProgram, folds: Expression) -> list[VariableUse]:
    definition = code.find_node_definition(folds)
    uses = code.find_readers(get_identifier(folds), definition) if definition else []
    return [use for use in uses if use.node is not folds]


def _replace_splitter(
    patch: SourcePatch, folds: Expression, groups: _GroupLabels, estimator: Expression | None = None
) -> None:
    """Replace the splitter `folds` at its constructor, or at this use if other code reads it."""
    code = patch.code
    definition = code.find_node_definition(folds)
    constructor = definition.get_assigned_value(get_identifier(folds)) if definition else None
    node = (
        constructor
        if isinstance(constructor, cst.Call) and not _find_other_reads(code, folds)
        else folds
    )
    patch.replace_node(
        node,
        _format_grouped_splitter(
            patch, code.resolve_value(folds), code.statement_by_node[node], groups, estimator
        ),
    )


def _format_grouped_splitter(
    patch: SourcePatch,
    folds: Expression | None,
    at_statement: Statement,
    groups: _GroupLabels,
    estimator: Expression | None,
) -> str:
    """Return the grouped equivalent of `folds`, with the same shuffling and stratification."""
    code = patch.code
    name = code.get_callee_name(folds, "sklearn")
    if folds is None or isinstance(evaluate_literal(folds), int):
        # Given a number of folds, scikit-learn stratifies them for a classifier.
        if (task := infer_task(code, estimator) if estimator else None) is None:
            raise UnsafeRepairError("it is not known whether the model's folds are stratified")
        name = "StratifiedGroupKFold" if task == "classification" else "GroupKFold"
        settings = [groups.format_fold_count(code, folds, at_statement)]
    elif (
        not isinstance(folds, cst.Call)
        or has_starred_argument(folds)
        or _has_modified_arguments(code, folds, at_statement)
    ):
        raise UnsafeRepairError(_NO_EQUIVALENT_REASON)
    elif name in ("KFold", "StratifiedKFold"):
        name = name.replace("KFold", "GroupKFold")
        count = find_argument(folds, 0, "n_splits")
        others = (_format_argument(code, item) for item in folds.args if item.value is not count)
        settings = [groups.format_fold_count(code, count, at_statement), *others]
    elif name == "ShuffleSplit":
        count = find_argument(folds, 0, "n_splits")
        name = "GroupShuffleSplit"
        settings = [
            f"n_splits={code.get_source(count) if count else 10}",
            *_format_split_settings(code, folds, 0.1),
        ]
    else:
        raise UnsafeRepairError(_NO_EQUIVALENT_REASON)
    splitter_class = patch.ensure_import(f"sklearn.model_selection.{name}", at_statement)
    return f"{splitter_class}({', '.join(settings)})"


def _has_modified_arguments(code: AnalyzedProgram, call: cst.Call, at_statement: Statement) -> bool:
    return any(
        code.find_writers(name.value, code.statement_by_node[call], at_statement)
        for name in code.find_read_names(call)
    )


def _format_argument(code: AnalyzedProgram, argument: cst.Arg) -> str:
    return (f"{argument.keyword.value}=" if argument.keyword else "") + code.get_source(
        argument.value
    )


def _format_split_settings(code: AnalyzedProgram, call: cst.Call, default: float) -> list[str]:
    """Return the size and seed arguments of `call`, with `default` as the default test size.

    An integer size is declined, because a row count would be interpreted as a group count.
    """
    arguments = get_keyword_arguments(call)
    sizes = [name for name in ("test_size", "train_size") if name in arguments]
    if not all(
        isinstance(evaluate_literal(code.resolve_value(arguments[name])), float) for name in sizes
    ):
        raise UnsafeRepairError(_NO_EQUIVALENT_REASON)
    settings = [
        f"{n}={code.get_source(arguments[n])}" for n in (*sizes, "random_state") if n in arguments
    ]
    return settings if sizes else [f"test_size={default}", *settings]


def _patch_holdout_split(context: RepairContext, patch: SourcePatch, holdout: HoldoutSplit) -> None:
    code, at_statement, arguments = (
        context.code,
        holdout.statement,
        get_keyword_arguments(holdout.call),
    )
    if "stratify" in arguments or (
        "shuffle" in arguments and evaluate_literal(arguments["shuffle"]) is not True
    ):
        raise UnsafeRepairError(_NO_EQUIVALENT_REASON)
    _require_row_order_unused(code, holdout.call)
    first = next(iter(holdout.partitions))
    index_names = patch.allocate_name("train_rows"), patch.allocate_name("test_rows")
    indexed_tables = tuple(map(IndexedTable, holdout.partitions))
    partitions = []
    for table in holdout.partitions:
        for index_name in index_names:
            format_training_rows = TrainingRowKey(
                index_name, indexed_tables, is_positional=True
            ).format_training_rows
            if not isinstance(table, cst.Name) or not (text := format_training_rows(code, table)):
                raise UnsafeRepairError("the tables that are split have no names")
            partitions.append(text)
    splitter_class = patch.ensure_import("sklearn.model_selection.GroupShuffleSplit", at_statement)
    splitter, settings = (
        patch.allocate_name("splitter"),
        ", ".join(_format_split_settings(code, holdout.call, 0.25)),
    )
    groups = _format_group_labels(context, patch, first) + _FACTORIZE_SUFFIX
    split = f"{splitter}.split({code.get_source(first)}, groups={groups})"
    patch.insert_before_statement(
        at_statement,
        [
            f"{splitter} = {splitter_class}(n_splits=1, {settings})",
            f"{', '.join(index_names)} = next({split})",
        ],
    )
    patch.replace_node(holdout.call, ", ".join(partitions))


def _format_group_labels(context: RepairContext, patch: SourcePatch, table: Expression) -> str:
    """Return the source of an expression for the group label of each row of `table`."""
    code, at_statement, column = context.code, context.statement, get_group_column(context)
    for name, defining_statement in trace_row_lineage(code, table) if column else ():
        changes = (
            item
            for item in code.find_writers(name, defining_statement, at_statement)
            if item is not defining_statement
        )
        is_dropped = any(
            contains_literal(item.node, column) and not _assigns_column(item, column)
            for item in changes
        )
        is_available = (
            find_table_version(code, name, at_statement) == (name, defining_statement)
            and not is_dropped
        )
        if is_available and _has_column(code, name, defining_statement, column):
            return f"{name}[{patch.quote_string(column)}]"
    raise UnsafeRepairError("the code does not show a table that holds the group of each row")


def _assigns_column(statement: Statement, column: str) -> bool:
    target = statement.assignment[0]
    return isinstance(target, cst.Subscript) and contains_literal(target, column)


def _has_column(
    code: AnalyzedProgram, name: str, defining_statement: Statement, column: str
) -> bool:
    """Return whether the table `name` is indexed by `column` or is loaded from an entire file."""
    value = defining_statement.assignment[1]
    if isinstance(value, cst.Call) and code.get_callee_name(value, "pandas").startswith("read_"):
        return not {"index_col", "usecols", "columns", "names", "header"} & set(
            get_keyword_arguments(value)
        )
    for use in code.find_readers(name, defining_statement):
        parent = code.parents[use.node]
        selection = code.parents[parent] if isinstance(parent, cst.Attribute) else parent
        is_selection = isinstance(selection, cst.Subscript) or get_method_name(selection) == "drop"
        is_same = find_table_version(code, name, use.statement) == (name, defining_statement)
        if is_selection and is_same and contains_literal(selection, column):
            return True
    return False
