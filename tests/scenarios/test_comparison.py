import pickle

import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.pipeline import make_pipeline

from leakaudit.scenarios import (
    SCENARIOS,
    EarlyIntegration,
    MisleadingBlock,
    ScenarioError,
    compare,
)
from tests.scenarios.minimum_parameters import MINIMUM_PARAMETERS

ESTIMATORS = {"mine": LogisticRegression()}


def test_compare_returns_paired_scores_per_setting():
    estimators = ESTIMATORS | {"stable only": EarlyIntegration(blocks={"X": "X"})}
    table = compare(estimators, "misleading-block", replicates=5)
    assert table["estimator"].tolist() == ["mine"] * 3 + ["stable only"] * 3
    assert table["setting"].tolist() == ["stable", "uninformative", "reversed"] * 2
    assert table["score"].tolist() == pytest.approx([0.9, 0.5, 0.1, 0.8, 0.8, 0.8], abs=0.02)
    assert table["change"].tolist() == pytest.approx([0, -0.4, -0.8, 0, 0, 0], abs=0.02)
    assert table["difference"].tolist() == pytest.approx([0, 0, 0, -0.1, 0.3, 0.7], abs=0.02)
    assert ((table["low"] < table["score"]) & (table["score"] < table["high"])).all()
    # Scores vary between replicates, but settings share samples, so the paired change for X is
    # zero.
    assert table["change_high"].tolist()[3:] == [0, 0, 0]


@pytest.mark.parametrize("name", SCENARIOS)
def test_compare_does_not_mutate_estimator(name):
    estimator = LinearRegression() if SCENARIOS[name].has_continuous_outcome else RidgeClassifier()
    before = pickle.dumps(estimator)
    table = compare({"mine": estimator}, name, replicates=2, **MINIMUM_PARAMETERS[name])
    assert len(table) > 1
    assert table.notna().all(axis=None)
    assert pickle.dumps(estimator) == before


def test_random_estimator_is_reproducible_with_seed():
    estimators = {"guess": make_pipeline(DummyClassifier(strategy="uniform"))}
    first, repeated, other = (
        compare(estimators, MisleadingBlock(), seed=seed, replicates=2) for seed in (1, 1, 2)
    )
    assert first.equals(repeated)
    assert not first.equals(other)


def test_compare_returns_replicates_with_custom_scoring():
    scenario = MisleadingBlock(z_evaluation=(0.1,))
    table = compare(ESTIMATORS, scenario, scoring="neg_log_loss", replicates=3, summary=False)
    assert table["replicate"].tolist() == [0, 1, 2]
    assert table["score"].mean() == pytest.approx(-1.508, abs=0.1)


@pytest.mark.parametrize(
    ("estimators", "scenario", "options", "message"),
    [
        (LogisticRegression(), "replicates", {}, "give the estimators by name"),
        ({}, "replicates", {}, "give the estimators by name"),
        ({"a": LogisticRegression}, "replicates", {}, "'a' is not a scikit-learn estimator"),
        ({"a": LinearRegression()}, "replicates", {}, "needs a classifier"),
        (ESTIMATORS, "cross-block-interaction", {}, "needs a regressor"),
        (ESTIMATORS, "replicates", {"scoring": "luck"}, "scoring must be"),
        (ESTIMATORS, "replicate", {}, "there is no scenario 'replicate'"),
        ({"a": OutputCodeClassifier(RidgeClassifier())}, "validation-reuse", {}, "a threshold"),
    ],
)
def test_compare_rejects_invalid_arguments(estimators, scenario, options, message):
    with pytest.raises(ScenarioError, match=message):
        compare(estimators, scenario, **options)
