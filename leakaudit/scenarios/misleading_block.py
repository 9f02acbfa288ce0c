"""Simulate a feature block whose association with the outcome shifts after training."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from leakaudit.scenarios.datasets import (
    Array,
    Dataset,
    Generator,
    ReplicateData,
    build_feature_block,
    compute_noisy_signs,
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
from leakaudit.scenarios.integration import (
    BlockSelection,
    EarlyIntegration,
    IntermediateIntegration,
    LateIntegration,
)
from leakaudit.scenarios.parameters import (
    NON_NEGATIVE,
    PROBABILITY,
    ListConstraint,
    NumberConstraint,
    build_count_range,
    define_parameter,
)
from leakaudit.scenarios.quantities import (
    CHECKS_PANEL,
    PROPORTION_LIMITS,
    MeasuredQuantity,
    ResultPanel,
)
from leakaudit.scenarios.scenario import Scenario
from leakaudit.scenarios.sign_rules import (
    compute_expected_accuracy,
    compute_expected_log_loss,
    compute_optimal_weight,
)

_OPEN_UNIT_INTERVAL = NumberConstraint(0, 1, is_exclusive=True)
_NEGLIGIBLE_PENALTY = 1e-6
_DEFAULT_BLOCK_SIZE = 10
_SIGNS_BY_DECISION_RULE = {"X alone": "X", "Z alone": "Z", "X and Z": "XZ"}
_INTEGRATION_ESTIMATORS = {
    "early": EarlyIntegration(),
    "intermediate": IntermediateIntegration(),
    "late": LateIntegration(),
}

_EXAMPLE_PANEL = ResultPanel(
    "Worked examples",
    "100 evaluation cases in which X is right 80 times and Z = -X, under fixed rules that predict "
    "a case where the score is positive. Then 200 training cases, and a learner for each block.",
    is_plotted=False,
)
_WEIGHTS_PANEL = ResultPanel(
    "Weights", "Logistic regression on both signs, beside the ideal log odds."
)
_ACCURACY_PANEL = ResultPanel(
    "Accuracy", "Logistic regression on the signs, beside the ideal rule.", limits=PROPORTION_LIMITS
)
_LOG_LOSS_PANEL = ResultPanel("Log loss", "The same rules. A confident mistake costs most.")
_SELECTION_PANEL = ResultPanel(
    "Choosing a block",
    "Training accuracy cannot show whether an association will last. Evaluation labels can, but "
    "using them is a leak.",
)
_INTEGRATION_PANEL = ResultPanel(
    "Integration of the signs",
    "Accuracy, with logistic regression as every learner. No timing protects against the shift.",
    limits=PROPORTION_LIMITS,
)


@dataclass(frozen=True, kw_only=True)
class MisleadingBlock(Scenario):
    name = "misleading-block"
    title = "A block whose association does not last"
    explanation = (
        "X keeps its association with the outcome, while that of Z changes after training. A "
        "model that leans on Z then fails, however honestly it was fitted. This is shift, not "
        "leakage: the leak would be to choose the block with the evaluation labels."
    )
    rules = ("block-shift",)

    samples: int = define_parameter(5000, build_count_range(20), "training samples")
    held_out: int = define_parameter(
        5000, build_count_range(10), "samples in each evaluation setting"
    )
    x_agreement: float = define_parameter(
        0.8, _OPEN_UNIT_INTERVAL, "probability that X agrees with the outcome"
    )
    z_agreement: float = define_parameter(0.9, _OPEN_UNIT_INTERVAL, "the same for Z, in training")
    z_evaluation: tuple[float, ...] = define_parameter(
        (),
        ListConstraint(PROBABILITY),
        "the same for Z in each setting; if empty: stable, uninformative and reversed",
    )
    x_features: int = define_parameter(
        1, build_count_range(1), "features in block X; a block of one is the sign"
    )
    z_features: int = define_parameter(1, build_count_range(1), "features in block Z")
    noise: float = define_parameter(
        1.0, NON_NEGATIVE, "standard deviation of a feature around its block's sign"
    )

    @property
    def z_agreement_by_setting(self) -> dict[str, float]:
        """The probability that Z agrees with the outcome, keyed by evaluation setting."""
        default_levels = {
            "stable": self.z_agreement,
            "uninformative": 0.5,
            "reversed": 1 - self.z_agreement,
        }

        def get_setting_name(level: float) -> str:
            names = (
                name
                for name, default_level in default_levels.items()
                if math.isclose(level, default_level)
            )
            return next(names, f"agreement {level}")

        return {
            get_setting_name(level): level for level in self.z_evaluation or default_levels.values()
        }

    def compute_worked_examples(self) -> Iterator[MeasuredQuantity]:
        y = np.arange(100) % 2
        x = _build_signs_with_correct_prefix(y, 80)
        for rule, z_weight, correct_count in (
            ("1.386 X", 0, 80),
            ("1.386 X + 1.600 Z", 1.6, 100 - 80),
        ):
            observed = np.mean((1.386 * x + z_weight * -x > 0) == y)
            yield MeasuredQuantity(
                _EXAMPLE_PANEL, f"100 cases, accuracy of {rule}", correct_count / 100, observed
            )
        y = np.arange(200) % 2
        counts = {"X": 160, "Z": 180}
        signs = pd.DataFrame(
            {
                name: _build_signs_with_correct_prefix(y, correct_count)
                for name, correct_count in counts.items()
            }
        )
        for name, score in BlockSelection().fit(signs, y).scores_.items():
            label = f"200 cases, training accuracy of {name}"
            yield MeasuredQuantity(_EXAMPLE_PANEL, label, counts[name] / 200, score)

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        training = self._sample_sign_datasets(rng, self.samples, {"training": self.z_agreement})
        signs = training | self._sample_sign_datasets(
            rng, self.held_out, self.z_agreement_by_setting
        )
        return self._expand_signs_to_blocks(rng, signs, self.x_features, self.z_features)

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        for name, level in ({"training": self.z_agreement} | self.z_agreement_by_setting).items():
            partition = data[name]
            yield MeasuredQuantity(
                CHECKS_PANEL,
                f"prevalence, {name}",
                compute_prevalence(len(partition.y)),
                partition.y.mean(),
            )
            for sign, expected in (("X", self.x_agreement), ("Z", level)):
                agreement_rate = (partition.get_annotation(sign) == 2 * partition.y - 1).mean()
                yield MeasuredQuantity(
                    CHECKS_PANEL, f"{sign} agrees, {name}", expected, agreement_rate
                )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        return self._compute_scores_by_setting(fit_clone(estimator, data["training"]), data, scorer)

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        signs = {
            name: partition.replace_features(partition.annotations)
            for name, partition in data.items()
        }
        rules = list(self._evaluate_decision_rules(signs))
        yield from rules
        yield from self._evaluate_block_selection(
            signs, {f.label: f.observed for f in rules if f.panel is _ACCURACY_PANEL}
        )
        for timing, estimator in _INTEGRATION_ESTIMATORS.items():
            for setting, score in self.score_estimator(estimator, signs, compute_accuracy).items():
                expected = compute_expected_accuracy(
                    *self._get_weights_and_agreements("XZ", setting)
                )
                yield MeasuredQuantity(_INTEGRATION_PANEL, f"{timing}, {setting}", expected, score)
        yield from self._evaluate_block_integration(data, rng)

    def _evaluate_decision_rules(self, signs: ReplicateData) -> Iterator[MeasuredQuantity]:
        for rule, sign_names in _SIGNS_BY_DECISION_RULE.items():
            partitions = {
                name: partition.replace_features(partition.X[list(sign_names)])
                for name, partition in signs.items()
            }
            model = fit_clone(
                build_logistic_regression(_NEGLIGIBLE_PENALTY), partitions["training"]
            )
            losses = self._compute_scores_by_setting(model, partitions, _compute_log_loss)
            for setting, score in self._compute_scores_by_setting(
                model, partitions, compute_accuracy
            ).items():
                label, ideal = (
                    f"{rule}, {setting}",
                    self._get_weights_and_agreements(sign_names, setting),
                )
                yield MeasuredQuantity(
                    _ACCURACY_PANEL, label, compute_expected_accuracy(*ideal), score
                )
                yield MeasuredQuantity(
                    _LOG_LOSS_PANEL, label, compute_expected_log_loss(*ideal), losses[setting]
                )
            if len(sign_names) > 1:
                for sign, weight in zip(sign_names, model.coef_[0], strict=True):
                    yield MeasuredQuantity(
                        _WEIGHTS_PANEL, sign, self._optimal_weights[sign], weight
                    )

    def _evaluate_block_selection(
        self, signs: ReplicateData, accuracies: dict[str, float]
    ) -> Iterator[MeasuredQuantity]:
        model = fit_clone(BlockSelection(), signs["training"])
        weight_difference = abs(self._optimal_weights["Z"]) - abs(self._optimal_weights["X"])
        z_probability = (
            0.5
            if math.isclose(weight_difference, 0, abs_tol=1e-9)
            else float(weight_difference > 0)
        )
        yield MeasuredQuantity(
            _SELECTION_PANEL,
            "share of training sets that pick Z",
            z_probability,
            model.block_ == "Z",
        )
        for setting, score in self._compute_scores_by_setting(
            model, signs, compute_accuracy
        ).items():
            ideal_x, ideal_z = (
                compute_expected_accuracy(*self._get_weights_and_agreements(sign, setting))
                for sign in "XZ"
            )
            x, z = (accuracies[f"{sign} alone, {setting}"] for sign in "XZ")
            ideal = ideal_x + z_probability * (ideal_z - ideal_x)
            rows = [
                ("accuracy, chosen in training", ideal, score),
                ("its loss against X alone", ideal_x - ideal, x - score),
                ("accuracy, chosen in evaluation (leaky)", max(ideal_x, ideal_z), max(x, z)),
            ]
            yield from (
                MeasuredQuantity(_SELECTION_PANEL, f"{label}, {setting}", *pair)
                for label, *pair in rows
            )

    def _evaluate_block_integration(
        self, data: ReplicateData, rng: Generator
    ) -> Iterator[MeasuredQuantity]:
        sizes = self.x_features, self.z_features
        if sizes == (1, 1):
            sizes = _DEFAULT_BLOCK_SIZE, _DEFAULT_BLOCK_SIZE
            data = self._expand_signs_to_blocks(rng, data, *sizes)
        note = "Accuracy, with X replaced by {} noisy features and Z by {}.".format(*sizes)
        panel = ResultPanel("Integration of blocks of features", note, limits=PROPORTION_LIMITS)
        for strategy, estimator in (
            _INTEGRATION_ESTIMATORS | {"block selection": BlockSelection()}
        ).items():
            for setting, score in self.score_estimator(estimator, data, compute_accuracy).items():
                yield MeasuredQuantity(panel, f"{strategy}, {setting}", None, score)

    @property
    def _optimal_weights(self) -> dict[str, float]:
        return {
            "X": compute_optimal_weight(self.x_agreement),
            "Z": compute_optimal_weight(self.z_agreement),
        }

    def _get_weights_and_agreements(
        self, sign_names: str, setting: str
    ) -> tuple[list[float], list[float]]:
        """Return the optimal weights of `sign_names` and their agreement rates in `setting`."""
        agreements = {"X": self.x_agreement, "Z": self.z_agreement_by_setting[setting]}
        return [self._optimal_weights[sign] for sign in sign_names], [
            agreements[sign] for sign in sign_names
        ]

    def _compute_scores_by_setting(
        self, model: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        return {
            setting: score_model(model, data[setting], scorer)
            for setting in self.z_agreement_by_setting
        }

    def _sample_sign_datasets(
        self, rng: Generator, samples: int, levels: dict[str, float]
    ) -> dict[str, Dataset]:
        """Return one dataset per entry of `levels`, with the same subjects and only Z differing."""
        y = sample_balanced_outcome(rng, samples)
        x, uniform = (
            compute_noisy_signs(y, self.x_agreement, rng.random(samples)),
            rng.random(samples),
        )
        tables = {
            name: pd.DataFrame({"X": x, "Z": compute_noisy_signs(y, level, uniform)})
            for name, level in levels.items()
        }
        return {name: Dataset(signs, y, signs) for name, signs in tables.items()}

    def _expand_signs_to_blocks(
        self, rng: Generator, signs: ReplicateData, x_features: int, z_features: int
    ) -> ReplicateData:
        blocks: dict[str, list[pd.DataFrame]] = {name: [] for name in signs}
        for sign, size in (("X", x_features), ("Z", z_features)):
            training, held_out = (
                rng.normal(0, self.noise, (rows, size)) for rows in (self.samples, self.held_out)
            )
            for name, partition in signs.items():
                values = partition.X[[sign]].to_numpy() + (
                    training if name == "training" else held_out
                )
                blocks[name].append(
                    build_feature_block(sign, values) if size > 1 else partition.X[[sign]]
                )
        return {
            name: partition.replace_features(pd.concat(blocks[name], axis=1))
            for name, partition in signs.items()
        }


def _build_signs_with_correct_prefix(y: Array, correct_count: int) -> Array:
    return compute_noisy_signs(y, correct_count, np.arange(len(y)))


def _compute_log_loss(model: Estimator, X: pd.DataFrame, y: Array) -> float:
    return float(np.logaddexp(0, (1 - 2 * y) * model.decision_function(X)).mean())
