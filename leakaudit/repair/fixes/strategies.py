"""Maps each rule to its repair strategies, in order of preference."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from leakaudit.repair.analysis.program import UnsafeRepairError
from leakaudit.repair.analysis.repair_context import RepairContext
from leakaudit.repair.editing.patch import PatchFactory, SourcePatch
from leakaudit.repair.fixes.fold_resampling import resample_each_fold
from leakaudit.repair.fixes.grouped_splits import split_by_group
from leakaudit.repair.fixes.holdouts import move_after_split
from leakaudit.repair.fixes.pipelines import propose_pipeline_patches
from leakaudit.repair.fixes.refits import reuse_training_fit
from leakaudit.repair.fixes.scaling_functions import convert_to_transformer, is_scaling_function
from leakaudit.repair.fixes.training_rows import propose_training_row_patches

RepairStrategy = Callable[[RepairContext], Iterator[PatchFactory]]


def _make_single_patch_strategy(repair: Callable[[RepairContext], SourcePatch]) -> RepairStrategy:
    return lambda context: iter([partial(repair, context)])


_FITTED_STEP_STRATEGIES = (propose_pipeline_patches, move_after_split, propose_training_row_patches)
STRATEGIES_BY_RULE: dict[str, Sequence[RepairStrategy]] = {
    "global-scaling": _FITTED_STEP_STRATEGIES,
    "fit-before-split": _FITTED_STEP_STRATEGIES,
    "unsupervised-filter": _FITTED_STEP_STRATEGIES,
    "outcome-filter": _FITTED_STEP_STRATEGIES,
    "outcome-encoding": _FITTED_STEP_STRATEGIES,
    "refit-on-held-out": (_make_single_patch_strategy(reuse_training_fit),),
    "resample-before-split": (
        propose_pipeline_patches,
        move_after_split,
        _make_single_patch_strategy(resample_each_fold),
    ),
    "group-split": (_make_single_patch_strategy(split_by_group),),
}


def generate_patches(
    context: RepairContext, reasons: list[UnsafeRepairError]
) -> Iterator[SourcePatch]:
    """Yield the safe patches for `context`, and append each rejection to `reasons`."""
    strategies = STRATEGIES_BY_RULE.get(context.finding.rule, ())
    for strategy in (
        (_make_single_patch_strategy(convert_to_transformer),)
        if strategies and is_scaling_function(context)
        else strategies
    ):
        try:
            for build_patch in strategy(context):
                try:
                    yield build_patch()
                except UnsafeRepairError as reason:
                    reasons.append(reason)
        except UnsafeRepairError as reason:
            reasons.append(reason)


def select_primary_reason(reasons: Sequence[UnsafeRepairError]) -> UnsafeRepairError:
    """Return the first of `reasons` that names dependent code, or else the first one."""
    return min(
        reasons,
        key=lambda reason: (
            not str(reason).startswith(("other code reads", "later code", "held-out"))
        ),
        default=UnsafeRepairError("no split of these rows is in sight of the step"),
    )
