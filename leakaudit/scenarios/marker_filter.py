"""Simulate supervised feature selection on all samples before cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.model_selection import StratifiedKFold

from leakaudit.scenarios.datasets import (
    Array,
    Dataset,
    Generator,
    ReplicateData,
    build_feature_block,
    compute_prevalence,
    sample_balanced_outcome,
)
from leakaudit.scenarios.fitting import (
    Estimator,
    ScoringFunction,
    build_logistic_regression,
    compute_accuracy,
    compute_held_out_score,
)
from leakaudit.scenarios.parameters import (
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

_LEAK_FREE_SETTING, _LEAKY_SETTING = "filter refitted in each fold", "filter on all samples (leaky)"
_ACCURACY_PANEL = ResultPanel(
    "Accuracy",
    "Cross-validated logistic regression on the markers that an F-test ranks highest. Without "
    "informative markers, chance is all there is to find.",
    limits=PROPORTION_LIMITS,
)


@dataclass(frozen=True, kw_only=True)
class MarkerFilter(Scenario):
    name = "marker-filter"
    title = "Markers chosen with the outcomes of all samples"
    explanation = (
        "Among thousands of markers, some match the held-out outcomes by luck. A filter that sees "
        "those outcomes keeps just these, and cross-validation afterwards finds a result in pure "
        "noise. It is a leak under any target."
    )
    rules = ("outcome-filter",)

    samples: int = define_parameter(100, build_count_range(10), "samples, half of them cases")
    markers: int = define_parameter(10_000, build_count_range(1), "markers measured")
    selected: int = define_parameter(500, build_count_range(1), "markers that the filter keeps")
    informative: int = define_parameter(
        0, build_count_range(0), "markers that truly differ between the classes"
    )
    effect: float = define_parameter(
        1.0, NumberConstraint(), "by how many standard deviations those differ"
    )
    folds: int = define_parameter(5, build_count_range(2), "folds of the cross-validation")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_condition(
            self.selected <= self.markers, f"selected ({self.selected}) cannot exceed markers"
        )
        require_condition(self.informative <= self.markers, "informative cannot exceed markers")
        require_condition(self.folds <= self.samples // 2, "folds cannot exceed half of samples")

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        y = sample_balanced_outcome(rng, self.samples)
        values = rng.standard_normal((self.samples, self.markers))
        values[:, : self.informative] += self.effect * y[:, None]
        return {"cohort": Dataset(build_feature_block("marker", values), y)}

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        cohort = data["cohort"]
        yield MeasuredQuantity(
            CHECKS_PANEL, "prevalence", compute_prevalence(self.samples), cohort.y.mean()
        )
        if self.informative < self.markers:
            _, p = f_classif(cohort.X.to_numpy()[:, self.informative :], cohort.y)
            yield MeasuredQuantity(
                CHECKS_PANEL, "share of noise markers with p < 0.05", 0.05, (p < 0.05).mean()
            )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        cohort = data["cohort"]
        values, y = cohort.X.to_numpy(), cohort.y
        filtered = cohort.replace_features(cohort.X.iloc[:, self._select_top_markers(values, y)])
        by_fold: dict[str, list[float]] = {_LEAK_FREE_SETTING: [], _LEAKY_SETTING: []}
        for train, test in StratifiedKFold(self.folds).split(values, y):
            refiltered = cohort.replace_features(
                cohort.X.iloc[:, self._select_top_markers(values[train], y[train])]
            )
            for setting, dataset in ((_LEAK_FREE_SETTING, refiltered), (_LEAKY_SETTING, filtered)):
                score = compute_held_out_score(
                    estimator, dataset.select_rows(train), dataset.select_rows(test), scorer
                )
                by_fold[setting].append(score)
        return {setting: float(np.mean(scores)) for setting, scores in by_fold.items()}

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        scores = self.score_estimator(build_logistic_regression(), data, compute_accuracy)
        chance = None if self.informative and self.effect else 0.5
        yield MeasuredQuantity(
            _ACCURACY_PANEL, _LEAK_FREE_SETTING, chance, scores[_LEAK_FREE_SETTING]
        )
        yield MeasuredQuantity(_ACCURACY_PANEL, _LEAKY_SETTING, None, scores[_LEAKY_SETTING])

    def _select_top_markers(self, values: Array, y: Array) -> Array:
        return np.flatnonzero(SelectKBest(f_classif, k=self.selected).fit(values, y).get_support())
