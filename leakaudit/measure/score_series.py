"""Map each score observation to its folds, and group the observations into series."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leakaudit.engine.held_out_evaluations import HeldOutEvaluation, find_held_out_evaluations
from leakaudit.measure.messages import FoldRows, NotMeasuredError, ScoredFold, ScoreOccurrence
from leakaudit.measure.row_indexing import compute_membership_mask
from leakaudit.measure.score_observations import ScoreObservation
from leakaudit.records import AnalysisRecords, Rows
from leakaudit.runtime.tracking.axes import IndexArray
from leakaudit.runtime.tracking.bitsets import RowBitsets, merge_bitsets


class SeriesFold(NamedTuple):
    """One fold of an observation, with several evaluations if several models predict jointly."""

    observation: ScoreObservation
    number: int
    held_out_evaluations: list[HeldOutEvaluation]


@dataclass
class ScoreSeries:
    """The folds that constitute one score."""

    folds: list[SeriesFold] = field(default_factory=list)

    @property
    def first_observation(self) -> ScoreObservation:
        return self.folds[0].observation

    @property
    def score_occurrences(self) -> tuple[ScoreOccurrence, ...]:
        return tuple(
            dict.fromkeys(series_fold.observation.occurrence for series_fold in self.folds)
        )

    @property
    def held_out_evaluations(self) -> list[HeldOutEvaluation]:
        return [
            held_out for series_fold in self.folds for held_out in series_fold.held_out_evaluations
        ]

    @property
    def is_pooled(self) -> bool:
        return self.first_observation.arrays is not None and len(self.score_occurrences) == 1


def _build_rows_key(rows: Rows) -> Hashable:
    return frozenset((rows.get_bitsets_by_source() or {}).items())


class FoldIndex:
    def __init__(self, records: AnalysisRecords) -> None:
        self.records = records
        scored = (
            c for c in find_held_out_evaluations(records) if c.evaluation.purpose != "predicted"
        )
        self._held_out_evaluations = {
            (held_out.evaluation.models, _build_rows_key(held_out.evaluation.rows)): held_out
            for held_out in scored
            if held_out.evaluation.rows.count_rows() and held_out.training_rows.count_rows()
        }

    def find_observation_folds(self, observation: ScoreObservation) -> list[SeriesFold]:
        is_cross_validation = observation.fold_scores is not None and not observation.is_search
        result: dict[Hashable, list[HeldOutEvaluation]] = {}
        for evaluation in observation.evaluations:
            key = evaluation.prediction.models, _build_rows_key(evaluation.prediction.rows)
            if (
                key in self._held_out_evaluations
                and (evaluation.origin == "search") == observation.is_search
            ):
                listed = result.setdefault(key if is_cross_validation else key[1], [])
                listed += {self._held_out_evaluations[key]}.difference(listed)
        return [
            SeriesFold(observation, number, each) for number, each in enumerate(result.values())
        ]

    def group_observations(self, observations: Sequence[ScoreObservation]) -> list[ScoreSeries]:
        """Group `observations` at one location into a series until their rows or model repeat."""
        result: dict[Hashable, ScoreSeries] = {}
        seen = Counter[Hashable]()
        for observation in observations:
            series_folds, location = (
                self.find_observation_folds(observation),
                observation.occurrence[0],
            )
            key: Hashable = observation.occurrence
            if len(series_folds) == 1:
                evaluation = series_folds[0].held_out_evaluations[0].evaluation
                model = self.records.steps[evaluation.models[-1]]
                kind = location, model.name, model.location
                rows, models = (kind, _build_rows_key(evaluation.rows)), (kind, evaluation.models)
                key = kind, seen[rows], seen[models]
                seen.update([rows, models])
            if series_folds:
                result.setdefault(key, ScoreSeries()).folds += series_folds
        return list(result.values())

    def get_fold_rows(self, series_fold: SeriesFold) -> FoldRows:
        models = [
            self.records.steps[step]
            for held_out in series_fold.held_out_evaluations
            for step in held_out.evaluation.models
        ]
        return FoldRows(
            merge_bitsets(model.rows.get_bitsets_by_source() or {} for model in models),
            series_fold.held_out_evaluations[0].evaluation.rows.get_bitsets_by_source() or {},
            merge_bitsets(model.outcome_rows.get_bitsets_by_source() or {} for model in models),
        )

    def build_scored_folds(self, observation: ScoreObservation) -> list[ScoredFold]:
        folds = [
            self.get_fold_rows(series_fold)
            for series_fold in self.find_observation_folds(observation)
        ]
        if observation.fold_scores is not None and len(observation.fold_scores) == len(folds):
            return [ScoredFold(*each) for each in zip(folds, observation.fold_scores, strict=True)]
        if observation.arrays is None or not folds:
            raise NotMeasuredError("the folds of the score could not be told apart")
        indexes = _locate_pooled_folds(observation, [fold.held_out for fold in folds])
        return [
            ScoredFold(f, None, observation.arrays, positions)
            for f, positions in zip(folds, indexes, strict=True)
        ]


def _locate_pooled_folds(
    observation: ScoreObservation, held_out: Sequence[RowBitsets]
) -> list[IndexArray]:
    """Return the positions of each fold in `held_out` among the pooled predictions."""
    arrays: Any = observation.arrays
    size = len(next(iter(arrays.values())))
    if len(held_out) == 1:
        return [np.arange(size)]
    for axis in observation.axes:
        masks = np.array([compute_membership_mask(axis, bits) for bits in held_out])
        if (masks.sum(axis=0) == 1).all() and masks.any(axis=1).all():
            return [np.flatnonzero(mask) for mask in masks]
    raise NotMeasuredError("it is not known which fold each of the pooled predictions comes from")
