import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV

from leakaudit.scenarios import (
    BlockSelection,
    EarlyIntegration,
    IntermediateIntegration,
    LateIntegration,
    MisleadingBlock,
)

DATA = MisleadingBlock(samples=300, x_features=3, z_features=4, noise=0.3).generate()
X, Y = DATA["training"].X, DATA["training"].y

parametrize_strategies = pytest.mark.parametrize(
    "strategy", [EarlyIntegration, IntermediateIntegration, LateIntegration, BlockSelection]
)


@parametrize_strategies
def test_strategy_supports_grid_search_clone_and_pickle(strategy):
    search = GridSearchCV(strategy(RidgeClassifier()), {"learner__alpha": [0.1, 1]}, cv=2)
    best = pickle.loads(pickle.dumps(search.fit(X, Y).best_estimator_))
    assert best.score(DATA["stable"].X, DATA["stable"].y) > 0.85
    assert not hasattr(best, "predict_proba")
    assert not hasattr(best.learner, "coef_")
    with pytest.raises(NotFittedError):
        clone(best).predict(X)


@parametrize_strategies
def test_blocks_accept_prefixes_patterns_names_and_indices(strategy):
    by_prefix = strategy().fit(X, Y).predict_proba(X)
    named = strategy(blocks={"X": ["X_1", "X_2", "X_3"], "Z": "Z_*"}).fit(X, Y)
    numbered = strategy(blocks={"X": range(3), "Z": range(3, 7)}).fit(X.to_numpy(), Y)
    assert np.allclose(named.predict_proba(X), by_prefix)
    assert np.allclose(numbered.predict_proba(X.to_numpy()), by_prefix)


@pytest.mark.parametrize(
    ("model", "inputs"),
    [(EarlyIntegration(), 7), (IntermediateIntegration(), 4), (LateIntegration(), 2)],
)
def test_final_learner_input_width_matches_strategy(model, inputs):
    inner = clone(model).fit(X, Y).model_
    last = inner.final_estimator_ if isinstance(model, LateIntegration) else inner[-1]
    assert last.n_features_in_ == inputs


@pytest.mark.parametrize(("z_agreement", "chosen"), [(0.95, "Z"), (0.6, "X")])
def test_block_selection_maximizes_training_accuracy(z_agreement, chosen):
    training = MisleadingBlock(z_agreement=z_agreement).generate()["training"]
    model = BlockSelection().fit(training.X, training.y)
    assert model.block_ == chosen
    assert np.array_equal(model.predict(training.X), training.X[chosen] > 0)


@pytest.mark.parametrize("columns", ["rna_*", ["X_1", "X_9"], [7], []])
def test_unknown_block_columns_are_rejected(columns):
    with pytest.raises(ValueError, match="block 'rna' must name"):
        EarlyIntegration(blocks={"rna": columns}).fit(X, Y)


def test_array_input_requires_explicit_blocks():
    with pytest.raises(ValueError, match="no column names"):
        LateIntegration().fit(X.to_numpy(), Y)


def test_predict_rejects_reordered_columns():
    with pytest.raises(ValueError, match="same order"):
        EarlyIntegration().fit(X, Y).predict(X.iloc[:, ::-1])
