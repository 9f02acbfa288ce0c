"""Simulate a code recorded after diagnosis, and a valid marker with equal association."""

from collections.abc import Iterator
from dataclasses import dataclass

from leakaudit.scenarios.datasets import (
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
from leakaudit.scenarios.parameters import NumberConstraint, build_count_range, define_parameter
from leakaudit.scenarios.quantities import (
    CHECKS_PANEL,
    PROPORTION_LIMITS,
    MeasuredQuantity,
    ResultPanel,
)
from leakaudit.scenarios.scenario import Scenario

_RETROSPECTIVE, _PROSPECTIVE = "in the records", "at prediction time"
_ACCURACY_PANEL = ResultPanel(
    "Accuracy",
    "Logistic regression given one of the two, on the same held-out people: once as their "
    "records end up, and once before any code has been entered.",
    limits=PROPORTION_LIMITS,
)


@dataclass(frozen=True, kw_only=True)
class OutcomeDerivedPredictor(Scenario):
    name = "outcome-derived-predictor"
    title = "A code that is entered after the diagnosis"
    explanation = (
        "In the records, the code and the marker predict equally well, so no score or association "
        "can tell them apart. The code is a leak because of how and when it is made. The marker "
        "earns a question at most."
    )
    rules = ("outcome-in-predictors", "unavailable-predictor", "suspicious-predictor")
    replicates = 50

    samples: int = define_parameter(1000, build_count_range(10), "training samples")
    held_out: int = define_parameter(1000, build_count_range(10), "held-out samples")
    agreement: float = define_parameter(
        0.95,
        NumberConstraint(0.5, 1),
        "probability that the code, or the marker, matches the diagnosis",
    )
    features: int = define_parameter(3, build_count_range(0), "further features, of pure noise")

    def generate_replicate(self, rng: Generator) -> ReplicateData:
        training, held_out = (
            self._sample_cohort(rng, self.samples),
            self._sample_cohort(rng, self.held_out),
        )
        uncoded = held_out.replace_features(held_out.X.assign(code=0.0))
        return {"training": training, _RETROSPECTIVE: held_out, _PROSPECTIVE: uncoded}

    def compute_design_checks(self, data: ReplicateData) -> Iterator[MeasuredQuantity]:
        training = data["training"]
        yield MeasuredQuantity(
            CHECKS_PANEL,
            "prevalence, training",
            compute_prevalence(self.samples),
            training.y.mean(),
        )
        for name, partition in data.items():
            for column in ("marker", "code"):
                agreement_rate = (partition.X[column] == partition.y).mean()
                yield MeasuredQuantity(
                    CHECKS_PANEL,
                    f"{column} agrees, {name}",
                    self._compute_expected_agreement(column, name),
                    agreement_rate,
                )

    def score_estimator(
        self, estimator: Estimator, data: ReplicateData, scorer: ScoringFunction
    ) -> dict[str, float]:
        scores = {}
        for retained, dropped in (("marker", "code"), ("code", "marker")):
            partitions = {
                name: d.replace_features(d.X.drop(columns=dropped)) for name, d in data.items()
            }
            model = fit_clone(estimator, partitions["training"])
            for stage in (_RETROSPECTIVE, _PROSPECTIVE):
                scores[_format_setting_name(retained, stage)] = score_model(
                    model, partitions[stage], scorer
                )
        return scores

    def measure_replicate(self, data: ReplicateData, rng: Generator) -> Iterator[MeasuredQuantity]:
        scores = self.score_estimator(build_logistic_regression(), data, compute_accuracy)
        for column in ("marker", "code"):
            for stage in (_RETROSPECTIVE, _PROSPECTIVE):
                setting = _format_setting_name(column, stage)
                yield MeasuredQuantity(
                    _ACCURACY_PANEL,
                    setting,
                    self._compute_expected_agreement(column, stage),
                    scores[setting],
                )

    def _compute_expected_agreement(self, column: str, partition: str) -> float:
        is_unrecorded = (column, partition) == ("code", _PROSPECTIVE)
        return 1 - compute_prevalence(self.held_out) if is_unrecorded else self.agreement

    def _sample_cohort(self, rng: Generator, samples: int) -> Dataset:
        y = sample_balanced_outcome(rng, samples)
        marker, code = (compute_noisy_signs(y, self.agreement, rng.random((2, samples))) + 1) / 2
        noise = build_feature_block("noise", rng.standard_normal((samples, self.features)))
        return Dataset(noise.assign(marker=marker, code=code), y)


def _format_setting_name(column: str, stage: str) -> str:
    return f"{column}, {stage}" + (
        " (leaky)" if (column, stage) == ("code", _RETROSPECTIVE) else ""
    )
