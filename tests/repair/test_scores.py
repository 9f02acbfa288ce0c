"""Tests that a repaired script runs and produces the score of a leak-free reference script."""

from pathlib import Path

import pytest

import leakaudit
from tests.repair.support import HOLDOUT_EVALUATION, build_script, compute_score, repair_source

SPLIT = "X_train, X_test, y_train, y_test = train_test_split({}, y, random_state=1)\n"
FOLDS = 'score = cross_val_score({}, {}, y, cv=4, scoring="neg_log_loss").mean()\nprint(score)\n'
LOOP = """
losses = []
for train, test in KFold(4, shuffle=True, random_state=0).split({table}):
    model.fit({table}{take}[train], y[train])
    losses.append(-log_loss(y[test], model.predict_proba({table}{take}[test])))
score = np.mean(losses)
print(score)
"""
PIPELINE = "from imblearn.pipeline import make_pipeline\nmodel = make_pipeline({}, model)\n"
MISSING_VALUES = "df.loc[df.index[::7], 'a'] = np.nan\nX = df.drop(columns='label').to_numpy()\n"


def build_holdout_reference(steps):
    return PIPELINE.format(steps), SPLIT.format("X"), HOLDOUT_EVALUATION


def build_cross_validation_reference(steps):
    return PIPELINE.format(steps), FOLDS.format("model", "X")


def build_fold_loop_reference(steps):
    return PIPELINE.format(steps), LOOP.format(table="X", take="")


