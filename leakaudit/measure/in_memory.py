"""Implement `Report.measure`, which refits clones of a wrapped estimator on in-memory tables."""

import ast
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import check_scoring

from leakaudit.debug import ModuleLogger
from leakaudit.engine.findings import Impact
from leakaudit.engine.held_out_evaluations import find_separating_splits
from leakaudit.measure import DEFAULT_MAX_FOLDS, impact, in_memory_data, row_indexing
from leakaudit.measure.intervention_planning import STEP_LEAK_KINDS, InterventionPlanner
from leakaudit.measure.interventions import column_removal, grouped_folds
from leakaudit.measure.messages import Intervention, NotMeasuredError, ScoredFold
from leakaudit.measure.metrics import ReplayableMetric, get_scoring_name, is_numerically_equal
from leakaudit.measure.report_update import add_impacts, mark_leaks_unmeasured
from leakaudit.measure.sandbox.random_seeds import preserve_random_state
from leakaudit.measure.score_observations import ScoreObservation
from leakaudit.measure.score_selection import MeasurementTask, plan_measurements
from leakaudit.measure.score_series import FoldIndex
from leakaudit.output.report import Report
from leakaudit.passes.finalization import finalize_records
from leakaudit.records import Location
from leakaudit.runtime.tracking.row_fingerprints import compute_row_fingerprints
from leakaudit.runtime.tracking.session import TraceSession
from leakaudit.runtime.tracking.shadow_interpreter import ShadowInterpreter
from leakaudit.runtime.tracking.thread_state import override_thread_state
from leakaudit.source import Document, UnreadableSourceError, read_document

_logger = ModuleLogger(__name__)

_RERUN_HINT = "use `leakaudit run --measure`"
_CROSS_VALIDATION_METRIC = "cross-validation"


