"""Simulate model selection on the same validation set whose score is reported."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import integrate, stats
from sklearn.base import BaseEstimator, ClassifierMixin

from leakaudit.scenarios.datasets import (
    Array,
    Dataset,
    Generator,
    ReplicateData,
    compute_prevalence,
    sample_balanced_outcome,
)
from leakaudit.scenarios.fitting import (
    Estimator,
    ScoringFunction,
    build_logistic_regression,
    compute_accuracy,
    fit_clone,
    score_model,
)
from leakaudit.scenarios.parameters import (
    ListConstraint,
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

_UNTUNED_SETTING = "default threshold, fresh set"
_SCORE_PANEL = ResultPanel(
    "Score of the best model",
    "Equally good models, whose validation scores have independent normal errors.",
)
_OPTIMISM_PANEL = ResultPanel(
    "Optimism", "How far the reported score lies above the true accuracy."
)
_MAXIMUM_PANEL = ResultPanel(
    "Optimism in units of sigma", "The expected maximum of standard normals.", is_plotted=False
)
_THRESHOLD_PANEL = ResultPanel(
    "Accuracy of a threshold",
    "Logistic regression on one marker, cut where the validation set scores best.",
    limits=PROPORTION_LIMITS,
)


@dataclass(frozen=True, kw_only=True)
class ValidationReuse(Scenario):
    name = "validation-reuse"
    title = "A choice made on the set that is then reported"
    explanation = (
        "The best of several scores is partly the luckiest, and the luck does not return on a "
        "fresh set. The formula assumes equal and independent models: it illustrates the bias, "
        "and must never be subtracted from a real score."
    )
    rules = ("validation-reuse", "repeated-evaluation")
    replicates = 100

    accuracy: float = define_parameter(
        0.8, NumberConstraint(0.5, 1, is_exclusive=True), "true accuracy of every model"
    )
    sigma: float = define_parameter(
        0.04,
        NumberConstraint(0, 0.5, is_exclusive=True),
        "standard deviation of a validation score",
    )
    models: tuple[int, ...] = define_parameter(
        (2, 5, 20),
        ListConstraint(build_count_range(1)),
        "numbers of models of which the best is reported",
    )
    studies: int = define_parameter(5000, build_count_range(1), "such choices in each replicate")
    samples: int = define_parameter(
        1000, build_count_range(10), "samples in the training set, and in the fresh set"
    )
    validation: int = define_parameter(
        100, build_count_range(10), "samples on which the threshold is tuned"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_condition(
            0 < len(self.models) == len(set(self.models)),
            "models must hold one or more numbers, none of them twice",
        )

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        sizes = {"training": self.samples, "validation": self.validation, "fresh": self.samples}
        return {name: self._sample_cohort(rng, size) for name, size in sizes.items()}

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        for name, partition in data.items():
            observed = ((partition.X["marker"] > 0) == partition.y).mean()
            yield MeasuredQuantity(
                CHECKS_PANEL,
                f"prevalence, {name}",
                compute_prevalence(len(partition.y)),
                partition.y.mean(),
            )
            yield MeasuredQuantity(
                CHECKS_PANEL, f"accuracy of the ideal threshold, {name}", self.accuracy, observed
            )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        model = fit_clone(estimator, data["training"])
        validation, test = data["validation"], data["fresh"]
        tuned = _TunedThresholdClassifier(model).fit(validation.X, validation.y)
        return {
            "tuned threshold, fresh set": score_model(tuned, test, scorer),
            "tuned threshold, same set (leaky)": score_model(tuned, validation, scorer),
            _UNTUNED_SETTING: score_model(model, test, scorer),
        }

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        for models in self.models:
            yield from self._simulate_model_selection(models, rng)
        for setting, score in self.score_estimator(
            build_logistic_regression(), data, compute_accuracy
        ).items():
            yield MeasuredQuantity(
                _THRESHOLD_PANEL,
                setting,
                self.accuracy if setting == _UNTUNED_SETTING else None,
                score,
            )

    def _simulate_model_selection(
        self, model_count: int, rng: Generator
    ) -> Iterator[MeasuredQuantity]:
        validation, test = rng.normal(self.accuracy, self.sigma, (2, self.studies, model_count))
        selected = np.arange(self.studies), validation.argmax(axis=1)
        reported = validation[selected].mean()
        optimism, maximum = reported - self.accuracy, compute_expected_maximum(model_count)
        label, bias = f"best of {model_count}", self.sigma * maximum
        yield MeasuredQuantity(
            _SCORE_PANEL, f"{label}, same set (leaky)", self.accuracy + bias, reported
        )
        yield MeasuredQuantity(
            _SCORE_PANEL, f"{label}, fresh set", self.accuracy, test[selected].mean()
        )
        yield MeasuredQuantity(_OPTIMISM_PANEL, label, bias, optimism)
        yield MeasuredQuantity(_MAXIMUM_PANEL, label, maximum, optimism / self.sigma)

    def _sample_cohort(self, rng: Generator, samples: int) -> Dataset:
        y = sample_balanced_outcome(rng, samples)
        marker = rng.normal((2 * y - 1) * stats.norm.ppf(self.accuracy))
        return Dataset(pd.DataFrame({"marker": marker}), y)


@cache
def compute_expected_maximum(size: int) -> float:
    """Return the expected maximum of `size` independent standard normal variables."""
    x = np.linspace(-10, 10, 4001)
    density = size * stats.norm.pdf(x) * stats.norm.cdf(x) ** (size - 1)
    return float(integrate.trapezoid(x * density, x))


class _TunedThresholdClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A wrapper for a fitted `model` whose threshold maximizes accuracy on the `fit` data."""

    def __init__(self, model: Estimator) -> None:
        self.model = model

    def fit(self, X: Any, y: Array) -> _TunedThresholdClassifier:
        risk = self._predict_risk_scores(X)
        unique_risks, risk_indices = np.unique(risk, return_inverse=True)
        # Raising the threshold above a risk value makes its controls correct and its cases
        # incorrect.
        gain = np.r_[0, np.bincount(risk_indices, weights=1 - 2 * y).cumsum()]
        thresholds = np.r_[
            unique_risks[0] - 1, (unique_risks[:-1] + unique_risks[1:]) / 2, unique_risks[-1] + 1
        ]
        self.threshold_, self.classes_ = thresholds[gain.argmax()], np.unique(y)
        return self

    def decision_function(self, X: Any) -> Array:
        return np.asarray(self._predict_risk_scores(X) - self.threshold_)

    def predict(self, X: Any) -> Array:
        return (self.decision_function(X) > 0).astype(int)

    def _predict_risk_scores(self, X: Any) -> Array:
        if hasattr(self.model, "predict_proba"):
            return np.asarray(self.model.predict_proba(X)[:, 1])
        require_condition(
            hasattr(self.model, "decision_function"),
            "validation-reuse tunes a threshold, so it needs predict_proba or decision_function",
        )
        return np.asarray(self.model.decision_function(X))
