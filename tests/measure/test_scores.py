"""Tests that the corrected score uses the same folds and metric as the analysis."""

import pytest

from tests.measure.analyses import HOLD_OUT, SELECT, START, compute_reference_score

PIPELINE = "model = make_pipeline(SelectKBest(k=5), model)\n"
SCORES = {
    "workers": ("accuracy", "honest = cross_val_score(model, X, y, cv=cv, n_jobs=2).mean()"),
    "several metrics": (
        "f1",
        "honest = cross_validate(model, X, y, cv=cv, scoring=['f1', 'recall'])['test_f1'].mean()",
    ),
    "cross_val_predict": (
        "roc_auc",
        "p = cross_val_predict(model, X, y, cv=cv, method='predict_proba')\n"
        "honest = roc_auc_score(y, p[:, 1])",
    ),
    "a buffer": (
        "root mean squared error",
        "p = np.zeros(60)\nfor a, b in cv.split(X, y):\n"
        "    p[b] = model.fit(X[a], y[a]).predict_proba(X[b])[:, 1]\n"
        "honest = np.sqrt(np.mean((p - y) ** 2))",
    ),
    "lists": (
        "f1",
        "truth, guess = [], []\nfor a, b in cv.split(X, y):\n"
        "    guess.extend(model.fit(X[a], y[a]).predict(X[b]))\n    truth.extend(y[b])\n"
        "honest = f1_score(truth, guess, average='macro')",
    ),
    "a comparison in each fold": (
        "accuracy",
        "hits = []\nfor a, b in cv.split(X, y):\n"
        "    hits.append((model.fit(X[a], y[a]).predict(X[b]) == y[b]).mean())\n"
        "honest = np.mean(hits)",
    ),
    "a search": (
        "accuracy",
        "key = next(name for name in model.get_params() if name.endswith('C'))\n"
        "honest = GridSearchCV(model, {key: [0.01, 10]}, cv=cv).fit(X, y).best_score_",
    ),
}


@pytest.mark.parametrize(("metric", "score"), SCORES.values(), ids=SCORES)
def test_corrected_score_uses_original_metric_and_folds(run_measured, metric, score):
    report = run_measured(f"{SELECT}{score}\nprint(honest)\n").report
    leak = next(leak for leak in report.leaks() if leak.rule == "outcome-filter")
    assert leak.not_measured is None
    expected = [compute_reference_score(start + score) for start in (SELECT, PIPELINE)]
    assert [leak.impact.reported, leak.impact.honest] == pytest.approx(expected)
    assert (leak.impact.metric, leak.impact.folds, leak.impact.of_folds) == (metric, 3, 3)


def test_folds_above_limit_are_subsampled(run_measured):
    code = SELECT + "print(cross_val_score(model, X, y, cv=LeaveOneOut()).mean())\n"
    run = run_measured(code, max_folds=2)
    assert (run.impact.folds, run.impact.of_folds) == (2, 60)
    assert "3 reruns took" in run.err


def test_method_identifies_which_score_was_measured(run_measured):
    code = "for C in (1, 9):\n    print(cross_val_score(LogisticRegression(C=C), X, y, cv=2))\n"
    line = (START + SELECT + code).count("\n")
    assert run_measured(SELECT + code).impact.method.endswith(f"score 1 of 2 at line {line}")


def test_unseeded_data_and_splits_are_replayed(run_measured, project):
    code = """
import random
X = np.random.default_rng().normal(size=(60, 40)) * random.Random().uniform(1, 2) + random.random()
np.save("X.npy", X)
X = SelectKBest(k=5).fit_transform(X, y)
tr, te = train_test_split(np.arange(60))
np.savez("split.npz", tr=tr, te=te)
print(log_loss(y[te], model.fit(X[tr], y[tr]).predict_proba(X[te])))
"""
    corrected = """
X, (tr, te) = np.load("X.npy"), np.load("split.npz").values()
honest = log_loss(y[te], model.fit(X[tr], y[tr]).predict_proba(X[te]))
"""
    assert run_measured(code).impact.honest == pytest.approx(
        compute_reference_score(PIPELINE + corrected)
    )


def test_irreproducible_score_is_not_measured(run_measured):
    code = "import os\nX = X + np.random.default_rng(os.getpid()).normal(size=X.shape)\n"
    score = "print(cross_val_score(model, X, y, cv=2, scoring='neg_log_loss'))\n"
    assert (
        run_measured(code + SELECT + score).reason
        == "an unchanged rerun does not give the same score"
    )


def test_unrecognized_metric_is_not_measured(run_measured):
    score = """
A, B, a, b = train_test_split(X, y, random_state=0)
print(np.median((Ridge().fit(A, a).predict(B) - b) ** 4))
"""
    assert "not recognised" in run_measured(SELECT + score).reason


def test_failed_analysis_is_not_rerun(run_measured):
    run = run_measured(SELECT + HOLD_OUT + "raise ValueError\n")
    assert run.reason == "the analysis did not run to its end"
