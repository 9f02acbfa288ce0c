"""Simulate a scaler that is fitted on both training and held-out samples."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from leakaudit.scenarios.datasets import (
    Dataset,
    Generator,
    ReplicateData,
    build_feature_block,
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

_EXAMPLE_PANEL = ResultPanel(
    "Worked example",
    "One feature, one held-out value. The sample standard deviation divides by n - 1, and "
    "StandardScaler by n.",
    is_plotted=False,
)
_ACCURACY_PANEL = ResultPanel(
    "Accuracy", "Logistic regression on a cohort, under both scalers.", limits=PROPORTION_LIMITS
)
_GAIN_PANEL = ResultPanel("Gain from the leak", "Paired by replicate.", is_plotted=False)


@dataclass(frozen=True, kw_only=True)
class GlobalScaling(Scenario):
    name = "global-scaling"
    title = "A scaler that saw the held-out samples"
    explanation = (
        "Pooling lets a held-out sample change the numbers that the model is trained on. No "
        "outcome crosses, so the score seldom moves far, but it no longer describes a new sample. "
        "Under a declared transductive target, pooling is allowed."
    )
    rules = ("global-scaling",)
    replicates = 50

    training_values: tuple[float, ...] = define_parameter(
        (2.0, 4.0, 6.0), ListConstraint(NumberConstraint()), "training values of the worked example"
    )
    held_out_value: float = define_parameter(
        100.0, NumberConstraint(), "held-out value of the worked example"
    )
    samples: int = define_parameter(100, build_count_range(10), "training samples of the cohort")
    held_out: int = define_parameter(100, build_count_range(10), "held-out samples of the cohort")
    features: int = define_parameter(
        10, build_count_range(1), "features, each of standard deviation 1 in a class"
    )
    effect: float = define_parameter(
        0.5, NumberConstraint(), "distance between the classes in each feature"
    )
    shift: float = define_parameter(
        0.0, NumberConstraint(), "added to every held-out value, as by a batch"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_condition(
            len(self.training_values) > 1 and float(np.std(self.training_values)) > 1e-6,
            "training_values must hold at least two values that differ by more than a millionth",
        )

    def compute_worked_examples(self) -> Iterator[MeasuredQuantity]:
        values, held_out_value = self.training_values, self.held_out_value
        n = len(values)
        mean = sum(values) / n
        sum_of_squares = sum((value - mean) ** 2 for value in values)
        deviation = math.sqrt(sum_of_squares / (n - 1))

        training = pd.Series(values)
        leak_free = StandardScaler().fit(np.c_[list(values)])
        pooled = StandardScaler().fit(np.c_[[*values, held_out_value]])
        rows = [
            ("training mean", mean, training.mean()),
            ("sample standard deviation", deviation, training.std()),
            (
                "held-out z-score, by the sample standard deviation",
                (held_out_value - mean) / deviation,
                (held_out_value - training.mean()) / training.std(),
            ),
            (
                "held-out z-score, by StandardScaler",
                (held_out_value - mean) / math.sqrt(sum_of_squares / n),
                leak_free.transform([[held_out_value]]).item(),
            ),
            ("pooled mean (leaky)", (n * mean + held_out_value) / (n + 1), pooled.mean_.item()),
        ]
        return (MeasuredQuantity(_EXAMPLE_PANEL, *row) for row in rows)

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        return {
            "training": self._sample_cohort(rng, self.samples, 0),
            "held-out": self._sample_cohort(rng, self.held_out, self.shift),
        }

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        for (name, partition), shift in zip(data.items(), (0, self.shift), strict=True):
            controls, cases = (
                partition.X.to_numpy()[partition.y == label].mean() for label in (0, 1)
            )
            yield MeasuredQuantity(CHECKS_PANEL, f"mean of controls, {name}", shift, controls)
            yield MeasuredQuantity(
                CHECKS_PANEL, f"distance between classes, {name}", self.effect, cases - controls
            )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        partitions = data["training"], data["held-out"]
        scaler_inputs = {
            "scaled on training samples": partitions[0].X,
            "scaled on all samples (leaky)": pd.concat([partition.X for partition in partitions]),
        }
        scores = {}
        for setting, X in scaler_inputs.items():
            scaler = StandardScaler().set_output(transform="pandas").fit(X)
            training, held_out = (
                partition.replace_features(scaler.transform(partition.X))
                for partition in partitions
            )
            scores[setting] = compute_held_out_score(estimator, training, held_out, scorer)
        return scores

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        scores = self.score_estimator(build_logistic_regression(), data, compute_accuracy)
        yield from (
            MeasuredQuantity(_ACCURACY_PANEL, setting, None, score)
            for setting, score in scores.items()
        )
        leak_free, leaky = scores.values()
        yield MeasuredQuantity(_GAIN_PANEL, "accuracy, leaky minus honest", None, leaky - leak_free)

    def _sample_cohort(self, rng: Generator, samples: int, shift: float) -> Dataset:
        y = sample_balanced_outcome(rng, samples)
        values = rng.normal(shift + self.effect * y[:, None], size=(samples, self.features))
        return Dataset(build_feature_block("feature", values), y)
