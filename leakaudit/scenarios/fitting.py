"""Fit and score estimators on generated data. Estimators are cloned before fitting."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from leakaudit.scenarios.datasets import Dataset

Estimator = Any
ScoringFunction = Callable[[Estimator, Any, Any], float]


def build_logistic_regression(penalty: float = 1.0) -> Estimator:
    model = LogisticRegression(max_iter=1000)
    has_alpha = hasattr(model, "alpha")  # scikit-learn 1.10 warns of `C`, and 1.9 has no `alpha`
    return model.set_params(**{"alpha": penalty} if has_alpha else {"C": 1 / penalty})


def compute_accuracy(model: Estimator, X: Any, y: Any) -> float:
    return float(np.mean(model.predict(X) == y))


def fit_clone(estimator: Estimator, training: Dataset) -> Estimator:
    model = clone(estimator)
    model.fit(training.X, training.y)
    return model


def score_model(model: Estimator, held_out: Dataset, scorer: ScoringFunction) -> float:
    return float(scorer(model, held_out.X, held_out.y))


def compute_held_out_score(
    estimator: Estimator, training: Dataset, held_out: Dataset, scorer: ScoringFunction
) -> float:
    return score_model(fit_clone(estimator, training), held_out, scorer)
