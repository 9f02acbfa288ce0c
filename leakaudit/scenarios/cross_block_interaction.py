"""Simulate an outcome that depends on products of features from two blocks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from leakaudit.scenarios.datasets import (
    Array,
    Dataset,
    Generator,
    ReplicateData,
    build_feature_block,
    compute_correlation,
)
from leakaudit.scenarios.fitting import Estimator, ScoringFunction, compute_held_out_score
from leakaudit.scenarios.interaction_examples import (
    compute_factorial_example,
    sample_correlated_normals,
    simulate_feature_pair,
)
from leakaudit.scenarios.parameters import (
    NON_NEGATIVE,
    ListConstraint,
    NumberConstraint,
    PairConstraint,
    build_count_range,
    define_parameter,
    require_condition,
)
from leakaudit.scenarios.quantities import CHECKS_PANEL, MeasuredQuantity, ResultPanel
from leakaudit.scenarios.scenario import Scenario

FeaturePairs = Sequence[tuple[int, int]]

_ERROR_PANEL = ResultPanel(
    "Held-out mean squared error",
    "Three learners on the same subjects: least squares without and with the declared products, "
    "and a support vector machine with a Gaussian kernel, which is not told the pairs.",
    limits=(0, math.inf),
)
_GAIN_PANEL = ResultPanel("Error removed", "Against the additive learner, paired by replicate.")
_SCREENING_PANEL = ResultPanel(
    "Held-out R² on a shuffled outcome",
    "Least squares with the products that correlate best with the outcome. Nothing can be "
    "predicted, so an honest score is at most 0, apart from chance.",
)


@dataclass(frozen=True, kw_only=True)
class CrossBlockInteraction(Scenario):
    name = "cross-block-interaction"
    title = "A signal that lies in products across blocks"
    explanation = (
        "Putting blocks side by side does not let a linear model see their products. Forming "
        "products before the split works row by row, and is clean. Screening them against the "
        "outcome on all samples is a leak."
    )
    rules = ("outcome-filter",)
    replicates = 30
    has_continuous_outcome = True

    samples: int = define_parameter(400, build_count_range(10), "training subjects")
    held_out: int = define_parameter(400, build_count_range(10), "held-out subjects")
    a_features: int = define_parameter(
        10, build_count_range(1), "standard normal features in block A"
    )
    b_features: int = define_parameter(
        10, build_count_range(1), "standard normal features in block B"
    )
    pairs: tuple[tuple[int, int], ...] = define_parameter(
        ((1, 1), (2, 3), (4, 5)),
        ListConstraint(PairConstraint(build_count_range(1))),
        "features of A and B that interact, numbered from 1",
    )
    strength: float = define_parameter(1.5, NumberConstraint(), "coefficient of each product")
    a_effect: float = define_parameter(
        0.5, NumberConstraint(), "main effect of each interacting feature of A"
    )
    b_effect: float = define_parameter(
        -0.25, NumberConstraint(), "main effect of each interacting feature of B"
    )
    correlation: float = define_parameter(
        0.6,
        NumberConstraint(-1, 1, is_exclusive=True),
        "between features of A and B that have the same number",
    )
    noise: float = define_parameter(1.0, NON_NEGATIVE, "standard deviation of the error")
    screened: int = define_parameter(
        10, build_count_range(1), "products that screening keeps, at most"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_condition(
            0 < len(self.pairs) == len(set(self.pairs)),
            "pairs must hold one or more pairs, none of them twice",
        )
        for a, b in self.pairs:
            require_condition(
                a <= self.a_features and b <= self.b_features,
                f"pairs holds {a}:{b}, which is beyond a_features or b_features",
            )

    def compute_worked_examples(self) -> Iterator[MeasuredQuantity]:
        return compute_factorial_example()

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        sizes = {"training": self.samples, "held-out": self.held_out}
        return {name: self._sample_subjects(rng, size) for name, size in sizes.items()}

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        training = data["training"]
        blocks = self._split_feature_blocks(training)
        for name, values in zip("AB", blocks, strict=True):
            yield MeasuredQuantity(CHECKS_PANEL, f"mean of block {name}", 0, values.mean())
            yield MeasuredQuantity(
                CHECKS_PANEL, f"scale of block {name}", 1, math.sqrt(np.mean(values**2))
            )
        for i, j in self.pairs:
            a, b = blocks[0][:, i - 1], blocks[1][:, j - 1]
            yield from self._check_feature_pair(
                f"A_{i} and B_{j}", a, b, self.correlation * (i == j)
            )
        errors = training.get_annotation("error")
        yield MeasuredQuantity(CHECKS_PANEL, "mean of the error", 0, errors.mean())
        yield MeasuredQuantity(
            CHECKS_PANEL, "scale of the error", self.noise, math.sqrt(np.mean(errors**2))
        )
        yield from self._check_design_matrix(training)

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        products = {
            "features only": (),
            "declared products": self.pairs,
        } | self._screen_products_per_setting(data)
        return {
            setting: self._score_with_product_features(estimator, data, pairs, scorer)
            for setting, pairs in products.items()
        }

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        yield from simulate_feature_pair(rng, self.strength, self.correlation, self.noise)
        yield from self._compare_learners(data)
        shuffled = {
            name: replace(partition, y=rng.permutation(partition.y))
            for name, partition in data.items()
        }
        for setting, pairs in self._screen_products_per_setting(shuffled).items():
            score = self._score_with_product_features(
                LinearRegression(), shuffled, pairs, get_scorer("r2")
            )
            yield MeasuredQuantity(_SCREENING_PANEL, setting, None, score)

    def _compare_learners(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        additive = self._score_with_product_features(
            LinearRegression(), data, (), _compute_mean_squared_error
        )
        explicit = self._score_with_product_features(
            LinearRegression(), data, self.pairs, _compute_mean_squared_error
        )
        flexible = self._score_with_product_features(
            make_pipeline(StandardScaler(), SVR(C=30)), data, (), _compute_mean_squared_error
        )
        additive_error = self._compute_expected_error(0, self._compute_interaction_variance())
        explicit_error = self._compute_expected_error(len(self.pairs), 0)
        gain = (
            None
            if additive_error is None or explicit_error is None
            else additive_error - explicit_error
        )
        yield MeasuredQuantity(_ERROR_PANEL, "additive", additive_error, additive)
        yield MeasuredQuantity(_ERROR_PANEL, "explicit products", explicit_error, explicit)
        yield MeasuredQuantity(_ERROR_PANEL, "flexible", None, flexible)
        yield MeasuredQuantity(_GAIN_PANEL, "explicit products", gain, additive - explicit)
        yield MeasuredQuantity(_GAIN_PANEL, "flexible", None, additive - flexible)

    def _compute_interaction_variance(self) -> float:
        """Return the variance of the sum of the interaction terms.

        By Isserlis' theorem, A_i B_j covaries only with itself and with A_j B_i.
        """
        mirrored = sum((j, i) in self.pairs for i, j in self.pairs)
        return self.strength**2 * (len(self.pairs) + self.correlation**2 * mirrored)

    def _compute_expected_error(self, product_count: int, omitted_variance: float) -> float | None:
        """Return the expected held-out MSE of least squares, to first order in `1 / samples`.

        `omitted_variance` is the variance of the products that the model omits. They act as
        heteroscedastic noise, largest at extreme feature values, which adds as much error as four
        more coefficients. Return None if `samples` is too small for the approximation.
        """
        n, slopes = self.samples, self.a_features + self.b_features + product_count
        if n < 2 * (slopes + 2):
            return None
        inflation = (1 + 1 / n) * (n - 2) / (n - slopes - 2)
        return (self.noise**2 + omitted_variance) * inflation + 4 * omitted_variance / n

    def _check_feature_pair(
        self, pair: str, a: Array, b: Array, rho: float
    ) -> Iterator[MeasuredQuantity]:
        yield MeasuredQuantity(
            CHECKS_PANEL, f"correlation of {pair}", rho, compute_correlation(a, b)
        )
        for first, second in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
            proportion = 1 / 4 + first * second * math.asin(rho) / (2 * math.pi)
            quadrant_count = np.count_nonzero((first * a > 0) & (second * b > 0))
            label = f"subjects with {pair} in cell ({first:+}, {second:+})"
            yield MeasuredQuantity(
                CHECKS_PANEL, label, self.samples * proportion, int(quadrant_count)
            )

    def _check_design_matrix(self, training: Dataset) -> Iterator[MeasuredQuantity]:
        design = np.c_[np.ones(len(training.y)), self._add_product_features(training, self.pairs).X]
        rank = int(np.linalg.matrix_rank(design))
        yield MeasuredQuantity(
            CHECKS_PANEL, f"rank of the {design.shape[1]} columns", min(design.shape), rank
        )
        if design.shape[0] >= design.shape[1]:
            yield MeasuredQuantity(
                CHECKS_PANEL, "condition number", None, float(np.linalg.cond(design))
            )
            slopes = np.linalg.lstsq(design, training.y)[0][-len(self.pairs) :]
            yield MeasuredQuantity(
                CHECKS_PANEL, "fitted coefficient of a product", self.strength, slopes.mean()
            )

    def _sample_subjects(self, rng: Generator, size: int) -> Dataset:
        a = rng.standard_normal((size, max(self.a_features, self.b_features)))
        b = sample_correlated_normals(rng, a[:, : self.b_features], self.correlation)
        a = a[:, : self.a_features]
        i, j = np.transpose(self.pairs) - 1
        main_effect = self.a_effect * a[:, np.unique(i)].sum(1) + self.b_effect * b[
            :, np.unique(j)
        ].sum(1)
        error = rng.normal(0, self.noise, size)
        y = 1 + main_effect + self.strength * (a[:, i] * b[:, j]).sum(1) + error
        X = pd.concat([build_feature_block("A", a), build_feature_block("B", b)], axis=1)
        return Dataset(X, y, pd.DataFrame({"error": error}))

    def _split_feature_blocks(self, partition: Dataset) -> list[Array]:
        return np.hsplit(partition.X.to_numpy(), [self.a_features])

    def _add_product_features(self, partition: Dataset, pairs: FeaturePairs) -> Dataset:
        a, b = self._split_feature_blocks(partition)
        products = {f"A_{i}*B_{j}": a[:, i - 1] * b[:, j - 1] for i, j in pairs}
        table = pd.DataFrame(products, index=partition.X.index)
        return partition.replace_features(pd.concat([partition.X, table], axis=1))

    def _score_with_product_features(
        self,
        estimator: Estimator,
        data: ReplicateData,
        pairs: FeaturePairs,
        scorer: ScoringFunction,
    ) -> float:
        training, held_out = (
            self._add_product_features(partition, pairs) for partition in data.values()
        )
        return compute_held_out_score(estimator, training, held_out, scorer)

    def _screen_products_per_setting(self, data: ReplicateData) -> dict[str, FeaturePairs]:
        partitions = data.values()
        pooled = Dataset(
            pd.concat([p.X for p in partitions]), np.concatenate([p.y for p in partitions])
        )
        return {
            "products screened on training samples": self._screen_products(data["training"]),
            "products screened on all samples (leaky)": self._screen_products(pooled),
        }

    def _screen_products(self, partition: Dataset) -> FeaturePairs:
        """Return the `screened` feature pairs whose products correlate most with the outcome.

        The correlations are computed from `partition` without materializing every product.
        """
        a, b = self._split_feature_blocks(partition)
        covariance = (a.T * (partition.y - partition.y.mean())) @ b
        variance = (a**2).T @ b**2 - (a.T @ b) ** 2 / len(a)
        top_indices = np.argsort(-(covariance**2) / variance, axis=None)[: self.screened]
        return [(int(k) // self.b_features + 1, int(k) % self.b_features + 1) for k in top_indices]


def _compute_mean_squared_error(model: Estimator, X: pd.DataFrame, y: Array) -> float:
    return float(np.mean((model.predict(X) - y) ** 2))