def measure_in_memory(
    report: Report,
    session: TraceSession,
    estimator: Any,
    source: Document | str | None,
    replaced_cells: frozenset[int],
) -> Report:
    if estimator is None or not hasattr(estimator, "predict"):
        return mark_leaks_unmeasured(
            report, f"only a wrapped model can be fitted again in memory: {_RERUN_HINT}"
        )
    unmeasurable = [
        f for f in report.leaks() if f.kind in STEP_LEAK_KINDS or f.rule == "resample-before-split"
    ]
    reason = (
        "its step lies outside the wrapped model, and cannot be done again in "
        f"memory: {_RERUN_HINT}"
    )
    results: dict[int, Impact | str] = dict.fromkeys(map(id, unmeasurable), reason)
    with (
        session.lock,
        override_thread_state(suppression_depth=1),
        preserve_random_state(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        state = session.shadow_interpreter
        fold_index = FoldIndex(finalize_records(state.recorder))
        planner = InterventionPlanner(
            state, fold_index.records, source if isinstance(source, str) else None
        )
        measurable = [finding for finding in report.leaks() if id(finding) not in results]
        tasks, reasons = plan_measurements(
            measurable,
            fold_index.group_observations(_build_observations(state, replaced_cells)),
            planner,
        )
        results.update(reasons)
        for task in tasks:
            try:
                measured = _RefitMeasurement(
                    state, fold_index, task, estimator, source
                ).measure_impact()
                results[id(task.finding)] = task.label_impact(measured, report)
            except NotMeasuredError as failure:
                results[id(task.finding)] = str(failure)
            except Exception as error:
                _logger.debug("refitting in memory failed", exc_info=True)
                results[id(task.finding)] = f"fitting it again failed ({type(error).__name__})"
    combined = results.get(id(None))
    return add_impacts(report, results, combined if isinstance(combined, Impact) else None)


def _build_observations(
    state: ShadowInterpreter, replaced_cells: frozenset[int]
) -> list[ScoreObservation]:
    evaluations = (
        evaluation for evaluation in state.recorder.evaluations if evaluation.origin == "metric"
    )
    return [
        ScoreObservation(
            (evaluation.span.get_location(), occurrence),
            [evaluation],
            ReplayableMetric(evaluation.metric),
            None if evaluation.value is None else [[evaluation.value]],
        )
        for occurrence, evaluation in enumerate(evaluations)
        if evaluation.executing_cell not in replaced_cells
    ]


def _read_scoring_argument(source: Document | str | None, location: Location) -> str | None:
    """Return the literal `scoring` argument of the cross-validation call at `location`."""
    try:
        document = source if isinstance(source, Document) else read_document(location.path)
        code = next(cell.code for cell in document.cells if cell.number == location.cell)
        nodes = list(ast.walk(ast.parse(code)))
    except UnreadableSourceError, StopIteration, SyntaxError:
        raise NotMeasuredError("the code that names the metric could not be read") from None
    arguments = [
        keyword.value
        for node in nodes
        if isinstance(node, ast.Call) and node.lineno <= location.line <= (node.end_lineno or 0)
        for keyword in node.keywords
        if keyword.arg in ("scoring", None)
    ]
    if not all(isinstance(each, ast.Constant) for each in arguments):
        raise NotMeasuredError(f"`scoring` is not spelled out in the call: {_RERUN_HINT}")
    return next(
        (str(each.value) for each in arguments if isinstance(each, ast.Constant) and each.value),
        None,
    )


class _RefitMeasurement:
    def __init__(
        self,
        state: ShadowInterpreter,
        fold_index: FoldIndex,
        task: MeasurementTask,
        estimator: Any,
        source: Document | str | None,
    ) -> None:
        self._state, self._records, self._task, self._estimator = (
            state,
            fold_index.records,
            task,
            estimator,
        )
        observation = task.series.first_observation
        if observation.fold_scores is None:
            raise NotMeasuredError(
                f"the value of the score was not seen, so it cannot be checked: {_RERUN_HINT}"
            )
        if observation.metric.name not in ("score", _CROSS_VALIDATION_METRIC):
            raise NotMeasuredError(f"this metric cannot be computed again in memory: {_RERUN_HINT}")
        self._scoring = (
            _read_scoring_argument(source, observation.occurrence[0])
            if observation.metric.name == _CROSS_VALIDATION_METRIC
            else None
        )
        self._reported_folds = [
            fold_index.build_scored_folds(fold.observation)[0] for fold in task.series.folds
        ]
        self._sampled_folds = impact.sample_fold_indexes(
            len(self._reported_folds), DEFAULT_MAX_FOLDS
        )

    def measure_impact(self) -> Impact:
        series, folds = self._task.series, [scored.fold for scored in self._reported_folds]
        model = self._records.steps[series.held_out_evaluations[0].evaluation.models[-1]].location
        datasets = in_memory_data.find_candidate_datasets(
            self._state, folds, model, series.first_observation.occurrence[0]
        )
        if not datasets:
            raise NotMeasuredError(
                f"the table that the model was given is no longer in memory: {_RERUN_HINT}"
            )
        corrected_scores = [
            self._compute_corrected_scores(each)
            for each in datasets
            if self._is_score_reproduced(each)
        ]
        if not corrected_scores:
            raise NotMeasuredError(
                "fitting the model again, unchanged, does not give the same score"
            )
        if not all(is_numerically_equal(each, corrected_scores[0]) for each in corrected_scores):
            raise NotMeasuredError(
                f"it is not known which table the model was given: {_RERUN_HINT}"
            )
        reported = [self._reported_folds[number] for number in self._sampled_folds]
        return impact.compute_impact(
            ReplayableMetric(get_scoring_name(self._estimator, self._scoring)),
            reported,
            [
                ScoredFold(old.fold, [value])
                for old, value in zip(reported, corrected_scores[0], strict=True)
            ],
            self._task.correction.method,
            total_folds=len(folds),
            is_pooled=False,
            is_paired=not self._task.correction.intervention.regrouped_splits,
        )

    def _get_fold_indices(
        self, dataset: in_memory_data.InMemoryDataset
    ) -> list[grouped_folds.TrainTestIndices]:
        is_holdout = len(self._reported_folds) == 1
        return [
            (
                dataset.get_row_positions(
                    f.training,
                    in_memory_data.find_row_order(self._state, f.training) if is_holdout else None,
                ),
                dataset.get_row_positions(f.held_out),
            )
            for f in (scored.fold for scored in self._reported_folds)
        ]

    def _fit_and_score_fold(
        self, features: Any, outcome: Any, indices: grouped_folds.TrainTestIndices
    ) -> float:
        train, test = indices
        model = clone(self._estimator).fit(
            row_indexing.select_rows(features, train), outcome[train]
        )
        scorer = check_scoring(model, self._scoring)
        return float(scorer(model, row_indexing.select_rows(features, test), outcome[test]))

    def _is_score_reproduced(self, dataset: in_memory_data.InMemoryDataset) -> bool:
        splits = self._get_fold_indices(dataset)
        return all(
            is_numerically_equal(
                [self._fit_and_score_fold(dataset.features, dataset.outcome, splits[n])],
                self._reported_folds[n].candidate_scores,
            )
            for n in self._sampled_folds
        )

    def _compute_corrected_scores(self, dataset: in_memory_data.InMemoryDataset) -> list[float]:
        intervention, features = self._task.correction.intervention, dataset.features
        dropped, is_complete = column_removal.find_derived_columns(
            self._state, dataset.column_names, intervention.removed_columns
        )
        if not is_complete:
            raise NotMeasuredError(
                "the column could not be found in the table that the model is given"
            )
        if intervention.removed_columns:
            features = column_removal.remove_columns(
                self._estimator, features, dataset.column_names, dropped
            )
        splits = self._correct_folds(dataset, intervention, self._get_fold_indices(dataset))
        return [
            self._fit_and_score_fold(features, dataset.outcome, splits[number])
            for number in self._sampled_folds
        ]

    def _correct_folds(
        self,
        dataset: in_memory_data.InMemoryDataset,
        intervention: Intervention,
        original_folds: Sequence[grouped_folds.TrainTestIndices],
    ) -> list[grouped_folds.TrainTestIndices]:
        folds = [(train[~np.isin(train, test)], test) for train, test in original_folds]
        for grouping in intervention.regrouped_splits | intervention.purged_splits:
            if grouping.key is None:
                row_groups = compute_row_fingerprints(dataset.features)
            else:
                row_groups = grouped_folds.resolve_row_groups(
                    self._state, grouping.key, [dataset.axis]
                )
            if not grouped_folds.has_group_overlap(folds, row_groups):
                raise NotMeasuredError(grouped_folds.UNKNOWN_GROUPS_MESSAGE)
            splits = find_separating_splits(
                self._records, self._task.series.held_out_evaluations[0]
            )
            kind = splits[-1].name if splits and grouping in intervention.regrouped_splits else ""
            folds = grouped_folds.build_grouped_folds(
                kind, folds, dataset.outcome, row_groups, None
            )
        return folds
