"""Tests that a repair preserves the invariants that later code depends on, or is declined."""

import numpy as np
import pytest

import leakaudit
from tests.repair.support import (
    HOLDOUT_EVALUATION,
    build_script,
    compute_score,
    repair_source,
    scan_and_plan,
)

SPLIT = "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)\n"
MIN_MAX = "X = MinMaxScaler().fit_transform(X)\n"
FRAME = "X = df.drop(columns='label')\n"
FOLDS = "score = cross_val_score({})\nprint(score)\n"
PATIENTS = "df['patient_id'] = np.arange(80) // 4\nX = df.drop(columns=['label', 'patient_id'])\n"
BY_PATIENT = leakaudit.Target(group="patient_id")
THRESHOLD = """
from sklearn.feature_selection import VarianceThreshold
X = VarianceThreshold().fit_transform(X)
"""

DECLINED = {
    "square root": ([MIN_MAX, "X = np.sqrt(X)\n", SPLIT, HOLDOUT_EVALUATION], "`sqrt`"),
    "logarithm of a shifted z-score": (
        ["X = np.log(StandardScaler().fit_transform(X) + 4)\n", SPLIT, HOLDOUT_EVALUATION],
        "`log`",
    ),
    "power in a function": (
        [
            MIN_MAX,
            SPLIT,
            "def stabilise(table):\n    return table ** 0.5\n",
            "X_train, X_test = stabilise(X_train), stabilise(X_test)\n",
            HOLDOUT_EVALUATION,
        ],
        "a fractional power",
    ),
    "assertion": (
        [MIN_MAX, SPLIT, "assert X_test.max() <= 1\n", HOLDOUT_EVALUATION],
        "an assertion",
    ),
    "unknown function": (
        [MIN_MAX, SPLIT, "from lab import export\nexport(X_test)\n", HOLDOUT_EVALUATION],
        "`export`",
    ),
    "non-negative factorisation": (
        [
            "from sklearn.decomposition import NMF\nfrom sklearn.pipeline import make_pipeline\n",
            MIN_MAX,
            FOLDS.format("make_pipeline(NMF(2), model), X, y"),
        ],
        "`NMF`",
    ),
    "refit": (
        [
            SPLIT,
            "X_train = np.sqrt(MinMaxScaler().fit_transform(X_train))\n",
            "X_test = np.sqrt(MinMaxScaler().fit_transform(X_test))\n",
            HOLDOUT_EVALUATION,
        ],
        "`sqrt`",
    ),
    "scorer reads an attribute": (
        [MIN_MAX, FOLDS.format("model, X, y, scoring=lambda m, a, b: m.coef_.sum()")],
        "the scorer",
    ),
    "coefficients in column order": (
        [
            FRAME,
            "X[['c']] = StandardScaler().fit_transform(X[['c']])\n",
            "search = GridSearchCV(model, {'C': [1]}).fit(X, y)\n",
            "print(search.best_score_, search.best_estimator_.coef_)\n",
        ],
        "`search` is used later",
    ),
    "column named after a filter": (
        [
            FRAME,
            "top = X.corrwith(df['label']).abs().nlargest(3).index\nX = X[top]\n",
            SPLIT,
            HOLDOUT_EVALUATION,
            "print(X_test['a'].mean())\n",
        ],
        "names a column",
    ),
    "fixed width": (
        [THRESHOLD, SPLIT, HOLDOUT_EVALUATION, "images = X_test.reshape(-1, 3, 4)\n"],
        "number of columns",
    ),
    "many components": (
        ["X = PCA(12).fit_transform(X)\n", SPLIT, HOLDOUT_EVALUATION],
        "`n_components`",
    ),
    "counts of resampled rows": (
        ["X, y = SMOTE(sampling_strategy={1: 70}).fit_resample(X, y)\n", SPLIT, HOLDOUT_EVALUATION],
        "`sampling_strategy`",
    ),
}
DECLINED_BY_PATIENT = {
    "slice of shuffled rows": (
        [SPLIT, HOLDOUT_EVALUATION, "sample = X_train[:20]\n"],
        "shuffled rows",
    ),
    "number of folds": (
        [
            """
            total = 0
            for a, b in KFold(4).split(X):
                total += model.fit(X.iloc[a], y[a]).score(X.iloc[b], y[b])
            print(total / 4)
            """
        ],
        "number of folds",
    ),
}


def assert_repair_declined(expected, target=None):
    plan, report = scan_and_plan(target=target)
    assert not plan.changed_files
    assert any(expected in reason for _, reason in plan.list_declined_leaks(report))


@pytest.mark.parametrize(("statements", "expected"), DECLINED.values(), ids=DECLINED)
def test_step_repair_is_declined(project, statements, expected):
    project({"a.py": build_script(*statements)})
    assert_repair_declined(expected)


@pytest.mark.parametrize(
    ("statements", "expected"), DECLINED_BY_PATIENT.values(), ids=DECLINED_BY_PATIENT
)
def test_group_repair_is_declined(project, statements, expected):
    project({"a.py": build_script(PATIENTS, *statements)})
    assert_repair_declined(expected, BY_PATIENT)


def test_square_root_of_model_error_is_not_range_dependency():
    error = "score = np.sqrt(np.mean((model.predict(X_test) - y_test) ** 2))\n"
    assert np.isfinite(
        compute_score(repair_source(build_script(MIN_MAX, SPLIT, HOLDOUT_EVALUATION, error)))
    )


@pytest.mark.parametrize("constant", [0, 0.1])
def test_z_score_of_a_rare_feature_matches_standard_scaler(constant):
    rare = f"X = np.c_[X, np.eye(80)[:, :12] + {constant}]\n"
    z_score = repair_source(
        build_script(rare, "X = (X - X.mean(0)) / X.std(0)\n", SPLIT, HOLDOUT_EVALUATION)
    )
    scaler = repair_source(
        build_script(rare, "X = StandardScaler().fit_transform(X)\n", SPLIT, HOLDOUT_EVALUATION)
    )
    assert compute_score(z_score) == pytest.approx(compute_score(scaler))


def test_grouped_folds_preserve_shuffling():
    folds = FOLDS.format("model, X, y, cv=KFold(4, shuffle=True, random_state=3)")
    assert ", shuffle=True, random_state=3), groups=" in repair_source(
        build_script(PATIENTS, folds), BY_PATIENT
    )


def test_folds_of_a_regressor_are_not_stratified():
    regression = "from sklearn.linear_model import Ridge\ny = rng.normal(size=80)\n"
    code = repair_source(
        build_script(PATIENTS, regression, FOLDS.format("Ridge(), X, y")), BY_PATIENT
    )
    assert "cv=GroupKFold(" in code
    assert np.isfinite(compute_score(code)).all()
