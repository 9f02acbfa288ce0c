"""Derive the intervention that removes a finding's leak from a score."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from leakaudit.domain import get_field_names
from leakaudit.engine.backward_slice import StepDependency, find_step_dependencies
from leakaudit.engine.findings import Finding
from leakaudit.engine.held_out_evaluations import HeldOutEvaluation
from leakaudit.measure.messages import (
    Intervention,
    NotMeasuredError,
    SplitGrouping,
    format_location,
)
from leakaudit.measure.score_series import ScoreSeries
from leakaudit.records import AnalysisRecords, GroupKey, Location, Overlap, Rows, Step
from leakaudit.redaction.path_names import PathFormatter
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.table_types import take_strided_sample

STEP_LEAK_KINDS = ("preprocessing", "outcome")
_PREDICTOR_RULES = ("outcome-in-predictors", "unavailable-predictor")
_ROW_RULES = ("train-test-overlap", "resample-before-split", "group-split", "duplicate-rows")
_MAX_SAMPLED_EVALUATIONS = 12
"""The number of folds that are inspected to find the steps that a score depends on."""


class LeakCorrection(NamedTuple):
    intervention: Intervention
    method: str


def get_unsupported_reason(finding: Finding) -> str | None:
    if finding.kind in STEP_LEAK_KINDS or finding.rule in (*_PREDICTOR_RULES, *_ROW_RULES):
        return None
    if finding.kind == "reuse":
        return "an honest score needs rows that took no part in the choice"
    return "its repair changes the design of the analysis, which only the analyst can do"


def _extract_quoted_names(subject: str) -> list[str]:
    return re.findall(r"`([^`]+)`", subject)


class InterventionPlanner:
    def __init__(
        self, state: ShadowInterpreter, records: AnalysisRecords, script: str | None
    ) -> None:
        self._state, self._records, self._path_names = (
            state,
            records,
            PathFormatter([script] if script else []),
        )
        self._get_leaking_paths = cache(self._find_leaking_paths)

    def normalize_location(self, location: Location) -> Location:
        """Return `location` with its path in the format that the report uses."""
        return location._replace(path=self._path_names.format_path(location.path))

    def plan_correction(self, finding: Finding, series: ScoreSeries) -> LeakCorrection | None:
        """Return the correction of `finding` for `series`, or None if it does not affect that
        score.
        """
        held_outs = _sample_evaluations(series.held_out_evaluations)
        if finding.kind in STEP_LEAK_KINDS:
            return self._plan_step_correction(finding, series)
        if finding.rule == "resample-before-split":
            return self._plan_resampling_correction(finding, held_outs)
        if finding.rule == "train-test-overlap":
            return self._plan_overlap_correction(finding, series.held_out_evaluations)
        if finding.rule in _PREDICTOR_RULES:
            return self._plan_predictor_removal(finding, held_outs)
        return self._plan_group_correction(finding, held_outs[0])

    def find_leaking_locations(self, series: ScoreSeries) -> frozenset[Location]:
        """Return the location of every step that receives held-out rows of `series`."""
        held_outs = _sample_evaluations(series.held_out_evaluations)
        return frozenset(
            p.step.location for held_out in held_outs for p in self._get_leaking_paths(held_out)
        )

    def get_outcome_columns(self, series: ScoreSeries) -> frozenset[str]:
        recorder = self._state.recorder
        models = series.held_out_evaluations[0].evaluation.models
        fields = frozenset().union(
            *(recorder.pending_operations[model].target or () for model in models)
        )
        return get_field_names(recorder.expand_fields(fields))

    def _find_leaking_paths(
        self, held_out: HeldOutEvaluation, corrected: frozenset[Location] = frozenset()
    ) -> list[StepDependency]:
        """Return the paths that leak rows of `held_out` after the steps at `corrected`
        are fixed.
        """
        steps = {
            number: replace(step, rows=Rows()) if step.location in corrected else step
            for number, step in self._records.steps.items()
        }
        return [
            p
            for p in find_step_dependencies(replace(self._records, steps=steps), held_out)
            if p.is_leaking
        ]

    def _is_finding_location(self, finding: Finding, location: Location | None) -> bool:
        return location is not None and self.normalize_location(location) == finding.location

    def _has_matching_line(self, finding: Finding, locations: Sequence[Location]) -> bool:
        """Return whether `finding` refers to the line of one of `locations`.

        Columns are ignored, because the calls of a wrapped model may have none.
        """
        lines = {each.location[:3] for each in finding.labelled_locations}
        return any(self.normalize_location(location)[:3] in lines for location in locations)

    def _select_finding_paths(
        self, finding: Finding, paths: Sequence[StepDependency]
    ) -> list[StepDependency]:
        """Return the `paths` of the step of `finding` and of the steps with the same root cause."""
        exact = [p for p in paths if self._is_finding_location(finding, p.step.location)]
        applied = [each.location for each in finding.related if "applied" in each.label]
        lines = {location[:3] for location in (finding.location, *applied)}
        exact = exact or [
            p
            for p in paths
            if p.step.uses_outcome == (finding.kind == "outcome")
            if any(
                location and self.normalize_location(location)[:3] in lines
                for location in (p.step.location, p.use_location)
            )
        ]
        causes = {cause for p in exact for cause in _get_root_cause_keys(p)}
        return [p for p in paths if p in exact or not causes.isdisjoint(_get_root_cause_keys(p))]

    def _plan_step_correction(self, finding: Finding, series: ScoreSeries) -> LeakCorrection | None:
        held_outs = _sample_evaluations(series.held_out_evaluations)
        paths = [
            p
            for held_out in held_outs
            for p in self._get_leaking_paths(held_out)
            if p.role != "resample"
        ]
        if not (matched := self._select_finding_paths(finding, paths)):
            return None
        locations, initial_locations = (
            frozenset(p.step.location for p in matched),
            {p.step.location for p in paths},
        )
        # The report names one step per root cause. Correcting it can expose further upstream steps.
        while new := [
            p
            for held_out in held_outs
            for p in self._get_leaking_paths(held_out, locations)
            if p.step.location not in initial_locations | locations and p.role != "resample"
        ]:
            matched, locations = matched + new, locations.union(p.step.location for p in new)
        for path in matched:
            self._check_step_applicability(path)
        locations = locations.union(self._iter_outcome_statistics(matched))
        name = f"`{finding.subject}`"
        if finding.rule == "refit-on-held-out":
            method = f"the held-out rows got what {name} learned from the training rows"
        else:
            method = f"{name} learned from the training rows alone"
        return LeakCorrection(
            Intervention(locations, _find_single_fold_steps(matched, series)), method
        )

    def _check_step_applicability(self, path: StepDependency) -> None:
        """Raise `NotMeasuredError` if applying the step of `path` requires each row's outcome.

        Fitting such a step on training rows does not remove the leak.
        """
        step, use = path.step, path.use
        assert use is not None
        pending = self._state.recorder.pending_operations[use.step]
        receives_outcome = pending.role not in (None, "unseen") and pending.target is None
        is_filter = use.effect == "filter"
        is_by_class = use.effect in ("impute", "scale") or receives_outcome
        if step.uses_outcome and is_by_class and not is_filter:
            raise NotMeasuredError(
                f"`{step.name}` at {format_location(step.location)} needs the outcome of "
                "each row that it is "
                "applied to, so it cannot be applied to held-out rows"
            )

    def _iter_outcome_statistics(self, matched: Sequence[StepDependency]) -> Iterator[Location]:
        """Yield the locations of outcome-only statistics applied with `matched`, as in a
        correlation.
        """
        pending_operations, held_out = (
            self._state.recorder.pending_operations,
            matched[0].held_out_evaluation,
        )
        applied = {p.use_location for p in matched if p.step.uses_outcome}
        for model in held_out.evaluation.models if applied else ():
            outcomes = self._records.steps[model].outcome_rows
            for dependency in pending_operations[model].dependencies:
                pending = pending_operations[dependency.step]
                is_statistic = pending.role is None and not (pending.marker or pending.is_chunk)
                is_applied_together = (
                    dependency.span is not None and dependency.span.get_location() in applied
                )
                is_wider = pending.rows.shares_source(outcomes) and not outcomes.is_superset(
                    pending.rows
                )
                if is_statistic and is_applied_together and is_wider:
                    yield pending.span.get_location()

    def _plan_resampling_correction(
        self, finding: Finding, held_outs: Sequence[HeldOutEvaluation]
    ) -> LeakCorrection | None:
        paths = [
            p
            for held_out in held_outs
            for p in self._get_leaking_paths(held_out)
            if p.role == "resample"
        ]
        if not (matched := self._select_finding_paths(finding, paths)):
            return None
        method = "only training rows were resampled, and only original rows were scored"
        return LeakCorrection(
            Intervention(resampling_calls=frozenset(p.step.location for p in matched)), method
        )

    def _get_model_steps(self, held_outs: Sequence[HeldOutEvaluation]) -> list[Step]:
        return [
            self._records.steps[model]
            for held_out in held_outs
            for model in held_out.evaluation.models
        ]

    def _plan_overlap_correction(
        self, finding: Finding, held_outs: Sequence[HeldOutEvaluation]
    ) -> LeakCorrection | None:
        models = self._get_model_steps(
            [held_out for held_out in held_outs if held_out.training_overlap is Overlap.YES]
        )
        if not any(
            self.normalize_location(model.location)[:3] == finding.location[:3] for model in models
        ):
            return None
        method = "the model was trained without the rows that it is scored on"
        return LeakCorrection(Intervention(frozenset(model.location for model in models)), method)

    def _plan_predictor_removal(
        self, finding: Finding, held_outs: Sequence[HeldOutEvaluation]
    ) -> LeakCorrection | None:
        models = self._get_model_steps(held_outs[:1])
        if not self._has_matching_line(finding, [model.location for model in models]):
            return None
        names = _get_finding_predictors(finding)
        return LeakCorrection(
            Intervention(removed_columns=names), f"the model was trained without {finding.subject}"
        )

    def _plan_group_correction(
        self, finding: Finding, held_out: HeldOutEvaluation
    ) -> LeakCorrection | None:
        models = [model.location for model in self._get_model_steps([held_out])]
        split = held_out.split_location or models[-1]
        if not self._has_matching_line(finding, [split, held_out.evaluation.location]):
            return None
        grouping = SplitGrouping(split, _get_group_key(finding))
        if _is_library_split(self._records, held_out):
            return LeakCorrection(
                Intervention(regrouped_splits=frozenset([grouping])), _describe_regrouping(finding)
            )
        return LeakCorrection(
            Intervention(frozenset(models), purged_splits=frozenset([grouping])),
            _describe_purging(finding),
        )


def _get_finding_predictors(finding: Finding) -> frozenset[str]:
    if finding.columns:
        return frozenset(finding.columns)
    if not (names := _extract_quoted_names(finding.subject)):
        raise NotMeasuredError("the column has no name to find it by")
    return frozenset(names)


def _get_group_key(finding: Finding) -> GroupKey | None:
    if finding.rule == "duplicate-rows":
        return None
    if finding.group_key:
        return finding.group_key
    if not (names := _extract_quoted_names(finding.subject)):
        raise NotMeasuredError("no column says which rows belong together: name one with --group")
    return GroupKey(names[0])


def _is_library_split(records: AnalysisRecords, held_out: HeldOutEvaluation) -> bool:
    """Return whether a hooked splitter created the split of `held_out`.

    Only the splitter hook assigns tuple keys and fold numbers to a split.
    """
    partitions = held_out.evaluation.rows.get_partitions()
    return any(
        isinstance(partition.split, tuple) and isinstance(partition.fold, int)
        for partition in partitions
        if partition.split in records.splits
        and records.splits[partition.split].location == held_out.split_location
    )


def _describe_related_rows(finding: Finding) -> str:
    if finding.rule == "duplicate-rows":
        return "the copies of one record"
    return f"the rows of one {finding.subject.removeprefix('a ')}"


def _describe_regrouping(finding: Finding) -> str:
    return f"the rows were split again, with {_describe_related_rows(finding)} on one side"


def _describe_purging(finding: Finding) -> str:
    return (
        f"where {_describe_related_rows(finding)} lay on both sides, the model was "
        "trained without them"
    )


def _sample_evaluations(held_outs: Sequence[HeldOutEvaluation]) -> Sequence[HeldOutEvaluation]:
    sample: Sequence[HeldOutEvaluation] = take_strided_sample(held_outs, _MAX_SAMPLED_EVALUATIONS)
    return sample


def _get_root_cause_keys(path: StepDependency) -> list[object]:
    """Return the keys that group the step of `path` with others into one finding.

    Steps of one category share a key if they are fitted, or applied, on the same line.
    """
    category, applied = (path.role, path.step.uses_outcome), path.use_location
    causes: list[object] = [(category, "learns", path.step.location[:3])]
    if applied and path.role != "filter":
        causes.append((category, "applied", applied[:3]))
    return causes


def _find_single_fold_steps(
    matched: Sequence[StepDependency], series: ScoreSeries
) -> frozenset[Location]:
    """Return the steps that are fitted on the training rows of one fold and used in the others."""
    trainings = [
        held_out.training_rows.get_bitsets_by_source(0) for held_out in series.held_out_evaluations
    ]
    seen: dict[Location, list[object]] = {}
    for path in matched:
        seen.setdefault(path.step.location, []).append(path.step.rows.get_bitsets_by_source(0))
    return frozenset(
        location
        for location, rows in seen.items()
        if rows[0] in trainings and rows.count(rows[0]) == len(rows)
    )
