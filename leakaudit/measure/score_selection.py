"""Select the score on which each finding is measured."""

from collections.abc import Callable, Container, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from leakaudit.engine.findings import Finding, Impact, LeakReference
from leakaudit.measure.intervention_planning import (
    InterventionPlanner,
    LeakCorrection,
    get_unsupported_reason,
)
from leakaudit.measure.messages import NotMeasuredError, format_location
from leakaudit.measure.score_series import ScoreSeries
from leakaudit.output.report import Report

_MAX_SERIES = 40


class MeasurementTask(NamedTuple):
    finding: Finding | None
    """The finding to measure, or None for the combination of all leaks."""
    series: ScoreSeries
    correction: LeakCorrection
    removed: tuple[LeakReference, ...] = ()
    """The findings that `correction.intervention` removes from this score."""
    fallback: Callable[[Container[int]], MeasurementTask | None] | None = None
    """A function that returns the combined task without the given finding `id`s, if it differs."""

    def label_impact(self, impact: Impact, report: Report) -> Impact:
        """Return `impact` with the leaks of `report` divided into removed and not removed."""
        suppressed = (
            finding for finding in report.suppressed if finding.is_at_least_level("warning")
        )
        references = [finding.reference for finding in (*report.leaks(), *suppressed)]
        not_removed = tuple(reference for reference in references if reference not in self.removed)
        return impact._replace(removed=self.removed, not_removed=not_removed)


def plan_measurements(
    findings: Sequence[Finding], all_series: Sequence[ScoreSeries], planner: InterventionPlanner
) -> tuple[list[MeasurementTask], dict[int, str]]:
    """Return the measurement tasks, and the reason for each unmeasured finding by its `id`."""
    reasons = {id(f): reason for f in findings if (reason := get_unsupported_reason(f))}
    related_locations = {each.location for finding in findings for each in finding.related}
    ranked = sorted(
        all_series,
        key=lambda series: _compute_series_rank(
            series, planner.normalize_location(series.score_occurrences[0][0]) in related_locations
        ),
    )
    tasks_by_series: list[list[MeasurementTask]] = []
    for series in ranked[:_MAX_SERIES]:
        tasks_by_series.append([])
        for finding in (each for each in findings if id(each) not in reasons):
            try:
                if correction := planner.plan_correction(finding, series):
                    tasks_by_series[-1].append(MeasurementTask(finding, series, correction))
            except NotMeasuredError as failure:
                reasons[id(finding)] = str(failure)
    tasks: dict[int, MeasurementTask] = {}
    tasks_by_series.sort(
        key=lambda series_tasks: (
            _compute_series_rank(series_tasks[0].series, True)[:2] if series_tasks else (),
            -len(series_tasks),
        )
    )
    for series_tasks in tasks_by_series:
        for task in (task for task in series_tasks if id(task.finding) not in reasons):
            tasks.setdefault(
                id(task.finding),
                _add_score_label(_add_removed_findings(task, series_tasks), all_series),
            )
    for finding in findings:
        if id(finding) not in tasks:
            reasons.setdefault(id(finding), _get_no_score_reason(finding))
    return [*tasks.values(), *_plan_combined_task(tasks_by_series, all_series)], reasons


def _compute_series_rank(series: ScoreSeries, is_named: bool) -> tuple[bool, bool, bool]:
    """Return a sort key that prefers known metrics, then final estimates, then cited scores."""
    observation = series.first_observation
    is_known = observation.fold_scores is not None or observation.metric.compute is not None
    return not is_known, not series.held_out_evaluations[0].is_final, not is_named


def _get_no_score_reason(finding: Finding) -> str:
    if "runtime" not in finding.evidence:
        return "the run did not follow its rows to a score"
    return "the run showed no score that it could be measured on"


def _add_score_label(task: MeasurementTask, all_series: Sequence[ScoreSeries]) -> MeasurementTask:
    """Return `task` with a method text that identifies its score, if `all_series` has several."""
    if len(all_series) == 1:
        return task
    location = task.series.score_occurrences[0][0]
    same_location = [each for each in all_series if each.score_occurrences[0][0] == location]
    number = next(n for n, each in enumerate(same_location, 1) if each is task.series)
    label = f"score {number} of {len(same_location)}" if len(same_location) > 1 else "the score"
    method = f"{task.correction.method}, for {label} at {format_location(location)}"
    return task._replace(correction=task.correction._replace(method=method))


def _add_removed_findings(
    task: MeasurementTask, same_score: Sequence[MeasurementTask]
) -> MeasurementTask:
    """Return `task` with each finding of `same_score` whose intervention its own includes."""
    included = (
        each.finding
        for each in same_score
        if task.correction.intervention.includes_intervention(each.correction.intervention)
    )
    return task._replace(removed=tuple(finding.reference for finding in included if finding))


def _plan_combined_task(
    tasks_by_series: Sequence[list[MeasurementTask]], all_series: Sequence[ScoreSeries]
) -> list[MeasurementTask]:
    """Return a list with the combined task of the first score that several leaks affect, if any."""
    return list(
        filter(None, (_combine_tasks(series_tasks, all_series) for series_tasks in tasks_by_series))
    )[:1]


def _combine_tasks(
    tasks: Sequence[MeasurementTask], all_series: Sequence[ScoreSeries]
) -> MeasurementTask | None:
    """Return one task for all `tasks` of a score, or None unless their interventions differ."""
    if len({task.correction.intervention for task in tasks}) < 2:
        return None

    def exclude_findings(excluded: Container[int]) -> MeasurementTask | None:
        remaining = [task for task in tasks if id(task.finding) not in excluded]
        return _combine_tasks(remaining, all_series) if len(remaining) < len(tasks) else None

    intervention = reduce(or_, (task.correction.intervention for task in tasks))
    correction = LeakCorrection(intervention, f"{len(tasks)} leaks were removed together")
    combined = MeasurementTask(None, tasks[0].series, correction, fallback=exclude_findings)
    return _add_score_label(_add_removed_findings(combined, tasks), all_series)
