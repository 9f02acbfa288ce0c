"""Tests that the corrected score equals the score of an equivalent leak-free analysis."""

import numpy as np
import pytest

from leakaudit.measure import impact
from tests.measure.analyses import HOLD_OUT, SELECT, compute_reference_score

T_TEST = """\
_, p = stats.ttest_ind(X[y == 0], X[y == 1])
X = X[:, np.argsort(p)[:5]]
"""
PIPELINE = "model = make_pipeline(SelectKBest(k=5), model)\n"


@pytest.mark.parametrize("leak", [SELECT, T_TEST], ids=["SelectKBest", "t-test"])
def test_corrected_filter_matches_pipeline_per_fold(run_measured, monkeypatch, leak):
    folds, original = [], impact.compute_impact

    def record_fold_scores(metric, reported, honest, *rest, **keywords):
        folds.extend(impact.compute_fold_scores(metric, each) for each in (reported, honest))
        return original(metric, reported, honest, *rest, **keywords)

    monkeypatch.setattr(impact, "compute_impact", record_fold_scores)
    score = "honest = cross_val_score(model, X, y, cv=5, scoring='roc_auc')\nprint(honest)\n"
    leaky, correct = (
        compute_reference_score(leak + score),
        compute_reference_score(PIPELINE + score),
    )
    run = run_measured(leak + score)
    assert [each.tolist() for each in folds] == [leaky.tolist(), correct.tolist()]
    assert run.impact[:3] == ("roc_auc", leaky.mean(), correct.mean())
    assert run.impact.spread == pytest.approx(np.std(leaky - correct, ddof=1))
    assert "0 of 6 reruns done, about" in run.err
    assert "6 reruns took" in run.err


# Each snippet defines `features(A, b)`, which fits on `A` and `b` and transforms all rows of `X`.
STEPS = {
    "a t-test for each gene": """
def features(A, b):
    keep = []
    for j in range(40):
        if stats.ttest_ind(A[b == 0, j], A[b == 1, j]).pvalue < 0.3:
            keep.append(j)
    return X[:, keep]
""",
    "a t statistic with its counts": """
def features(A, b):
    one, other = A[b == 0], A[b == 1]
    n, k = len(one), other.shape[0]
    t = (one.mean(0) - other.mean(0)) / np.sqrt(one.var(0) / n + other.var(0) / k)
    return X[:, abs(t) > 1]
""",
    "a correlation from products": """
def features(A, b):
    a, c = A - A.mean(axis=0), b - b.mean()
    r = a.T @ c / np.sqrt((a**2).sum(axis=0) * (c**2).sum())
    return X[:, abs(r) > 0.12]
""",
    "genes by samples": """
def features(A, b):
    genes = pd.DataFrame(A).T
    return X[:, genes.var(axis=1).nlargest(8).index]
""",
    "a sum over a length": """
def features(A, b):
    return X[:, (A > 0).sum(axis=0) / len(A) > 0.5]
""",
    "a correlation in pandas": """
def features(A, b):
    return X[:, pd.DataFrame(A).corrwith(pd.Series(b)).abs().nlargest(6).index]
""",
}
SCORE = "honest = roc_auc_score(y[te], model.fit(F[tr], y[tr]).decision_function(F[te]))\n"
SPLIT = "tr, te = train_test_split(np.arange(60), test_size=24, random_state=1)\n"


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_manual_step_is_refitted_on_training_rows(run_measured, step):
    leaky = f"{step}F = features(X, y)\n{SPLIT}{SCORE}print(honest)\n"
    correct = compute_reference_score(f"{step}{SPLIT}F = features(X[tr], y[tr])\n{SCORE}")
    report = run_measured(leaky).report
    result = report.impact or report.leaks()[0].impact
    assert result, [leak.not_measured for leak in report.leaks()]
    assert (result.reported, result.honest) == (compute_reference_score(leaky), correct)
    assert result.reported != correct


FRAME = "df = pd.DataFrame(X[:, :6] ** 3)\n"
TRAINING_Z_SCORE = "F = ((df - df.iloc[tr].mean()) / df.iloc[tr].std(ddof=0)).to_numpy()\n"
CLINIC = "df = pd.DataFrame({'clinic': rng.integers(0, 20, 60), 'ill': y})\n"
FIT_TRANSFORM_CASES = {
    "scale": (FRAME, "F = scale(df.to_numpy())\n", TRAINING_Z_SCORE),
    "apply": (
        FRAME,
        "F = df.apply(lambda c: (c - c.mean()) / c.std(ddof=0)).to_numpy()\n",
        TRAINING_Z_SCORE,
    ),
    "transform": (
        CLINIC,
        "df['risk'] = df.groupby('clinic')['ill'].transform('mean')\nF = df[['risk']].to_numpy()\n",
        "risk = df['clinic'].map(df.iloc[tr].groupby('clinic')['ill'].mean())\n"
        "F = risk.fillna(y[tr].mean()).to_numpy()[:, None]\n",
    ),
    "qcut": (
        FRAME,
        "df[0] = pd.qcut(df[0], 5, labels=False)\nF = df.to_numpy()\n",
        "df[0] = np.searchsorted(df[0].iloc[tr].quantile([0.2, 0.4, 0.6, 0.8]), df[0])\n"
        "F = df.to_numpy()\n",
    ),
}
LOSS = "honest = log_loss(y[te], model.fit(F[tr], y[tr]).predict_proba(F[te]))\nprint(honest)\n"


