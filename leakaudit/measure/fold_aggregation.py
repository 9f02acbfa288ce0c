"""Run the reruns of each measurement task and aggregate their folds."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leakaudit.engine.findings import Impact
from leakaudit.measure import impact
from leakaudit.measure.intervention_planning import InterventionPlanner
from leakaudit.measure.messages import Intervention, NotMeasuredError, RerunJob, ScoredFold
from leakaudit.measure.metrics import is_numerically_equal
from leakaudit.measure.progress import RerunProgress
from leakaudit.measure.rerun.process_pool import RerunPool
from leakaudit.measure.score_selection import MeasurementTask
from leakaudit.measure.score_series import FoldIndex, ScoreSeries
from leakaudit.runtime.tracking.bitsets import contains_all_rows


class RerunScorer:
    def __init__(
        self,
        pool: RerunPool,
        progress: RerunProgress,
        fold_index: FoldIndex,
        planner: InterventionPlanner,
        max_folds: int,
    ) -> None:
        self._pool, self._progress, self._max_folds = pool, progress, max_folds
        self._fold_index, self._planner = fold_index, planner
        self._result_cache: dict[tuple[object, ...], list[ScoredFold] | NotMeasuredError] = {}

    def count_reruns(self, tasks: Sequence[MeasurementTask]) -> int:
        """Return the number of reruns that `tasks` require."""
        jobs = {
            _build_cache_key(task.series, intervention, task.correction.intervention)
            for task in tasks
            for intervention in (
                Intervention(),
                task.correction.intervention.fold_independent_subset,
            )
        }
        by_fold = (
            min(len(t.series.folds), self._max_folds)
            for t in tasks
            if t.correction.intervention.restricted_calls
        )
        return len(jobs - set(self._result_cache)) + sum(by_fold)

    def measure_task(self, task: MeasurementTask) -> Impact:
        series, intervention = task.series, task.correction.intervention
        reported = self._reproduce_reported_score(series, intervention)
        corrected = self._rerun_all_folds(
            series, intervention.fold_independent_subset, intervention
        )
        if len(corrected) != len(reported):
            raise NotMeasuredError("without the leak, the score has other folds")
        if not intervention.regrouped_splits and not intervention.resampling_calls:
            _check_same_rows(reported, corrected)
        if intervention.restricted_calls:
            sampled_indexes = impact.sample_fold_indexes(len(reported), self._max_folds)
            if len(sampled_indexes) < len(reported) and not all(
                map(_is_held_out_subset, corrected, reported, strict=False)
            ):
                raise NotMeasuredError(
                    "folds that are cut again cannot be sampled: raise --measure-folds"
                )
            before = [corrected[number] for number in sampled_indexes]
            reported, corrected = (
                [reported[n] for n in sampled_indexes],
                self._rerun_each_fold(task, sampled_indexes, before),
            )
            _check_same_rows(before, corrected)
        is_paired = all(map(_is_held_out_subset, corrected, reported, strict=False))
        return impact.compute_impact(
            series.first_observation.metric,
            reported,
            corrected,
            task.correction.method
            + (
                ""
                if is_paired or intervention.regrouped_splits
                else ", on folds that were cut again"
            ),
            total_folds=len(series.folds),
            is_pooled=series.is_pooled,
            is_paired=is_paired,
        )

    def _rerun_all_folds(
        self, series: ScoreSeries, intervention: Intervention, full_intervention: Intervention
    ) -> list[ScoredFold]:
        if (
            key := _build_cache_key(series, intervention, full_intervention)
        ) not in self._result_cache:
            job = RerunJob(
                series.score_occurrences, intervention, groupings=full_intervention.purged_splits
            )
            try:
                self._result_cache[key] = self._pool.run_jobs(
                    [job], self._progress.record_completion
                )[0]
            except NotMeasuredError as failure:
                self._result_cache[key] = failure
        if isinstance(result := self._result_cache[key], NotMeasuredError):
            raise result
        return result

    def _reproduce_reported_score(
        self, series: ScoreSeries, intervention: Intervention
    ) -> list[ScoredFold]:
        metric, arrays = series.first_observation.metric, series.first_observation.arrays
        if series.is_pooled and arrays is not None:
            expected = metric.compute_score(arrays)
            rerun_folds = self._rerun_all_folds(series, Intervention(), intervention)
            actual = impact.compute_overall_score(metric, rerun_folds, is_pooled=True)
        else:
            observations = {
                id(series_fold.observation): series_fold.observation for series_fold in series.folds
            }.values()
            expected = impact.compute_fold_scores(
                metric,
                [s for each in observations for s in self._fold_index.build_scored_folds(each)],
            )
            rerun_folds = self._rerun_all_folds(series, Intervention(), intervention)
            actual = impact.compute_fold_scores(metric, rerun_folds)
        if len(rerun_folds) != len(series.folds) or not is_numerically_equal(expected, actual):
            raise NotMeasuredError("an unchanged rerun does not give the same score")
        return rerun_folds

    def _rerun_each_fold(
        self, task: MeasurementTask, sampled_indexes: Sequence[int], before: Sequence[ScoredFold]
    ) -> list[ScoredFold]:
        series, intervention = task.series, task.correction.intervention
        common = RerunJob(
            (),
            intervention,
            None,
            self._planner.find_leaking_locations(series),
            outcome_columns=self._planner.get_outcome_columns(series),
        )
        if intervention.purged_splits and not any(scored.fold.related_rows for scored in before):
            raise NotMeasuredError("no group lies on both sides: name a column with --group")
        jobs = [
            replace(
                common, occurrences=(series.folds[number].observation.occurrence,), fold=scored.fold
            )
            for number, scored in zip(sampled_indexes, before, strict=True)
        ]
        return [result[0] for result in self._pool.run_jobs(jobs, self._progress.record_completion)]


def _build_cache_key(
    series: ScoreSeries, intervention: Intervention, full_intervention: Intervention
) -> tuple[object, ...]:
    return series.score_occurrences, intervention, full_intervention.purged_splits


def _is_held_out_subset(new: ScoredFold, old: ScoredFold) -> bool:
    return contains_all_rows(old.fold.held_out, new.fold.held_out)


def _check_same_rows(before: Sequence[ScoredFold], after: Sequence[ScoredFold]) -> None:
    """Raise `NotMeasuredError` unless `before` and `after` have equal held-out rows and
    outcomes.
    """
    for old, new in zip(before, after, strict=True):
        has_same_outcomes = True
        if old.arrays is not None and new.arrays is not None:
            has_same_outcomes = any(
                np.array_equal(column[old.positions], new.arrays[n][new.positions])
                for n, column in old.arrays.items()
            )
        if not has_same_outcomes or old.fold.held_out != new.fold.held_out:
            raise NotMeasuredError("without the leak, other rows or other outcomes are scored")
