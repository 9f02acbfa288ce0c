"""Tests that an unsafe repair leaves the file unchanged and reports the reason."""

from pathlib import Path

import pytest

import leakaudit
from leakaudit.repair import with_snippets
from tests.repair.support import HOLDOUT_EVALUATION, build_script, scan_and_plan
from tests.support import HONEST, build_notebook

SCALE = "scaler = StandardScaler()\nZ = scaler.fit_transform(X)\n"
SPLIT = "X_train, X_test, y_train, y_test = train_test_split(Z, y, random_state=1)\n"
UNSEEDED = SPLIT.replace(", random_state=1", "")
RAW_SPLIT = SPLIT.replace("Z", "X")
SEARCH = """
best = SelectKBest(k=3).fit_transform(X, y)
search = GridSearchCV(model, {"C": [0.1, 1]}).fit(best, y)
print(search.best_score_)
"""
LOOP = """
for train, test in KFold(4).split(X):
    print(model.fit(Z[train], y[train]).score(Z[test], y[test]))
"""

UNSAFE = {
    "saved": (
        [SCALE, "np.save('scaled.npy', Z)\n", SPLIT, HOLDOUT_EVALUATION],
        "other code reads `Z`",
    ),
    "summarised later": (
        [SCALE, SPLIT, HOLDOUT_EVALUATION, "print(Z.var())\n"],
        "other code reads `Z`",
    ),
    "read by a function": (
        [
            "def spread():\n    return Z.std()\n",
            SCALE,
            SPLIT,
            HOLDOUT_EVALUATION,
            "print(spread())\n",
        ],
        "other code reads `Z`",
    ),
    "read by a lambda": (
        ["spread = lambda: Z.std()\n", SCALE, SPLIT, HOLDOUT_EVALUATION, "print(spread())\n"],
        "other code reads `Z`",
    ),
    "read by name": (
        [SCALE, SPLIT, HOLDOUT_EVALUATION, "print(eval('Z'))\n"],
        "cannot be followed",
    ),
    "parameters read first": (
        [SCALE, "centre = scaler.mean_\n", SPLIT, HOLDOUT_EVALUATION],
        "other code reads `scaler`",
    ),
    "raw table replaced": ([SCALE, "X = X[:10]\n", UNSEEDED, HOLDOUT_EVALUATION], "`X` changes"),
    "rows dropped": (
        [SCALE, "keep = Z[:, 0] < 2\nZ, y = Z[keep], y[keep]\n", SPLIT, HOLDOUT_EVALUATION],
        "more than transform",
    ),
    "under a condition": (
        [
            "Z = X\nif len(X) > 5:\n    Z = StandardScaler().fit_transform(X)\n",
            UNSEEDED,
            HOLDOUT_EVALUATION,
        ],
        "under a condition",
    ),
    "no transform": (
        [
            "from sklearn.manifold import TSNE\nZ = TSNE().fit_transform(X)\n",
            SPLIT,
            HOLDOUT_EVALUATION,
        ],
        "cannot be applied",
    ),
    "changed through an alias": (
        [
            "table = df.drop(columns='label')\nZ = table\n",
            "Z[['a']] = StandardScaler().fit_transform(Z[['a']])\n",
            SPLIT,
            HOLDOUT_EVALUATION,
            "table.to_csv('scaled.csv')\n",
        ],
        "another name",
    ),
    "a third array is split": (
        [
            "Z, y = SMOTE().fit_resample(X, y)\nw = np.ones(len(y))\n",
            "X_train, X_test, y_train, y_test, w1, w2 = train_test_split(Z, y, w)\n",
            HOLDOUT_EVALUATION,
        ],
        "",
    ),
    "count held against all rows": (
        ["Z = X[:, (X > 3).sum(axis=0) / len(X) > 0.5]\n", SPLIT, HOLDOUT_EVALUATION],
        "",
    ),
    "sharing a line": (
        ["Z = StandardScaler().fit_transform(X); n = 3\n", UNSEEDED, HOLDOUT_EVALUATION],
        "shares its line",
    ),
    "best settings reused": (
        [SEARCH, "final = LogisticRegression(**search.best_params_)\n"],
        "names of its parameters",
    ),
    "search predicts": ([SEARCH, "print(search.predict(best))\n"], "`search` is used later"),
    "models handed back": (
        [
            "from sklearn.model_selection import cross_validate\n",
            SCALE,
            "print(cross_validate(model, Z, y, return_estimator=True))\n",
        ],
        "hands the model back",
    ),
    "read after the loop": ([SCALE, LOOP, "np.save('scaled.npy', Z)\n"], "other code reads `Z`"),
    "shuffled before the loop": (
        [
            SCALE,
            "order = rng.permutation(80)\nZ, y = Z[order], y[order]\n",
            LOOP.replace("(X)", "(Z)"),
        ],
        "",
    ),
    "scaler refitted on something else": (
        [
            RAW_SPLIT,
            """
            scaler = StandardScaler()
            X_train = scaler.fit_transform(X_train)
            other = scaler.fit_transform(rng.normal(size=(9, 12)))
            X_test = scaler.fit_transform(X_test)
            """,
            HOLDOUT_EVALUATION,
        ],
        "fitted again",
    ),
    "never fitted on the training part": (
        [RAW_SPLIT, "X_test = StandardScaler().fit_transform(X_test)\n", HOLDOUT_EVALUATION],
        "no earlier statement",
    ),
}


