"""Replaces a scaling function, such as `scale`, by the equivalent transformer class."""

from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.syntax import Expression, get_identifier, get_positional_arguments
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.pipelines import list_validation_calls

_TRANSFORMERS = {
    "scale": "StandardScaler",
    "minmax_scale": "MinMaxScaler",
    "maxabs_scale": "MaxAbsScaler",
    "robust_scale": "RobustScaler",
}


def is_scaling_function(context: RepairContext) -> bool:
    return context.code.get_callee_name(context.step_node, "sklearn") in _TRANSFORMERS


def convert_to_transformer(context: RepairContext) -> SourcePatch:
    """Return a patch that replaces the scaling function in `context` by a transformer.

    The patch resolves no leak, but a later patch can move the transformer.
    """
    code, call = context.code, context.require_step_call()
    target, value = context.statement.assignment
    # The function also accepts a single column, which the transformer rejects.
    is_matrix = value is call and any(
        use.node in _list_feature_matrices(code)
        for use in code.find_readers(get_identifier(target), context.statement)
    )
    if len(call.args) != 1 or not get_positional_arguments(call) or not is_matrix:
        raise UnsafeRepairError("the function has settings, or may be given a single column")
    patch = SourcePatch(code, "")
    path = f"sklearn.preprocessing.{_TRANSFORMERS[code.get_callee_name(call, 'sklearn')]}"
    patch.replace_node(call.func, f"{patch.ensure_import(path, context.statement)}().fit_transform")
    return patch


def _list_feature_matrices(code: AnalyzedProgram) -> list[Expression]:
    split_tables = [next(iter(item.partitions)) for item in code.holdout_splits]
    return split_tables + [item.table for item in list_validation_calls(code)]