SCRIPT_PAIRS = {
    "scaler": (
        ["X = StandardScaler().fit_transform(X)\n", SPLIT.format("X"), HOLDOUT_EVALUATION],
        build_holdout_reference("StandardScaler()"),
    ),
    "three steps in a row": (
        [
            """
            scaler = MinMaxScaler().fit(X)
            scaled = scaler.transform(X)
            best = SelectKBest(k=6).fit_transform(scaled, y)
            pca = PCA(3)
            axes = pca.fit_transform(best)
            """,
            SPLIT.format("axes"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("MinMaxScaler(), SelectKBest(k=6), PCA(3)"),
    ),
    "frame around the result": (
        [
            """
            X = df.drop(columns="label")
            X = pd.DataFrame(MinMaxScaler().fit_transform(X), columns=X.columns)
            y = df["label"]
            """,
            SPLIT.format("X"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("MinMaxScaler()"),
    ),
    "some columns in place": (
        [
            """
            X = df.drop(columns="label")
            wide = ["a", "b"]
            X[wide] = StandardScaler().fit_transform(X[wide])
            """,
            SPLIT.format("X"),
            HOLDOUT_EVALUATION,
        ],
        [
            "from sklearn.compose import make_column_transformer as columns\n",
            *build_holdout_reference(
                "columns((StandardScaler(), [0, 1]), remainder='passthrough')"
            ),
        ],
    ),
    "z-score with named statistics": (
        [
            "mu = X.mean(axis=0)\nsd = X.std(axis=0)\nZ = (X - mu) / sd\n",
            SPLIT.format("Z"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("StandardScaler()"),
    ),
    "the scale function": (
        [
            "from sklearn.preprocessing import scale\nZ = scale(X)\n",
            SPLIT.format("Z"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("StandardScaler()"),
    ),
    "fills long before a stratified split": (
        [
            MISSING_VALUES,
            """
            df["a"] = df["a"].fillna(df["a"].median())
            df["b"] = df["b"].fillna(df["b"].median())
            X = pd.get_dummies(df.drop(columns="label"))
            y = df["label"]
            """,
            SPLIT.format("X").replace("=1", "=1, stratify=y"),
            HOLDOUT_EVALUATION,
        ],
        [
            MISSING_VALUES,
            PIPELINE.format("SimpleImputer(strategy='median')"),
            SPLIT.format("X").replace("=1", "=1, stratify=y"),
            HOLDOUT_EVALUATION,
        ],
    ),
    "filter by correlation": (
        [
            """
            X = df.drop(columns="label")
            top = X.corrwith(df["label"]).abs().nlargest(3).index
            """,
            SPLIT.format("X[top]"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("SelectKBest(k=3)"),
    ),
    "fitted on all after the split": (
        [
            SPLIT.format("X"),
            """
            scaler = StandardScaler().fit(X)
            X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
            """,
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("StandardScaler()"),
    ),
    "resampling": (
        [
            "X, y = SMOTE(random_state=0).fit_resample(X, y)\n",
            SPLIT.format("X"),
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("SMOTE(random_state=0)"),
    ),
    "scaling, then resampling": (
        [
            """
            X = MinMaxScaler().fit_transform(X)
            more, labels = SMOTE(random_state=0).fit_resample(X, y)
            X_train, X_test, y_train, y_test = train_test_split(more, labels, random_state=1)
            """,
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("MinMaxScaler(), SMOTE(random_state=0)"),
    ),
    "refit by a second scaler": (
        [
            SPLIT.format("X"),
            "X_train = MinMaxScaler().fit_transform(X_train)\n",
            "X_test = MinMaxScaler().fit_transform(X_test)\n",
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("MinMaxScaler()"),
    ),
    "z-score of each part": (
        [
            SPLIT.format("X"),
            "X_train = (X_train - X_train.mean(0)) / X_train.std(0)\nprint(X_train.mean(0))\n",
            "X_test = (X_test - X_test.mean(0)) / X_test.std(0)\n",
            HOLDOUT_EVALUATION,
        ],
        build_holdout_reference("StandardScaler()"),
    ),
    "selector under folds": (
        ["best = SelectKBest(k=3).fit_transform(X, y)\n", FOLDS.format("model", "best")],
        build_cross_validation_reference("SelectKBest(k=3)"),
    ),
    "steps under folds, fitted apart": (
        [
            """
            scaler = StandardScaler()
            scaler.fit(X)
            X = scaler.transform(X)
            selector = SelectKBest(k=3).fit(X, y)
            X = selector.transform(X)
            """,
            FOLDS.format("model", "X"),
        ],
        build_cross_validation_reference("StandardScaler(), SelectKBest(k=3)"),
    ),
    "step in the call": (
        [FOLDS.format("model", "PCA(2).fit_transform(X)")],
        build_cross_validation_reference("PCA(2)"),
    ),
    "z-score under folds": (
        ["X = (X - X.mean(axis=0)) / X.std(axis=0)\n", FOLDS.format("model", "X")],
        build_cross_validation_reference("StandardScaler()"),
    ),
    "settings over several lines": (
        [
            "X = PCA(\n    2,  # axes\n    whiten=True,\n).fit_transform(X)\n",
            FOLDS.format("model", "X"),
        ],
        build_cross_validation_reference("PCA(2, whiten=True)"),
    ),
    "fill under folds": (
        [
            MISSING_VALUES,
            "X = df.drop(columns='label')\nX = X.fillna(X.mean())\n",
            FOLDS.format("model", "X"),
        ],
        [MISSING_VALUES, *build_cross_validation_reference("SimpleImputer()")],
    ),
    "some columns under folds": (
        [
            "X = df.drop(columns='label')\n",
            "X[['a', 'b']] = MinMaxScaler().fit_transform(X[['a', 'b']])\n",
            FOLDS.format("model", "X"),
        ],
        [
            "from sklearn.compose import make_column_transformer as columns\n",
            *build_cross_validation_reference(
                "columns((MinMaxScaler(), [0, 1]), remainder='passthrough')"
            ),
        ],
    ),
    "resampling under folds": (
        ["X, y = SMOTE(random_state=0).fit_resample(X, y)\n", FOLDS.format("model", "X")],
        build_cross_validation_reference("SMOTE(random_state=0)"),
    ),
    "resampling under pooled predictions": (
        [
            """
            from sklearn.model_selection import cross_val_predict
            more, labels = SMOTE(random_state=0).fit_resample(X, y)
            risk = cross_val_predict(model, more, labels, method="predict_proba")
            score = log_loss(labels, risk)
            print(score)
            """
        ],
        [
            PIPELINE.format("SMOTE(random_state=0)"),
            "from sklearn.model_selection import cross_val_predict\n",
            "score = log_loss(y, cross_val_predict(model, X, y, method='predict_proba'))\n",
        ],
    ),
    "search": (
        [
            """
            X = SelectKBest(k=3).fit_transform(X, y)
            grid = {"C": [0.01, 1]}
            search = GridSearchCV(model, grid, cv=3, scoring="neg_log_loss")
            search.fit(X, y)
            print(search.best_score_, search.best_params_)
            score = [search.best_score_, search.best_params_["C"]]
            score.append(search.best_estimator_.coef_[0, 0])
            """
        ],
        [
            PIPELINE.format("SelectKBest(k=3)"),
            """
            key = "logisticregression__C"
            search = GridSearchCV(model, {key: [0.01, 1]}, cv=3, scoring="neg_log_loss").fit(X, y)
            score = [search.best_score_, search.best_params_[key]]
            score.append(search.best_estimator_[-1].coef_[0, 0])
            """,
        ],
    ),
    "table overwritten before a loop": (
        ["X = StandardScaler().fit_transform(X)\n", LOOP.format(table="X", take="")],
        build_fold_loop_reference("StandardScaler()"),
    ),
    "two steps before a loop": (
        [
            "scaled = MinMaxScaler().fit_transform(X)\n",
            "best = SelectKBest(k=3).fit_transform(scaled, y)\n",
            LOOP.format(table="best", take=""),
        ],
        build_fold_loop_reference("MinMaxScaler(), SelectKBest(k=3)"),
    ),
    "z-score of a frame before a loop": (
        [
            "table = df.drop(columns='label')\n",
            "Z = (table - table.mean()) / table.std(ddof=0)\n",
            LOOP.format(table="Z", take=".iloc"),
        ],
        build_fold_loop_reference("StandardScaler()"),
    ),
    "t-test before a loop": (
        [
            """
            from scipy.stats import ttest_ind
            p = ttest_ind(X[y == 0], X[y == 1]).pvalue
            best = X[:, np.argsort(p)[:3]]
            """,
            LOOP.format(table="best", take=""),
        ],
        build_fold_loop_reference("SelectKBest(k=3)"),
    ),
    "resampling before a loop": (
        [
            """
            X, y = SMOTE(random_state=0).fit_resample(X, y)
            losses = []
            for train, test in KFold(4, shuffle=True, random_state=0).split(X):
                X_train, y_train = X[train], y[train]
                model.fit(X_train, y_train)
                losses.append(-log_loss(y[test], model.predict_proba(X[test])))
            score = np.mean(losses)
            print(score)
            """
        ],
        build_fold_loop_reference("SMOTE(random_state=0)"),
    ),
    "cut that is computed later": (
        [
            """
            Z = MinMaxScaler().fit_transform(X)
            cut = int(0.75 * len(Z))
            X_train, X_test, y_train, y_test = Z[:cut], Z[cut:], y[:cut], y[cut:]
            """,
            HOLDOUT_EVALUATION,
        ],
        [
            PIPELINE.format("MinMaxScaler()"),
            "X_train, X_test, y_train, y_test = X[:60], X[60:], y[:60], y[60:]\n",
            HOLDOUT_EVALUATION,
        ],
    ),
    "inside a function": (
        [
            """
            def evaluate(X, y):
                X = StandardScaler().fit_transform(X)
                X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)
                return log_loss(y_test, model.fit(X_train, y_train).predict_proba(X_test))

            score = evaluate(X, y)
            print(score)
            """
        ],
        build_holdout_reference("StandardScaler()"),
    ),
}


@pytest.mark.parametrize(("leaky", "reference"), SCRIPT_PAIRS.values(), ids=SCRIPT_PAIRS)
def test_repaired_score_equals_reference_score(leaky, reference):
    code, expected = repair_source(build_script(*leaky)), compute_score(build_script(*reference))
    assert compute_score(code) == pytest.approx(expected, rel=1e-6)
    assert compute_score(build_script(*leaky)) != pytest.approx(expected, rel=1e-6)
    Path("a.py").write_text(code)
    assert {each.kind for each in leakaudit.scan("a.py").leaks()} <= {"reuse"}


def test_pipeline_repair_preserves_table_for_external_reads():
    leaky = build_script(
        "X = StandardScaler().fit_transform(X)\n",
        "print(cross_val_score(model, X, y), cross_val_score(LogisticRegression(C=0.1), X, y))\n",
        "score = X\n",
    )
    code = repair_source(leaky)
    assert code.count("make_pipeline(StandardScaler(), ") == 2
    assert compute_score(code) == pytest.approx(compute_score(leaky))


def test_partitions_preserve_row_index_of_outcomes():
    leaky = build_script(
        """
        X, y = df.drop(columns="label"), df["label"]
        X = pd.DataFrame(MinMaxScaler().fit_transform(X), columns=X.columns)
        """,
        SPLIT.format("X"),
        HOLDOUT_EVALUATION,
        "score = pd.concat([X_test, y_test], axis=1).shape\n",
    )
    assert compute_score(repair_source(leaky)) == (20, 13)


def test_search_repair_does_not_modify_shared_grid():
    code = repair_source(
        build_script(
            """
            grid = {"C": [0.1, 1]}
            best = SelectKBest(k=3).fit_transform(X, y)
            search = GridSearchCV(model, grid, cv=3).fit(best, y)
            print(search.best_score_)
            score = list(grid), list(search.cv_results_["param_C"])
            """,
        )
    )
    assert compute_score(code) == (["C"], [0.1, 1])


IMPORT_GROUPED = "from sklearn.model_selection import StratifiedGroupKFold\n"
PATIENTS = """
df["patient_id"] = np.repeat(np.arange(20), 4)
X, y = df.drop(columns=["label", "patient_id"]), df["label"]
"""


@pytest.mark.parametrize(
    "split",
    [
        "X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)\n",
        """
        folds = KFold(4, shuffle=True, random_state=0)
        for a, b in folds.split(X):
            X_train, X_test, y_train, y_test = X.iloc[a], X.iloc[b], y.iloc[a], y.iloc[b]
        """,
    ],
    ids=["holdout", "loop"],
)
def test_group_repair_makes_patient_sets_disjoint(split):
    shared = "score = set(df.patient_id[X_train.index]) & set(df.patient_id[X_test.index])\n"
    leaky = build_script(PATIENTS, split, HOLDOUT_EVALUATION, shared)
    assert compute_score(leaky)
    assert not compute_score(repair_source(leaky, leakaudit.Target(group="patient_id")))


def test_group_repair_uses_existing_groups_argument():
    call = 'score = cross_val_score(model, X, y, cv={}, groups=df["patient_id"])\nprint(score)\n'
    reference = build_script(PATIENTS, IMPORT_GROUPED, call.format("StratifiedGroupKFold(4)"))
    assert compute_score(repair_source(build_script(PATIENTS, call.format(4)))) == pytest.approx(
        compute_score(reference)
    )


def test_group_repair_adds_grouped_splitter_to_search():
    search = """
    search = GridSearchCV(model, {{"C": [0.1, 1]}}, scoring="neg_log_loss"{})
    score = search.fit(X, y{}).best_score_
    print(score)
    """
    reference = search.format(", cv=StratifiedGroupKFold(5)", ", groups=df['patient_id']")
    expected = compute_score(build_script(PATIENTS, IMPORT_GROUPED, reference))
    code = repair_source(
        build_script(PATIENTS, search.format("", "")), leakaudit.Target(group="patient_id")
    )
    assert compute_score(code) == pytest.approx(expected)
