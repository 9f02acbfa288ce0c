"""Moves resampling from before a user-written fold loop to each fold's training partition."""

import libcst as cst

from leakaudit.catalogue.estimator_methods import RESAMPLE_METHODS
from leakaudit.repair.analysis.external_reads import find_external_reads, make_external_read_error
from leakaudit.repair.analysis.library_calls import AnalyzedProgram
from leakaudit.repair.analysis.program import Statement, UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.analysis.syntax import (
    get_elements,
    get_identifier,
    get_method_name,
    get_positional_arguments,
    get_receiver,
    get_subscript_keys,
    split_indexer,
)
from leakaudit.repair.editing.patch import SourcePatch
from leakaudit.repair.fixes.samplers import guard_sampler

_UNSUPPORTED_FOLDS_REASON = "the folds do not take their parts in the usual way"


def resample_each_fold(context: RepairContext) -> SourcePatch:
    code, step_statement, call = context.code, context.statement, context.require_step_call()
    target, value = step_statement.assignment
    results, raw_inputs = (
        [get_identifier(item) for item in get_elements(target)],
        get_positional_arguments(call),
    )
    if (
        get_method_name(call) not in RESAMPLE_METHODS
        or value is not call
        or len(results) != 2
        or len(raw_inputs) != 2
    ):
        raise UnsafeRepairError("the rows are not copied by a sampler")
    uses = find_external_reads(code, [step_statement], [])
    loop = next((use.statement for use in uses if code.find_splitter_call(use.statement)), None)
    if (
        loop is None
        or not all(map(get_identifier, raw_inputs))
        or not step_statement.dominates_statement(loop)
    ):
        raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)
    splitter, (training, held_out) = code.find_splitter_call(loop), _get_fold_index_names(loop)
    assert splitter
    patch = SourcePatch(code, "moved resampling into the loop over folds")
    partitions: dict[str, tuple[str, Statement]] = {}
    for use in uses:
        subscript = _find_enclosing_subscript(code, use.node)
        key = get_identifier(get_subscript_keys(subscript)[0]) if subscript else ""
        is_partition = (
            key in (training, held_out) and code.find_definition(key, use.statement) is loop
        )
        is_split = use.node in get_positional_arguments(splitter)[:2] and len(splitter.args) <= 2
        if (
            not (is_partition or is_split)
            or code.find_node_definition(use.node) is not step_statement
        ):
            raise make_external_read_error(use)
        patch.replace_node(use.node, get_identifier(raw_inputs[results.index(use.node.value)]))
        if subscript and key == training:
            if use.node.value in partitions or use.statement.parent is not loop:
                raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)
            partitions[use.node.value] = _get_assigned_name(use.statement, subscript), use.statement
    if len(partitions) != 2:
        raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)
    last = max((statement for _, statement in partitions.values()), key=lambda item: item.index)
    _require_unmodified_inputs(context, last, list(partitions.values()), training)
    pair = ", ".join(partitions[name][0] for name in results)
    sampler = guard_sampler(patch, get_receiver(call), partitions[results[1]][0], last)
    line = f"{pair} = {sampler}.{get_method_name(call)}({pair})"
    patch.insert_after_statement(last, patch.extract_statement(step_statement, [line]))
    return patch


def _get_fold_index_names(loop: Statement) -> tuple[str, str]:
    """Return the training and test index names that the `for` statement `loop` binds.

    It accepts `for train, test in` and `for n, (train, test) in enumerate`.
    """
    names = get_elements(loop.node.target) if isinstance(loop.node, cst.For) else []
    names = get_elements(names[-1]) or names if names else []
    if len(names) != 2 or not all(map(get_identifier, names)):
        raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)
    return get_identifier(names[0]), get_identifier(names[1])


def _find_enclosing_subscript(code: AnalyzedProgram, table: cst.Name) -> cst.Subscript | None:
    parents = (item for item in code.iterate_ancestors(table) if isinstance(item, cst.Subscript))
    return next((item for item in parents if split_indexer(item)[0] is table), None)


def _get_assigned_name(statement: Statement, subscript: cst.Subscript) -> str:
    if name := next((name for name, value in statement.assigned_values if value is subscript), ""):
        return name
    raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)


def _require_unmodified_inputs(
    context: RepairContext, last: Statement, partitions: list[tuple[str, Statement]], training: str
) -> None:
    code, step_statement = context.code, context.statement
    for node in code.find_read_names(context.require_step_call()):
        if set(code.find_writers(node.value, step_statement, last)) - {step_statement}:
            raise UnsafeRepairError(f"`{node.value}` changes between the step and the folds")
    for name, statement in partitions:
        if any(use.statement.index <= last.index for use in code.find_readers(name, statement)):
            raise UnsafeRepairError(_UNSUPPORTED_FOLDS_REASON)
    assert last.parent
    selections = {statement for _, statement in partitions}
    for use in code.find_readers(training, last.parent):
        # Other rows selected by this index would not match the resampled partitions.
        if use.statement not in selections:
            raise make_external_read_error(use)
