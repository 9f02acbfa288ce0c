"""Score user-supplied estimators in each evaluation setting of a scenario."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.metrics import get_scorer, get_scorer_names

from leakaudit.scenarios.fitting import Estimator, ScoringFunction
from leakaudit.scenarios.parameters import require_condition
from leakaudit.scenarios.quantities import compute_mean_and_interval
from leakaudit.scenarios.registry import configure_scenario
from leakaudit.scenarios.scenario import Scenario
from leakaudit.scenarios.simulation import ProgressWrapper

_COLUMNS = [
    *("estimator", "setting"),
    *("score", "low", "high"),
    *("change", "change_low", "change_high"),
    *("difference", "difference_low", "difference_high"),
]


def compare(
    estimators: Mapping[str, Estimator],
    scenario: str | Scenario,
    *,
    seed: int = 0,
    replicates: int | None = None,
    scoring: str | ScoringFunction | None = None,
    summary: bool = True,
    progress: ProgressWrapper = iter,
    **parameters: Any,
) -> pd.DataFrame:
    """Fit clones of `estimators` to the same samples, and score them in each setting.

    The result has one row per estimator and setting. `score` is the mean across replicates.
    `change` is relative to the same estimator in the first setting, and `difference` to the first
    estimator in the same setting. Both are paired by replicate, and all three have 95% confidence
    intervals. If `summary` is false, the result has one row per replicate's score instead.

    `scoring` is a scikit-learn scorer or its name. The default is accuracy, or R² for a continuous
    outcome.
    """
    configured = configure_scenario(scenario, parameters)
    _check_estimators(estimators, configured)
    scorer = _resolve_scorer(scoring or ("r2" if configured.has_continuous_outcome else "accuracy"))
    rows = []
    for replicate, rng in enumerate(progress(configured.spawn_generators(seed, replicates))):
        data, random_state = configured.generate_replicate(rng), int(rng.integers(2**31))
        for name, estimator in estimators.items():
            scores = configured.score_estimator(
                _clone_with_seed(estimator, random_state), data, scorer
            )
            rows += [(name, setting, replicate, score) for setting, score in scores.items()]
    table = pd.DataFrame(rows, columns=["estimator", "setting", "replicate", "score"])
    return _summarize_scores(table) if summary else table


def _check_estimators(estimators: Mapping[str, Estimator], scenario: Scenario) -> None:
    require_condition(
        isinstance(estimators, Mapping) and len(estimators) > 0,
        "give the estimators by name, as in {'mine': LogisticRegression()}",
    )
    required_type, is_wrong_type = (
        ("regressor", is_classifier)
        if scenario.has_continuous_outcome
        else ("classifier", is_regressor)
    )
    for name, estimator in estimators.items():
        require_condition(
            isinstance(estimator, BaseEstimator), f"{name!r} is not a scikit-learn estimator object"
        )
        require_condition(
            not is_wrong_type(estimator),
            f"{scenario.name} needs a {required_type}, and {name!r} is not one",
        )


def _resolve_scorer(scoring: str | ScoringFunction) -> ScoringFunction:
    require_condition(
        callable(scoring) or scoring in get_scorer_names(),
        f"scoring must be a function or the name of a scikit-learn scorer, not {scoring!r}",
    )
    scorer: ScoringFunction = get_scorer(scoring)
    return scorer


def _clone_with_seed(estimator: Estimator, random_state: int) -> Estimator:
    """Return a clone of `estimator` with every unset seed parameter set to `random_state`."""
    copy = clone(estimator)
    unset = [
        key
        for key, value in copy.get_params().items()
        if key.rpartition("__")[2] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unset, random_state))


def _summarize_scores(table: pd.DataFrame) -> pd.DataFrame:
    groups = table.groupby(["estimator", "setting"], sort=False)["score"]
    scores = {key: group.to_numpy() for key, group in groups}
    first_estimator, first_setting = next(iter(scores))
    rows = [
        (
            estimator,
            setting,
            *compute_mean_and_interval(values),
            *compute_mean_and_interval(values - scores[estimator, first_setting]),
            *compute_mean_and_interval(values - scores[first_estimator, setting]),
        )
        for (estimator, setting), values in scores.items()
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
