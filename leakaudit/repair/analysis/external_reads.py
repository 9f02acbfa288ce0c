"""Finds other reads of a value that a repair would change, and checks that they are harmless."""

from collections.abc import Collection, Sequence

import libcst as cst

from leakaudit.repair.analysis.dataflow import VariableUse
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.repair_context import (
    RepairContext,
    find_path_statements,
    iterate_output_reads,
)
from leakaudit.repair.analysis.row_alignment import may_be_aliased, reads_only_unmodified_columns
from leakaudit.repair.analysis.syntax import get_identifier, get_method_name, get_receiver

_METADATA_ATTRIBUTES = ("shape", "dtypes", "info", "index", "isna", "isnull")
_TRANSFORM_ATTRIBUTES = ("transform", "inverse_transform", "texts_to_sequences", "word_index")


def find_external_reads(
    code: AnalyzedProgram, statements: Sequence[Statement], sinks: Collection[cst.CSTNode]
) -> list[VariableUse]:
    """Return the reads of the values that `statements` write, other than the reads in `sinks`."""
    expected_reads = {name for node in sinks for name in code.find_read_names(node)}
    uses = dict.fromkeys(use for item in statements for use in iterate_output_reads(code, item))
    return [
        use for use in uses if use.statement not in statements and use.node not in expected_reads
    ]


def make_external_read_error(use: VariableUse) -> UnsafeRepairError:
    return UnsafeRepairError(f"other code reads `{use.node.value}` too")


def get_accessed_attribute(code: AnalyzedProgram, use: VariableUse) -> str:
    parent = code.parents[use.node]
    return parent.attr.value if isinstance(parent, cst.Attribute) else ""


def is_preview_read(code: AnalyzedProgram, use: VariableUse) -> bool:
    """Return whether `use` only displays the shape, the columns or the first rows of a table."""
    if not isinstance(use.statement.node, cst.Expr):
        return False
    expression = use.statement.node.value
    is_printed = isinstance(expression, cst.Call) and get_identifier(expression.func) in (
        "print",
        "display",
    )
    if not is_printed and not code.document.is_notebook:
        return False
    if get_accessed_attribute(code, use) in (*_METADATA_ATTRIBUTES, "columns", "head", "tail"):
        return is_printed or use.node in code.find_read_names(expression)[:1]
    return code.document.is_notebook and (
        expression is use.node or _get_consuming_function_name(code, use) == "print"
    )


def _get_consuming_function_name(code: AnalyzedProgram, use: VariableUse) -> str:
    parent = code.parents[use.node]
    call = code.parents[parent] if isinstance(parent, cst.Arg) else None
    return get_identifier(call.func) or get_method_name(call) if isinstance(call, cst.Call) else ""


def find_fitted_names(statement: Statement) -> set[str]:
    return {
        get_identifier(get_receiver(call))
        for call in statement.calls
        if get_method_name(call).startswith("fit")
    }


def require_no_external_reads(context: RepairContext, sinks: Sequence[cst.CSTNode]) -> None:
    """Raise `UnsafeRepairError` if the step in `context` affects code off its path to `sinks`."""
    code = context.code
    path_statements = [context.statement, *find_path_statements(code, [context.statement], sinks)]
    estimator_names = {name for item in path_statements for name in find_fitted_names(item)}
    for item in path_statements:
        for name in code.get_mutated_names(item) - estimator_names:
            if may_be_aliased(code, name, item):
                raise UnsafeRepairError(
                    f"`{name}` is changed in place, and may go by another name too"
                )
    bound_names = {name for item in path_statements for name in code.get_bound_names(item)}
    for use in find_external_reads(code, path_statements, sinks):
        name, attribute = use.node.value, get_accessed_attribute(code, use)
        keeps_columns = context.finding.rule == "global-scaling" or name not in bound_names
        is_harmless = (
            is_preview_read(code, use)
            or attribute in (*_METADATA_ATTRIBUTES, *_TRANSFORM_ATTRIBUTES)
            or (attribute == "columns" and keeps_columns)
            or _get_consuming_function_name(code, use) in ("len", "train_test_split")
            or (_get_consuming_function_name(code, use) == "dump" and name in estimator_names)
            or code.find_splitter_call(use.statement) is not None
            or reads_only_unmodified_columns(code, use.node, path_statements)
        )
        if not is_harmless:
            raise make_external_read_error(use)