@pytest.mark.parametrize(
    ("data", "leaky", "correct"), FIT_TRANSFORM_CASES.values(), ids=FIT_TRANSFORM_CASES
)
def test_fit_transform_function_is_refitted_on_training_rows(run_measured, data, leaky, correct):
    result = run_measured(data + leaky + SPLIT + LOSS).impact
    assert result.honest == pytest.approx(
        compute_reference_score(data + SPLIT + correct + LOSS), abs=1e-6
    )
    assert abs(result.honest - result.reported) > 1e-5


REFITS = {
    "another scaler": (
        "A, B = StandardScaler().fit_transform(A), StandardScaler().fit_transform(B)\n"
    ),
    "by hand": "A = (A - A.mean(0)) / A.std(0)\nB = (B - B.mean(0)) / B.std(0)\n",
}


@pytest.mark.parametrize("refit", REFITS.values(), ids=REFITS)
def test_held_out_refit_is_replaced_by_training_fit(run_measured, refit):
    split = "A, B, a, b = train_test_split(X, y, random_state=0)\n"
    score = "honest = log_loss(b, model.fit(A, a).predict_proba(B))\nprint(honest)\n"
    correct = compute_reference_score(
        split + "model = make_pipeline(StandardScaler(), model)\n" + score
    )
    assert run_measured(split + refit + score).impact.honest == pytest.approx(correct)


def test_multiple_leaks_are_measured_separately_and_jointly(run_measured):
    score = "honest = cross_val_score(model, X, y, cv=2, scoring='neg_log_loss').mean()\n"
    scaling = "X = StandardScaler().fit_transform(X)\n"
    both = "model = make_pipeline(SelectKBest(k=5), StandardScaler(), model)\n"
    only_scaling = "model = make_pipeline(StandardScaler(), model)\n"
    report = run_measured(SELECT + scaling + score + "print(honest)\n").report
    selection, scaler = (leak.impact.honest for leak in report.leaks())
    assert selection == pytest.approx(compute_reference_score(scaling + PIPELINE + score))
    assert scaler == pytest.approx(compute_reference_score(SELECT + only_scaling + score))
    assert report.impact.honest == pytest.approx(compute_reference_score(both + score))


def test_single_fold_selection_is_refitted_per_fold(run_measured):
    code = """
folds, scores = list(cv.split(X, y)), []
for number, (train, test) in enumerate(folds):
    rows = folds[{}][0]
    F = X[:, SelectKBest(k=5).fit(X[rows], y[rows]).get_support()]
    scores.append(model.fit(F[train], y[train]).score(F[test], y[test]))
honest = np.mean(scores)
print(honest)
"""
    assert run_measured(code.format(0)).impact.honest == compute_reference_score(
        code.format("number")
    )


UNMEASURABLE = {
    "a fill by class": (
        "df = pd.DataFrame({'a': np.where(X[:, 1] > 1, np.nan, X[:, 0]), 'ill': y})\n"
        "df['a'] = df['a'].fillna(df.groupby('ill')['a'].transform('median'))\n"
        "X, y = df[['a']], df['ill']\n",
        "cannot be applied to",
    ),
    "an embedding": (
        "from sklearn.manifold import SpectralEmbedding\n"
        "X = SpectralEmbedding(2, random_state=0).fit_transform(X)\n",
        "cannot be applied to other rows",
    ),
    "too few rows": (
        "from sklearn.decomposition import PCA\nX = PCA(50).fit_transform(np.hstack([X, X**2]))\n",
        "fails on the training rows alone (ValueError)",
    ),
}


@pytest.mark.parametrize(("leak", "reason"), UNMEASURABLE.values(), ids=UNMEASURABLE)
def test_uncorrectable_step_is_not_measured(run_measured, leak, reason):
    assert reason in run_measured(leak + HOLD_OUT).reason


def test_column_expressions_do_not_abort_rerun(run_measured):
    pytest.importorskip("pandas", minversion="3")
    code = 'pd.DataFrame({"site": ["a", "b"]}).loc[pd.col("site").eq("a")]\n'
    assert (
        run_measured(code + SELECT + HOLD_OUT).impact.honest
        == run_measured(SELECT + HOLD_OUT).impact.honest
    )


@pytest.mark.parametrize("column", [".y", "['y']"])
def test_lookup_table_of_group_means_is_measured(run_measured, column):
    code = """
df = pd.DataFrame({{"site": rng.integers(0, 30, 60), "y": y}})
train, test = train_test_split(np.arange(60), random_state=0, test_size=0.5)
means = {}.groupby("site"){}.mean()
X = df.site.map(means).fillna(0.5).to_frame()
honest = model.fit(X.iloc[train], df.y[train]).score(X.iloc[test], df.y[test])
print(honest)
"""
    expected = compute_reference_score(code.format("df.iloc[train]", column))
    assert run_measured(code.format("df", column)).impact.honest == expected
