"""Verify from the trace of a rerun that the leak is absent from its folds."""

from collections.abc import Sequence

from leakaudit.engine.backward_slice import find_step_dependencies
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.measure.messages import FoldRows, NotMeasuredError, RerunJob, format_location
from leakaudit.records import AnalysisRecords, Overlap
from leakaudit.runtime.data_checks import run_data_checks
from leakaudit.runtime.tracking.bitsets import has_common_rows, merge_bitsets
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter

_GROUP_OVERLAP_SIGNS = ("shared-identifier", "shared-stem", "respelled-identifier", "close-rows")


def verify_restricted_steps(
    records: AnalysisRecords,
    job: RerunJob,
    fold: FoldRows,
    held_outs: Sequence[HeldOutEvaluation],
    *,
    has_reused_fit: bool,
) -> None:
    locations = job.intervention.restricted_calls
    paths = [path for held_out in held_outs for path in find_step_dependencies(records, held_out)]
    for path in paths:
        step = path.step
        is_restricted = step.location in locations
        is_new = path.is_leaking and step.location not in job.uncorrected_steps
        if path.role != "resample" and (
            path.overlap is not Overlap.NO if is_restricted else is_new
        ):
            raise NotMeasuredError(
                f"`{step.name}` at {format_location(step.location)} still saw held-out "
                "rows in the rerun"
            )
    models = {
        records.steps[model].location
        for held_out in held_outs
        for model in held_out.evaluation.models
    }
    excluded_rows = merge_bitsets([fold.held_out, job.fold.related_rows if job.fold else {}])
    if models & locations and has_common_rows(fold.training, excluded_rows):
        raise NotMeasuredError("the model still saw held-out rows in the rerun")
    if not has_reused_fit and locations.isdisjoint({*models, *(p.step.location for p in paths)}):
        raise NotMeasuredError("in the rerun, the step was not seen to reach the score")


def verify_disjoint_groups(
    state: ShadowInterpreter,
    records: AnalysisRecords,
    job: RerunJob,
    held_outs: Sequence[HeldOutEvaluation],
) -> None:
    """Repeat the data checks, and raise `NotMeasuredError` if they still find related rows."""
    groupings = job.intervention.regrouped_splits | job.intervention.purged_splits
    signs = {
        sign
        for each in groupings
        for sign in (_GROUP_OVERLAP_SIGNS if each.key else ["duplicates"])
    }
    scores = {held_out.evaluation.location for held_out in held_outs}
    results = [
        each for each in run_data_checks(state, records, state.target) if each.score in scores
    ]
    measurements = [each for study in results for each in study.result.measurements]
    if not results or any(each.kind in signs and not each.caveat for each in measurements):
        raise NotMeasuredError(
            "related rows still lay on both sides in the rerun: name their column with --group"
        )
