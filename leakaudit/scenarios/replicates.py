"""Simulate a split that puts replicates of one person in both training and test data."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

from leakaudit.scenarios.datasets import (
    Array,
    Dataset,
    Generator,
    ReplicateData,
    build_feature_block,
)
from leakaudit.scenarios.fitting import (
    Estimator,
    ScoringFunction,
    compute_accuracy,
    compute_held_out_score,
    fit_clone,
    score_model,
)
from leakaudit.scenarios.parameters import (
    NON_NEGATIVE,
    PROBABILITY,
    NumberConstraint,
    build_count_range,
    define_parameter,
    require_condition,
)
from leakaudit.scenarios.quantities import (
    CHECKS_PANEL,
    PROPORTION_LIMITS,
    MeasuredQuantity,
    ResultPanel,
)
from leakaudit.scenarios.scenario import Scenario

_GROUP_COLUMN_BY_SETTING = {
    "split by person": "person",
    "split by specimen": "specimen",
    "split by aliquot": "aliquot",
    "split by person, some IDs missing": "missing_id",
    "split by person, some IDs mistyped": "mistyped_id",
}
_PREDICTION_TARGETS = (
    "new people",
    "new specimens of known people",
    "new aliquots of known specimens",
)

_EXAMPLE_PANEL = ResultPanel(
    "Worked example",
    "Four people with two aliquots each, one aliquot on each side.",
    is_plotted=False,
)
_CROSS_VALIDATION_PANEL = ResultPanel(
    "Cross-validated accuracy",
    "A nearest neighbour. A missing or mistyped ID parts a row from the rest of its person, so "
    "grouped folds let it cross.",
    limits=PROPORTION_LIMITS,
)
_GENERALIZATION_PANEL = ResultPanel(
    "Accuracy on fresh samples",
    "What each split should be estimating, with the whole cohort as training data.",
    limits=PROPORTION_LIMITS,
)


@dataclass(frozen=True, kw_only=True)
class Replicates(Scenario):
    name = "replicates"
    title = "One person on both sides of the split"
    explanation = (
        "A model can recognise a person without learning anything about the outcome. Split by the "
        "unit that will be new: a split by specimen suits new specimens of known people but not "
        "new people, and a split by aliquot suits only new aliquots."
    )
    rules = ("group-split",)

    people: int = define_parameter(
        100, build_count_range(20), "people in the cohort, each with one outcome"
    )
    specimens: int = define_parameter(2, build_count_range(1), "specimens of each person")
    aliquots: int = define_parameter(2, build_count_range(1), "aliquots of each specimen")
    features: int = define_parameter(
        20, build_count_range(1), "features, of standard deviation 1 between people"
    )
    effect: float = define_parameter(
        0.0, NumberConstraint(), "distance between the classes in each feature"
    )
    specimen_noise: float = define_parameter(
        0.3, NON_NEGATIVE, "standard deviation between specimens"
    )
    aliquot_noise: float = define_parameter(
        0.05, NON_NEGATIVE, "standard deviation between aliquots"
    )
    id_errors: float = define_parameter(
        0.2, PROBABILITY, "share of rows with a missing or mistyped ID"
    )
    folds: int = define_parameter(5, build_count_range(2), "folds of the cross-validation")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_condition(self.folds <= self.people, "folds cannot exceed people")

    def compute_worked_examples(self) -> Iterator[MeasuredQuantity]:
        profiles, y = np.eye(4), np.array([0, 1, 1, 0])
        training, held_out = (
            Dataset(build_feature_block("feature", profiles + error), y) for error in (-0.01, 0.01)
        )
        score = compute_held_out_score(
            KNeighborsClassifier(1), training, held_out, compute_accuracy
        )
        yield MeasuredQuantity(
            _EXAMPLE_PANEL, "accuracy of a nearest neighbour (leaky)", 4 / 4, score
        )

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        people, y = self._sample_subjects(rng)
        specimens = _sample_noisy_copies(rng, people, self.specimens, self.specimen_noise)
        new_people, new_y = self._sample_subjects(rng)
        new_samples = [
            (_sample_noisy_copies(rng, new_people, 1, self.specimen_noise), new_y),
            (_sample_noisy_copies(rng, people, 1, self.specimen_noise), y),
            (specimens, y.repeat(self.specimens)),
        ]
        aliquots = _sample_noisy_copies(rng, specimens, self.aliquots, self.aliquot_noise)
        outcomes = y.repeat(self.specimens * self.aliquots)
        order = rng.permutation(len(aliquots))
        ids = self._generate_identifiers(rng, order)
        return {
            "cohort": Dataset(build_feature_block("feature", aliquots[order]), outcomes[order], ids)
        } | {
            target: Dataset(
                build_feature_block(
                    "feature", _sample_noisy_copies(rng, values, 1, self.aliquot_noise)
                ),
                labels,
            )
            for target, (values, labels) in zip(_PREDICTION_TARGETS, new_samples, strict=True)
        }

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        cohort = data["cohort"]
        yield MeasuredQuantity(CHECKS_PANEL, "prevalence", 0.5, cohort.y.mean())
        per_person = {
            "person": 1,
            "specimen": self.specimens,
            "aliquot": self.specimens * self.aliquots,
        }
        for setting, column in _GROUP_COLUMN_BY_SETTING.items():
            folds = pd.Series(self._assign_folds(cohort, column))
            spans_folds = folds.groupby(cohort.get_annotation("person")).nunique() > 1
            expected = (
                self._compute_multi_fold_probability(per_person[column])
                if column in per_person
                else None
            )
            yield MeasuredQuantity(
                CHECKS_PANEL, f"people in several folds, {setting}", expected, spans_folds.mean()
            )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        cohort = data["cohort"]
        scores = {
            setting: self._compute_cross_validation_score(estimator, cohort, column, scorer)
            for setting, column in _GROUP_COLUMN_BY_SETTING.items()
        }
        model = fit_clone(estimator, cohort)
        return scores | {
            target: score_model(model, data[target], scorer) for target in _PREDICTION_TARGETS
        }

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        chance = {} if self.effect else {"split by person": 0.5, "new people": 0.5}
        for setting, score in self.score_estimator(
            KNeighborsClassifier(1), data, compute_accuracy
        ).items():
            panel = (
                _CROSS_VALIDATION_PANEL
                if setting in _GROUP_COLUMN_BY_SETTING
                else _GENERALIZATION_PANEL
            )
            yield MeasuredQuantity(panel, setting, chance.get(setting), score)

    def _sample_subjects(self, rng: Generator) -> tuple[Array, Array]:
        # With exactly balanced classes, holding out a case would leave more controls than cases in
        # training, and a model fitted to noise would score below 0.5.
        y = rng.integers(0, 2, self.people)
        return rng.normal(self.effect * y[:, None], size=(self.people, self.features)), y

    def _generate_identifiers(self, rng: Generator, aliquot: Array) -> pd.DataFrame:
        specimen = aliquot // self.aliquots
        person = pd.Series([f"P{number:03}" for number in specimen // self.specimens])
        missing, mistyped = rng.random((2, len(aliquot))) < self.id_errors
        return pd.DataFrame(
            {
                "person": person,
                "specimen": [f"S{number:03}" for number in specimen],
                "aliquot": [f"A{number:03}" for number in aliquot],
                "missing_id": person.mask(missing),
                "mistyped_id": person.mask(mistyped, person.str.lower()),
            }
        )

    def _assign_folds(self, cohort: Dataset, column: str) -> Array:
        """Return the fold index of each row of `cohort`, grouped by the annotation `column`.

        The rows are already shuffled, so groups are assigned round-robin in order of appearance.
        """
        groups = cohort.get_annotation(column)
        group_indices, _ = pd.factorize(
            np.where(pd.isna(groups), cohort.get_annotation("aliquot"), groups)
        )
        return np.asarray(group_indices % self.folds)

    def _compute_cross_validation_score(
        self, estimator: Estimator, cohort: Dataset, column: str, scorer: ScoringFunction
    ) -> float:
        folds = self._assign_folds(cohort, column)
        scores = [
            compute_held_out_score(
                estimator, cohort.select_rows(folds != k), cohort.select_rows(folds == k), scorer
            )
            for k in range(self.folds)
        ]
        return float(np.mean(scores))

    def _compute_multi_fold_probability(self, per_person: int) -> float:
        """Return the probability that a person's `per_person` groups span more than one fold."""
        groups = self.people * per_person
        sizes = (len(range(fold, groups, self.folds)) for fold in range(self.folds))
        return 1 - sum(comb(size, per_person) for size in sizes) / comb(groups, per_person)


def _sample_noisy_copies(rng: Generator, values: Array, repeat_count: int, noise: float) -> Array:
    return rng.normal(values.repeat(repeat_count, axis=0), noise)