@pytest.mark.parametrize(("fragments", "reason"), UNSAFE.values(), ids=UNSAFE)
def test_unsafe_repair_is_declined_with_reason(project, fragments, reason):
    project({"a.py": build_script(*fragments)})
    plan, report = scan_and_plan()
    assert not plan.changed_files
    heading = plan.annotate_report(report).leaks()[0].snippet.splitlines()[0]
    assert heading.startswith("# Not repaired by --fix: ")
    assert reason in heading


def test_repair_is_declined_when_magic_reads_variable(project):
    project(
        {"a.ipynb": build_notebook(build_script(SCALE), "%store Z", SPLIT + HOLDOUT_EVALUATION)}
    )
    assert not scan_and_plan("a.ipynb")[0].changed_files


def test_repair_is_declined_when_other_script_imports_variable(project):
    project(
        {
            "a.py": build_script(SCALE, SPLIT, HOLDOUT_EVALUATION),
            "plots.py": "from a import Z\nprint(Z)\n",
        }
    )
    assert not scan_and_plan()[0].changed_files


def test_group_repair_is_declined_when_column_is_dropped(project):
    code = build_script(
        """
        df = pd.read_csv("visits.csv")
        df.drop(columns="patient_id", inplace=True)
        print(cross_val_score(model, df.drop(columns="label"), df["label"], cv=5))
        """
    )
    project({"a.py": code})
    assert not scan_and_plan(target=leakaudit.Target(group="patient_id"))[0].changed_files


def test_fix_does_not_move_suppressed_step(project, cli):
    steps = """
    scaled = StandardScaler().fit_transform(X)  # leakaudit: ignore[global-scaling] agreed
    Z = SelectKBest(k=3).fit_transform(scaled, y)
    """
    project({"a.py": build_script(steps, SPLIT, HOLDOUT_EVALUATION)})
    assert cli("scan", "--fix").code == 0
    assert "scaled = StandardScaler().fit_transform(X)  # leakaudit" in Path("a.py").read_text()
    assert [each.rule for each in leakaudit.scan("a.py").suppressed] == ["global-scaling"]


@pytest.mark.parametrize(
    ("code", "options"),
    [(HONEST, []), (build_script(SCALE, SPLIT, HOLDOUT_EVALUATION), ["--transductive"])],
    ids=["honest", "allowed"],
)
def test_fix_does_not_modify_file_without_leaks(project, cli, code, options):
    project({"a.py": code})
    assert cli("scan", "--fix", *options).code == 0
    assert Path("a.py").read_text() == code


def test_suggestion_uses_original_variable_names(project):
    split = "dev, kept, dev_y, kept_y = train_test_split(Z, y)\n"
    scored = "print(model.fit(dev, dev_y).score(kept, kept_y), Z.max())\n"
    project({"a.py": build_script(SCALE, split, scored)})
    assert with_snippets(leakaudit.scan("a.py")).findings[0].snippet.splitlines()[1:] == [
        "# Split X as it is before the step. Then:",
        "dev = scaler.fit_transform(dev)",
        "kept = scaler.transform(kept)",
    ]


def test_suggestion_does_not_index_called_function(project):
    step = "def clean(table):\n    return table\nZ = np.sqrt(scale(clean(X)))\n"
    imports = "from sklearn.preprocessing import scale\n"
    project({"a.py": build_script(imports, step, "print(cross_val_score(model, Z, y), Z.max())\n")})
    assert "scale(clean(X[train_rows]))" in with_snippets(leakaudit.scan("a.py")).leaks()[0].snippet


def test_suggestion_for_search_includes_pipeline(project):
    project({"a.py": build_script(SEARCH, "print(search.predict(best))\n")})
    snippet = with_snippets(leakaudit.scan("a.py")).leaks()[0].snippet
    assert 'pipeline = Pipeline([("step", SelectKBest(k=3)), ("model", model)])' in snippet
    assert 'GridSearchCV(pipeline, {"C": [0.1, 1]}).fit(X, y)' in snippet


@pytest.mark.parametrize("rest", ["", "print(Z.max())\n"], ids=["diff", "sketch"])
@pytest.mark.parametrize("include_data", [False, True])
def test_snippets_mask_same_literals_as_excerpts(project, rest, include_data):
    code = build_script(
        "Z = (df.drop('smith') - df.drop('smith').mean()).values\n"
        if rest
        else "Z = StandardScaler().fit_transform(df.drop('smith').iloc[:, :5])\n",
        SPLIT,
        HOLDOUT_EVALUATION,
        rest,
    )
    project({"a.py": code})
    snippet = with_snippets(leakaudit.scan("a.py", include_data=include_data)).leaks()[-1].snippet
    assert ".drop(" in snippet
    assert ("smith" in snippet) == include_data


def test_snippets_include_file_outside_working_directory(tmp_path):
    external_path = tmp_path / "elsewhere.py"
    external_path.write_text(build_script(SCALE, SPLIT, HOLDOUT_EVALUATION))
    snippet = with_snippets(leakaudit.scan(external_path)).leaks()[0].snippet
    assert "+X_test = scaler.transform(X_test)" in snippet.splitlines()
    assert external_path.read_text() == build_script(SCALE, SPLIT, HOLDOUT_EVALUATION)
